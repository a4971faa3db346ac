"""Finds the settings that can share compiled code, because they differ only in traced numbers."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from emjax.job import Job
from emjax.learners.protocol import Phase
from emjax.sweep.memory import Footprint
from emjax.sweep.phase import PhaseFunctions
from emjax.sweep.run_state import Context, entrance
from emjax.sweep.traces import Computation


class Compilation:
    """The functions of every phase of `job`, for any values of its `traced` settings.

    Each function builds the learner inside its own trace, from the job's phases with tracers
    for those settings. So whatever is computed from them is traced too, in a user's code as well.

    Attributes:
        work: the bytes that all the steps of a run compute, by which runs are spread over devices.
    """

    def __init__(self, job: Job, traced: Sequence[str] = ()) -> None:
        self._job, self.traced, self._phases = job, tuple(traced), job.phases
        data, numbers = job.inputs.shapes(), self.numbers(job)
        made: dict[Hashable, PhaseFunctions] = {}
        self.functions: list[PhaseFunctions] = []
        for index, phase in enumerate(self._phases):
            previous = self.functions[-1].shape if index else None
            if (key := entrance(phase, previous)) not in made:
                make_phase = partial(self._phase, index)
                made[key] = PhaseFunctions(
                    make_phase, numbers, previous, data, job.settings["precision"]
                )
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

    def numbers(self, job: Job) -> dict[str, Any]:
        """The values that `job` has for the traced settings."""
        return {name: job.numbers[name] for name in self.traced}

    def context(self, job: Job, seed: int, phase: int) -> Context:
        counts = np.int32(phase), np.int32(job.settings["eval_every"])
        return Context(self.numbers(job), np.uint32(seed), *counts)

    def _phase(self, index: int, numbers: dict[str, Any]) -> Phase:
        return self._job.phases_with(numbers)[index]


def largest(footprints: Iterable[Footprint]) -> Footprint:
    return Footprint(*map(max, zip(*footprints, strict=True)))


def compilations_of(jobs: Sequence[Job]) -> list[Compilation]:
    """A compilation for each point. Points share one wherever they can."""
    made: dict[Hashable, Compilation] = {}
    untraceable: dict[Hashable, set[str]] = {}  # The numbers that have failed as tracers.
    found = []
    for job in jobs:
        if (key := _key(job, list(job.numbers))) not in untraceable:
            untraceable[key] = set(job.numbers) - set(job.traceable())
        traced = [name for name in job.numbers if name not in untraceable[key]]
        if _key(job, traced) not in made:
            compilation = _most_traced(job, traced)
            untraceable[key] |= set(traced) - set(compilation.traced)
            traced = list(compilation.traced)
            made.setdefault(_key(job, traced), compilation)
        found.append(made[_key(job, traced)])
    return found


def _key(job: Job, traced: Sequence[str]) -> Hashable:
    fixed = tuple(item for item in job.settings.by_name.items() if item[0] not in traced)
    return fixed, *job.inputs.digests().values()


def _most_traced(job: Job, names: list[str]) -> Compilation:
    """Traces as many of `names` as it can. The experiment may branch on some in Python."""
    if whole := _attempt(job, names):
        return whole
    best = Compilation(job)  # A mistake in the code itself is raised here, with its traceback.
    choices = [name for name in names if job.settings.specs[name].choices]
    floats = [name for name in names if name not in choices]
    waiting = [floats, choices] if floats and choices else _halves(names)
    while waiting:
        some = waiting.pop()
        if wider := _attempt(job, [*best.traced, *some]):
            best = wider
        else:
            waiting += _halves(some)
    return best


def _halves(names: list[str]) -> list[list[str]]:
    return [names[: len(names) // 2], names[len(names) // 2 :]] if len(names) > 1 else []


def _attempt(job: Job, traced: list[str]) -> Compilation | None:
    try:
        return Compilation(job, traced) if traced else None
    except Exception:  # Code that needs a float's value can fail in almost any way.
        return None
