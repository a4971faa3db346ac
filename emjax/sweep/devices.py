"""A group's runs on their devices: the compiled functions, and the state that they pass on."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.learners.protocol import Language
from emjax.sweep.grid import Sweep
from emjax.sweep.phase import Context, Evaluation, PhaseFunctions
from emjax.sweep.placement import Placement, take
from emjax.sweep.plan import Group


class Compiled(NamedTuple):
    """A phase's functions, for a whole wave of runs at once."""

    enter: Callable[..., Any]
    advance: Callable[..., Any]
    evaluate: Callable[..., Any]
    language: Callable[..., Any]


@functools.lru_cache(maxsize=8)
def _compiled(functions: PhaseFunctions, placement: Placement) -> Compiled:
    return Compiled(
        placement.compile(functions.enter),
        placement.compile(functions.advance, donate=True),
        placement.compile(functions.evaluate),
        placement.compile(functions.language),
    )


class RunsOnDevices:
    """A group's runs, in one phase at a time. They are cut into waves, and a wave is one call."""

    def __init__(self, sweep: Sweep, group: Group, data: Any) -> None:
        self._sweep, self._group, self._placement = sweep, group, group.placement
        self._data = group.placement.share(data)
        # The places in the group of each wave's runs, which all have the same compilation.
        self._members: list[list[int]] = []
        for _, alike in itertools.groupby(range(len(group.runs)), group.compilations.__getitem__):
            places, size = list(alike), group.placement.size
            self._members += [places[start : start + size] for start in range(0, len(places), size)]
        self._states: list[Any] = [None] * len(self._members)

    def begin(self, phase: int, saved: Any = None) -> None:
        """Enters `phase`, or takes it up from a `saved` state."""
        group, contexts = self._group, []
        for run, compilation in zip(group.runs, group.compilations, strict=True):
            point = self._sweep.points[run.setting]
            numbers = compilation.numbers(point)
            contexts.append(Context(numbers, np.uint32(run.seed), phase, point.eval_every))
        self._contexts = [
            self._placement.wave(
                jax.tree.map(lambda *xs: np.stack(xs), *(contexts[i] for i in own))
            )
            for own in self._members
        ]
        functions = [group.compilations[own[0]].functions[phase] for own in self._members]
        self._stepwise = functions[0].stepwise
        self._compiled = [_compiled(each, self._placement) for each in functions]
        if saved is None:
            self._states = list(self._each("enter"))
        else:
            self._states = [self._placement.wave(take(saved, np.array(x))) for x in self._members]

    def _each(self, function: str, *shared: Any) -> Iterator[Any]:
        for compiled, *wave in zip(self._compiled, self._contexts, self._states, strict=True):
            yield getattr(compiled, function)(*wave, self._data, *shared)

    def _joined(self, waves: list[Any]) -> Any:
        return self._placement.join(waves, list(map(len, self._members)))

    def advance(self, until: int) -> None:
        for _ in range(self._steps_to(until) if self._stepwise else 1):
            self._states = list(self._each("advance", np.int32(until)))
        jax.block_until_ready([state.steps for state in self._states])

    def _steps_to(self, until: int) -> int:
        """The most steps that any run still has to take."""
        steps, done, diverged = self._joined([(x.steps, x.done, x.diverged) for x in self._states])
        return until - int(steps[~(done | diverged)].min(initial=until))

    def state(self) -> Any:
        """The state of all the runs, as NumPy arrays [runs, ...]."""
        return self._joined(self._states)

    def evaluate(self) -> list[Evaluation]:
        joined = self._joined(list(self._each("evaluate")))
        return [take(joined, index) for index in range(len(self._group.runs))]

    def languages(self) -> Iterator[Language]:
        """Each run's language, a wave at a time, because all together might not fit in memory."""
        for own, wave in zip(self._members, self._each("language"), strict=True):
            joined = self._placement.join([wave], [len(own)])
            yield from (take(joined, index) for index in range(len(own)))
