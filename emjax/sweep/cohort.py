"""A group's runs on their devices: the compiled functions, and the state that they pass on."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.learners.protocol import Data
from emjax.sweep.grid import Sweep
from emjax.sweep.placement import Placement, take
from emjax.sweep.plan import Group
from emjax.sweep.program import Context, Evaluation, Program


class Compiled(NamedTuple):
    """A program's functions, lifted to waves."""

    enter: Callable[..., Any]
    advance: Callable[..., Any]
    evaluate: Callable[..., Any]
    language: Callable[..., Any]


@functools.lru_cache(maxsize=8)
def _compiled(program: Program, placement: Placement) -> Compiled:
    return Compiled(
        placement.compile(program.enter),
        placement.compile(program.advance, donate=True),
        placement.compile(program.evaluate),
        placement.compile(program.language),
    )


class Cohort:
    """A group's runs on their devices, in one phase at a time."""

    def __init__(self, sweep: Sweep, group: Group, data: Data) -> None:
        self._group, self._placement, self._size = group, group.placement, len(group.runs)
        self._points = [sweep.points[run.setting] for run in group.runs]
        self._data = group.placement.share(data)
        self._waves = group.placement.split(None, self._size)

    def begin(self, phase: int, saved: Any = None) -> None:
        """Enters `phase`, or takes it up from a `saved` state."""
        phases = {point: point.phases() for point in set(self._points)}
        contexts = [
            Context(phases[point][phase].learner, np.uint32(run.seed), phase, point.eval_every)
            for run, point in zip(self._group.runs, self._points, strict=True)
        ]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *contexts)
        self._contexts = self._placement.split(stacked, self._size)
        self._program = self._group.family.programs[phase]
        self._compiled = _compiled(self._program, self._placement)
        if saved is None:
            self._waves = self._each(self._compiled.enter)
        else:
            self._waves = self._placement.split(saved, self._size)

    def _each(self, function: Callable[..., Any], *shared: Any) -> list[Any]:
        waves = zip(self._contexts, self._waves, strict=True)
        return [function(context, wave, self._data, *shared) for context, wave in waves]

    def advance(self, until: int) -> None:
        for _ in range(self._steps_to(until) if self._program.stepwise else 1):
            self._waves = self._each(self._compiled.advance, np.int32(until))
        jax.block_until_ready([wave.steps for wave in self._waves])

    def _steps_to(self, until: int) -> int:
        """The most that any run still has to take."""
        counters = [(wave.steps, wave.done, wave.diverged) for wave in self._waves]
        steps, done, diverged = self._placement.join(counters, self._size)
        return until - int(steps[~(done | diverged)].min(initial=until))

    def state(self) -> Any:
        return self._placement.join(self._waves, self._size)

    def evaluate(self) -> list[Evaluation]:
        joined = self._placement.join(self._each(self._compiled.evaluate), self._size)
        return [take(joined, index) for index in range(self._size)]

    def languages(self) -> Any:
        """Yields each run's language, a wave at a time: all together might not fit in memory."""
        for context, wave in zip(self._contexts, self._waves, strict=True):
            size = self._placement.size
            joined = self._placement.join(
                [self._compiled.language(context, wave, self._data)], size
            )
            yield from (take(joined, index) for index in range(size))
