"""The training loop: takes a group of runs from its last checkpoint to the end of its phases."""

import dataclasses
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from emjax.errors import Error
from emjax.experiment import as_result
from emjax.learners.protocol import Language, Phase
from emjax.sweep import memory
from emjax.sweep.devices import RunsOnDevices
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.hosts import Hosts
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.phase import Evaluation
from emjax.sweep.plan import Group
from emjax.terminal import Progress

_CHUNK_SECONDS = 2.0  # About the longest that a signal or the progress bar has to wait.


class Position(NamedTuple):
    phase: int
    step: int


class Recorder(Protocol):
    """Keeps what one group's training gives. Only the leading process calls it."""

    def restore(self, shape_of: Callable[[int], Any]) -> tuple[Position, Any]:
        """The last position that was saved, and its state, or the start and None.

        It forgets the curves that came later. `shape_of(phase)` gives one run's state as shapes.
        """

    def log_curves(self, rows: list[Row]) -> None: ...

    def save(self, position: Position, state: Any) -> None: ...

    def keep_language(self, run: Run, generation: int | None, language: Language | None) -> Row:
        """Gives the language's result columns. A run that diverged has None for a language."""

    def report(self, position: Position, rows: list[Row], ends_generation: bool) -> None:
        """Takes each run's results at the end of a phase."""


@dataclasses.dataclass(frozen=True)
class Engine:
    """What the groups of a sweep share while it trains."""

    sweep: Sweep
    checkpoint_every: int
    progress: Progress
    interrupts: Interrupts
    hosts: Hosts

    def train(self, number: int, group: Group, data: Any, recorder: Recorder) -> None:
        """Trains a group. If memory runs out, it goes on from its checkpoint in smaller waves."""
        while True:
            try:
                return TrainingLoop(self, number, group, data, recorder).train()
            except (MemoryError, RuntimeError, ValueError) as error:
                if not memory.ran_out(error):
                    raise
            # This is past the handler, so that its traceback no longer holds the arrays.
            if (smaller := group.placement.smaller()) is None:
                raise Error(
                    f"Ran out of memory while training {group.placement.size} at once. What was "
                    "saved is intact. Free some memory, or lower --memory_gb or --vectorize."
                )
            self.progress.say(f"Ran out of memory. Training {smaller.size} at once instead.")
            group = dataclasses.replace(group, placement=smaller)


class TrainingLoop:
    """Trains one group. Whatever it records after a checkpoint, it would record again on resuming.

    Every process takes the same decisions, and reaches the recorder only through `Hosts.lead`.
    """

    def __init__(
        self, engine: Engine, number: int, group: Group, data: Any, recorder: Recorder
    ) -> None:
        self._engine, self._group, self._recorder = engine, group, recorder
        self._label = f"group {number + 1}"
        self._lead: Callable[..., Any] = engine.hosts.lead
        self._point = engine.sweep.points[group.runs[0].setting]
        self._phases, self._functions = self._point.phases(), group.compilations[0].functions
        self._runs = RunsOnDevices(engine.sweep, group, data)
        self._signal = 0

    def train(self) -> None:
        start, state = self._restore()
        for index in range(start.phase, len(self._phases)):
            self._agree(0)
            self._engine.interrupts.deliver(self._signal)
            if self._functions[index] not in self._functions[start.phase : index]:
                self._engine.progress.show(f"{self._label}  compiling")
            resumed = index == start.phase
            self._runs.begin(index, state if resumed else None)
            self._run_phase(index, start.step if resumed else 0)
            self._report(index)

    def _restore(self) -> tuple[Position, Any]:
        state = None

        def read() -> Position:
            nonlocal state
            start, state = self._recorder.restore(lambda phase: self._functions[phase].shape)
            return start

        if not (start := Position(*self._lead(read))).step:
            return start, None
        if state is None:  # This process is not the leader.
            runs, shape = len(self._group.runs), self._functions[start.phase].shape
            state = jax.tree.map(lambda x: np.zeros((runs, *x.shape), x.dtype), shape)
        return start, self._engine.hosts.broadcast(state)

    def _agree(self, seconds: float) -> float:
        """The slowest process's `seconds`. A signal to any process becomes that of all."""
        seconds, signal = self._engine.hosts.most(seconds, self._engine.interrupts.pending)
        self._signal = int(signal)
        return seconds

    def _run_phase(self, index: int, start: int) -> None:
        phase, engine = self._phases[index], self._engine
        step, end, chunk, every = start, phase.steps, 1, self._point.eval_every
        place = _labels(phase) if len(self._phases) > 1 else {}
        label = "  ".join([self._label, *(f"{name} {value}" for name, value in place.items())])
        while step < end:
            began = time.monotonic()
            stops = (step - step % period + period for period in (every, engine.checkpoint_every))
            until = min(step + chunk, end, *stops)
            self._runs.advance(until)
            seconds = self._agree(time.monotonic() - began)
            chunk = max(1, min(int(_CHUNK_SECONDS * (until - step) / seconds), 16 * chunk, end))
            # The first call of a phase may have compiled.
            self._count(until - step, None if step == start else seconds)
            step = until
            engine.progress.show(f"{label}  step {step:,}/{end:,}")

            if step % every == 0:
                evaluations = self._runs.evaluate()
                self._log_curves(phase, step, evaluations)
                if all(evaluation.halted for evaluation in evaluations):
                    self._count(end - step, None)
                    step = end
            if step % engine.checkpoint_every == 0 or step == end or self._signal:
                self._lead(partial(self._recorder.save, Position(index, step), self._runs.state()))
            engine.interrupts.deliver(self._signal)

    def _count(self, steps: int, seconds: float | None) -> None:
        self._engine.progress.advance(steps * len(self._group.runs), seconds)

    def _log_curves(self, phase: Phase, step: int, evaluations: list[Evaluation]) -> None:
        last_point = step - 1 - (step - 1) % self._point.eval_every
        rows = [
            {"run": run.name, **_labels(phase), "step": int(e.steps)}
            | _numbers(e.scores | e.training, e.diverged)
            for run, e in zip(self._group.runs, evaluations, strict=True)
            if e.steps > last_point
        ]
        self._lead(partial(self._recorder.log_curves, rows))

    def _report(self, index: int) -> None:
        phase, evaluations = self._phases[index], self._runs.evaluate()
        if phase.steps % self._point.eval_every:
            # This point follows the checkpoint, so raising the steps takes it out again.
            self._log_curves(phase, phase.steps, evaluations)
        last = index + 1 == len(self._phases)
        final = last or self._phases[index + 1].generation != phase.generation
        languages, rows = self._runs.languages(), []
        for run, evaluation in zip(self._group.runs, evaluations, strict=True):
            row = run._asdict() | {"generation": phase.generation}
            if phase.name:
                row[f"{phase.name}_steps"] = int(evaluation.steps)
            if final:
                language, diverged = next(languages), bool(evaluation.diverged)
                keep = partial(self._recorder.keep_language, run, phase.generation)
                row["status"] = "diverged" if diverged else "ok"
                row |= _numbers(evaluation.scores, diverged)
                row |= self._lead(partial(keep, None if diverged else language))
            rows.append(row)
        self._lead(partial(self._recorder.report, Position(index, phase.steps), rows, final))


def _labels(phase: Phase) -> Row:
    labels = {"generation": phase.generation, "phase": phase.name}
    return {name: value for name, value in labels.items() if value}


def _numbers(metrics: dict[str, Any], diverged: Any) -> dict[str, float]:
    return {name: math.nan if diverged else as_result(name, x) for name, x in metrics.items()}
