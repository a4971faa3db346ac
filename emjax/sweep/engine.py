"""The training loop: takes a group of runs from its last checkpoint to the end of its phases."""

import dataclasses
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.errors import Error
from emjax.learners.protocol import Data, Phase
from emjax.sweep import memory
from emjax.sweep.checkpoints import Checkpoint, Position
from emjax.sweep.cohort import Cohort
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.hosts import Hosts
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.plan import Group
from emjax.sweep.program import Evaluation
from emjax.sweep.progress import Progress
from emjax.sweep.records import Records, Row
from emjax.sweep.workdir import Workdir

_CHUNK_SECONDS = 2.0  # about the longest that a signal or the progress bar has to wait


class Job(NamedTuple):
    """What the groups of a sweep share while it trains."""

    sweep: Sweep
    workdir: Workdir
    records: list[Records]  # for each group, on the leader alone
    checkpoint_every: int
    progress: Progress
    interrupts: Interrupts
    hosts: Hosts

    def publish(self) -> list[Row]:
        """Brings results.csv up to date."""
        return self.workdir.write_results(self.sweep, self.records)

    def train(self, index: int, group: Group, data: Data) -> None:
        """Trains a group. If memory runs out, it goes on from its checkpoint in smaller waves."""
        while True:
            try:
                return Trainer(self, index, group, data).train()
            except (MemoryError, RuntimeError, ValueError) as error:
                if not memory.ran_out(error):
                    raise
            # Past the handler, so that its traceback no longer holds the arrays.
            if (smaller := group.placement.smaller()) is None:
                raise Error(
                    f"Ran out of memory while training {group.placement.size} at once. What was "
                    "saved is intact. Free some memory, or lower --memory_gb or --vectorize."
                )
            self.progress.say(f"Ran out of memory. Training {smaller.size} at once instead.")
            group = dataclasses.replace(group, placement=smaller)


class Trainer:
    """Trains one group. Whatever it writes after a checkpoint, it would write again on resuming.

    Every process takes the same decisions, and reads and writes only through `Hosts.lead`.
    """

    def __init__(self, job: Job, index: int, group: Group, data: Data) -> None:
        self.job, self.group, self._index = job, group, index
        self._lead: Callable[..., Any] = job.hosts.lead
        self._point = job.sweep.points[group.runs[0].setting]
        self._phases = self._point.phases()
        self._cohort = Cohort(job.sweep, group, data)
        self._signal = 0

    @property
    def records(self) -> Records:
        return self.job.records[self._index]

    def train(self) -> None:
        programs = self.group.family.programs
        start, state = self._restore()
        for index in range(start.phase, len(self._phases)):
            self._agree(0)
            self.job.interrupts.deliver(self._signal)
            if programs[index] not in programs[start.phase : index]:
                self.job.progress.show(f"group {self._index + 1}  compiling")
            resumed = index == start.phase
            self._cohort.begin(index, state if resumed else None)
            self._run_phase(index, start.step if resumed else 0)
            self._report(index)

    def _restore(self) -> tuple[Position, Any]:
        programs, state = self.group.family.programs, None

        def read() -> Position:
            nonlocal state
            checkpoints = self.records.checkpoints
            saved = checkpoints.restore(lambda phase: programs[phase].shape, self.job.progress.say)
            start, state, curve_bytes = saved or (Position(0, 0), None, 0)
            checkpoints.resume_from(start)
            self.records.rewind_curves(curve_bytes)
            return start

        if not (start := Position(*self._lead(read))).step:
            return start, None
        if state is None:
            runs, shape = len(self.group.runs), programs[start.phase].shape
            state = jax.tree.map(lambda x: np.zeros((runs, *x.shape), x.dtype), shape)
        return start, self.job.hosts.broadcast(state)

    def _agree(self, seconds: float) -> float:
        """The slowest process's `seconds`. A signal to any process becomes that of all."""
        seconds, signal = self.job.hosts.most(seconds, self.job.interrupts.pending)
        self._signal = int(signal)
        return seconds

    def _run_phase(self, index: int, start: int) -> None:
        phase = self._phases[index]
        step, end, chunk, every = start, phase.steps, 1, self._point.eval_every
        place = {"group": self._index + 1} | (_labels(phase) if len(self._phases) > 1 else {})
        label = "  ".join(f"{name} {value}" for name, value in place.items())
        while step < end:
            began = time.monotonic()
            periods = every, self.job.checkpoint_every
            stops = (step - step % period + period for period in periods)
            until = min(step + chunk, end, *stops)
            self._cohort.advance(until)
            seconds = self._agree(time.monotonic() - began)
            chunk = max(1, min(int(_CHUNK_SECONDS * (until - step) / seconds), 16 * chunk, end))
            # The first call of a phase may have compiled.
            self._count(until - step, None if step == start else seconds)
            step = until
            self.job.progress.show(f"{label}  step {step:,}/{end:,}")

            if step % every == 0:
                evaluations = self._cohort.evaluate()
                self._lead(partial(self._log_curves, phase, step, evaluations))
                if all(evaluation.halted for evaluation in evaluations):
                    self._count(end - step, None)
                    step = end
            if step % self.job.checkpoint_every == 0 or step == end or self._signal:
                self._lead(partial(self._save, Position(index, step), self._cohort.state()))
            self.job.interrupts.deliver(self._signal)

    def _save(self, position: Position, state: Any) -> None:
        self.job.workdir.check_held()
        self.records.checkpoints.save(Checkpoint(position, state, self.records.sync_curves()))

    def _count(self, steps: int, seconds: float | None) -> None:
        self.job.progress.advance(steps * len(self.group.runs), seconds)

    def _log_curves(self, phase: Phase, step: int, evaluations: list[Evaluation]) -> None:
        last_point = step - 1 - (step - 1) % self._point.eval_every
        self.records.log_curves(
            {"run": run.name, **_labels(phase), "step": int(e.steps)}
            | _numbers(e.scores | e.training, e.diverged)
            for run, e in zip(self.group.runs, evaluations, strict=True)
            if e.steps > last_point
        )

    def _report(self, index: int) -> None:
        phase, evaluations = self._phases[index], self._cohort.evaluate()
        if phase.steps % self._point.eval_every:
            # This point follows the checkpoint, so raising the steps takes it out again.
            self._lead(partial(self._log_curves, phase, phase.steps, evaluations))
        last = index + 1 == len(self._phases)
        final = last or self._phases[index + 1].generation != phase.generation
        languages, rows = self._cohort.languages(), []
        for run, evaluation in zip(self.group.runs, evaluations, strict=True):
            row = run._asdict() | {"generation": phase.generation}
            if phase.name:
                row[f"{phase.name}_steps"] = int(evaluation.steps)
            if final:
                row |= self._lead(partial(self._result, run, phase, evaluation, next(languages)))
            rows.append(row)

        def store() -> None:
            self.records.report(Position(index, phase.steps), self.job.sweep.budget, rows)
            if final:
                self.job.publish()

        self._lead(store)

    def _result(self, run: Run, phase: Phase, evaluation: Evaluation, language: Any) -> Row:
        point = self.job.sweep.points[run.setting]
        outcome = self.job.workdir.outcome(run, phase.generation)
        language = point.finish(language)
        if evaluation.diverged:
            outcome.erase()
        else:
            outcome.write(language)
        measures = point.measure(language)
        status = "diverged" if evaluation.diverged else "ok"
        return {"status": status} | _numbers(evaluation.scores | measures, evaluation.diverged)


def _labels(phase: Phase) -> Row:
    labels = {"generation": phase.generation, "phase": phase.name}
    return {name: value for name, value in labels.items() if value}


def _numbers(metrics: dict[str, Any], diverged: Any) -> dict[str, float]:
    # Going through text gives a float32 its short form: 0.1, not 0.10000000149.
    return {name: math.nan if diverged else float(str(x)) for name, x in metrics.items()}
