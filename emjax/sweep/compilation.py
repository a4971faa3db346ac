"""Finds the settings that can share compiled code, because they differ only in traced numbers."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from emjax.experiment import Experiment
from emjax.learners.protocol import Phase
from emjax.sweep.memory import Footprint
from emjax.sweep.phase import Context, PhaseFunctions
from emjax.sweep.traces import Computation


class Compilation:
    """The functions of every phase of `point`, for any values of its `traced` settings.

    Each function builds the learner inside its own trace, from a copy of `point` that has tracers
    for those settings. So whatever is computed from them is traced too, in a user's code as well.

    Attributes:
        work: the bytes that all the steps of a run compute, by which runs are spread over devices.
    """

    def __init__(self, point: Experiment, traced: Sequence[str] = ()) -> None:
        self._point, self.traced, self._phases = point, tuple(traced), point.phases()
        data, numbers = point.shapes_of_data(), self.numbers(point)
        made: dict[Hashable, PhaseFunctions] = {}
        self.functions: list[PhaseFunctions] = []
        for index, phase in enumerate(self._phases):
            previous = self.functions[-1].shape if index else None
            shapes, structure = jax.tree.flatten(previous)
            # The generations of a chain have the same learners, and so share their functions.
            if (key := (id(phase.learner), phase.enter, structure, *shapes)) not in made:
                make_phase = partial(self._phase, index)
                made[key] = PhaseFunctions(make_phase, numbers, previous, data, point.precision)
            self.functions.append(made[key])
        self.work = sum(
            phase.steps * max(1, functions.work["advance"])
            for phase, functions in zip(self._phases, self.functions, strict=True)
        )
        self.footprint = largest(functions.footprint for functions in made.values())

    @cached_property
    def computations(self) -> list[Computation]:
        """All that its phases compute."""
        return [x for functions in self.functions for x in functions.every_computation]

    @cached_property
    def used_numbers(self) -> set[str]:
        """The traced settings that any result depends on."""
        return {name for computation in self.computations for name in computation.numbers}

    def numbers(self, point: Experiment) -> dict[str, Any]:
        """The values that `point` has for the traced settings."""
        specs, values = point.specs(), {name: getattr(point, name) for name in self.traced}
        return {
            name: np.float32(specs[name].choices.index(x) if specs[name].choices else x)
            for name, x in values.items()
        }

    def context(self, point: Experiment, seed: int, phase: int) -> Context:
        counts = np.int32(phase), np.int32(point.eval_every)
        return Context(self.numbers(point), np.uint32(seed), *counts)

    def _phase(self, index: int, numbers: dict[str, Any]) -> Phase:
        return (self._point.with_traced(numbers).phases() if numbers else self._phases)[index]


def largest(footprints: Iterable[Footprint]) -> Footprint:
    return Footprint(*map(max, zip(*footprints, strict=True)))


def compilations_of(points: Sequence[Experiment]) -> list[Compilation]:
    """A compilation for each point. Points share one wherever they can."""
    made: dict[Hashable, Compilation] = {}
    untraceable: dict[Hashable, set[str]] = {}  # The floats that have failed as tracers.
    found = []
    for point in points:
        floats = point.traceable_settings()
        failed = untraceable.setdefault(_key(point, floats), set())
        traced = [name for name in floats if name not in failed]
        if _key(point, traced) not in made:
            compilation = _most_traced(point, traced)
            failed |= set(traced) - set(compilation.traced)
            traced = list(compilation.traced)
            made.setdefault(_key(point, traced), compilation)
        found.append(made[_key(point, traced)])
    return found


def _key(point: Experiment, traced: Sequence[str]) -> Hashable:
    fixed = tuple((name, getattr(point, name)) for name in point.specs() if name not in traced)
    return fixed, *point.data_digests().values()


def _most_traced(point: Experiment, names: list[str]) -> Compilation:
    """Traces as many of `names` as it can. The experiment may branch on some in Python."""
    if whole := _attempt(point, names):
        return whole
    best = Compilation(point)  # A mistake in the code itself is raised here, with its traceback.
    waiting = _halves(names)
    while waiting:
        some = waiting.pop()
        if wider := _attempt(point, [*best.traced, *some]):
            best = wider
        else:
            waiting += _halves(some)
    return best


def _halves(names: list[str]) -> list[list[str]]:
    return [names[: len(names) // 2], names[len(names) // 2 :]] if len(names) > 1 else []


def _attempt(point: Experiment, traced: list[str]) -> Compilation | None:
    try:
        return Compilation(point, traced) if traced else None
    except Exception:  # Code that needs a float's value can fail in almost any way.
        return None
