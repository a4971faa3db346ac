"""The training loop: takes a group of runs from its last checkpoint to the end of its phases."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.learners.protocol import Data, Phase
from emjax.sweep.checkpoints import Checkpoint, Position
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.placement import Placement, take
from emjax.sweep.plan import Group
from emjax.sweep.program import Context, Evaluation, Program
from emjax.sweep.progress import Progress
from emjax.sweep.records import Records, Row
from emjax.sweep.workdir import Workdir

_CHUNK_SECONDS = 2.0  # about the longest that a signal or the progress bar has to wait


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
            joined = jax.device_get(self._compiled.language(context, wave, self._data))
            yield from (take(joined, index) for index in range(len(joined.messages)))


class Job(NamedTuple):
    """What the groups of a sweep share while it trains."""

    sweep: Sweep
    workdir: Workdir
    records: list[Records]  # for each group
    checkpoint_every: int
    progress: Progress
    interrupts: Interrupts

    def publish(self) -> list[Row]:
        """Brings results.csv up to date."""
        return self.workdir.write_results(self.sweep, self.records)


class Trainer:
    """Trains one group. Whatever it writes after a checkpoint, it would write again on resuming."""

    def __init__(self, job: Job, index: int, group: Group, data: Data) -> None:
        self.job, self.group, self.records = job, group, job.records[index]
        self.label = f"group {index + 1}/{len(job.records)}"
        self._point = job.sweep.points[group.runs[0].setting]
        self._phases = self._point.phases()
        self._cohort = Cohort(job.sweep, group, data)

    def train(self) -> None:
        checkpoints, programs = self.records.checkpoints, self.group.family.programs
        saved = checkpoints.restore(lambda phase: programs[phase].shape, self.job.progress.say)
        start, state, curve_bytes = saved or (Position(0, 0), None, 0)
        checkpoints.resume_from(start)
        self.records.rewind_curves(curve_bytes)
        for index in range(start.phase, len(self._phases)):
            self.job.interrupts.deliver()
            if programs[index] not in programs[start.phase : index]:
                self.job.progress.show(f"{self.label}  compiling")
            resumed = index == start.phase
            self._cohort.begin(index, state if resumed else None)
            self._run_phase(index, start.step if resumed else 0)
            self._report(index)

    def _run_phase(self, index: int, start: int) -> None:
        phase = self._phases[index]
        step, end, chunk, every = start, phase.steps, 1, self._point.eval_every
        label = "  ".join([self.label, *(f"{k} {v}" for k, v in _labels(phase).items())])
        while step < end:
            began = time.monotonic()
            periods = every, self.job.checkpoint_every
            stops = (step - step % period + period for period in periods)
            until = min(step + chunk, end, *stops)
            self._cohort.advance(until)
            seconds = time.monotonic() - began
            chunk = max(1, min(int(_CHUNK_SECONDS * (until - step) / seconds), 16 * chunk, end))
            # The first call of a phase may have compiled.
            self._count(until - step, None if step == start else seconds)
            step = until
            self.job.progress.show(f"{label}  step {step:,}/{end:,}")

            if step % every == 0:
                self._log_curves(phase, step, evaluations := self._cohort.evaluate())
                if all(evaluation.halted for evaluation in evaluations):
                    self._count(end - step, None)
                    step = end
            stopping = self.job.interrupts.pending
            if step % self.job.checkpoint_every == 0 or step == end or stopping:
                state, curve_bytes = self._cohort.state(), self.records.sync_curves()
                self.records.checkpoints.save(Checkpoint(Position(index, step), state, curve_bytes))
            if stopping:
                self.job.interrupts.deliver()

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
            self._log_curves(phase, phase.steps, evaluations)
        last = index + 1 == len(self._phases)
        final = last or self._phases[index + 1].generation != phase.generation
        languages, rows = self._cohort.languages(), []
        for run, evaluation in zip(self.group.runs, evaluations, strict=True):
            row = run._asdict() | {"generation": phase.generation}
            if phase.name:
                row[f"{phase.name}_steps"] = int(evaluation.steps)
            if final:
                row |= self._result(run, phase, evaluation, next(languages))
            rows.append(row)
        self.records.report(Position(index, phase.steps), self.job.sweep.budget, rows)
        if final:
            self.job.publish()

    def _result(self, run: Run, phase: Phase, evaluation: Evaluation, language: Any) -> Row:
        point = self.job.sweep.points[run.setting]
        outcome = self.job.workdir.outcome(run, phase.generation)
        if evaluation.diverged:
            outcome.erase()
        else:
            trials = language.trials and point.annotate(language.trials, language.meanings)
            outcome.write(language._replace(trials=trials))
        measures = point.measure(language)
        status = "diverged" if evaluation.diverged else "ok"
        return {"status": status} | _numbers(evaluation.scores | measures, evaluation.diverged)


def _labels(phase: Phase) -> Row:
    labels = {"generation": phase.generation, "phase": phase.name}
    return {name: value for name, value in labels.items() if value}


def _numbers(metrics: dict[str, Any], diverged: Any) -> dict[str, float]:
    # Going through text gives a float32 its short form: 0.1, not 0.10000000149.
    return {name: math.nan if diverged else float(str(x)) for name, x in metrics.items()}
