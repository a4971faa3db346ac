"""The training loop: takes a group of runs from its last checkpoint to the end of its phases."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from emjax.interaction import Language
from emjax.learners.protocol import Phase, generation_ends
from emjax.support.errors import Error
from emjax.support.trees import take
from emjax.sweep import memory, rows
from emjax.sweep.devices import Devices, RunsOnDevices
from emjax.sweep.display import Display
from emjax.sweep.grid import Row, Sweep
from emjax.sweep.plan import Group
from emjax.sweep.recording import MOST_BYTES, Backlog, Position, Recorder, Saving
from emjax.sweep.run_state import Scores
from emjax.sweep.traced_phase import FUNCTIONS

_CHUNK_SECONDS = 2.0  # About the longest that a signal or the progress bar has to wait.


class Resources(NamedTuple):
    """What the loops of a process have in common.

    Attributes:
        must_stop: whether to save and stop now.
        functions: those of a phase that are used. Without "language", it keeps neither languages
            nor agents.
    """

    sweep: Sweep
    devices: Devices
    saving: Saving
    must_stop: Callable[[], bool]
    display: Display
    functions: Sequence[str] = FUNCTIONS


class TrainingLoop:
    """Trains one group. Whatever it records after a checkpoint, it would record again on resuming.

    It calls the recorder through the backlog, and goes on training meanwhile.
    """

    def __init__(
        self, shared: Resources, group: Group, data: Any, recorder: Recorder, backlog: Backlog
    ) -> None:
        self._shared, self._group, self._recorder, self._backlog = shared, group, recorder, backlog
        self._job = shared.sweep.jobs[group.runs[0].setting]
        self._every: int = self._job.settings["eval_every"]
        self._phases = self._job.phases
        self._ends = set(generation_ends(self._phases).values())
        self._runs = RunsOnDevices(shared.sweep, group, data, shared.devices)
        self._last_save: Future[None] | None = None
        self._saved_at = time.monotonic()

    @property
    def _keeps(self) -> bool:
        return "language" in self._shared.functions

    def train(self) -> None:
        """Returns at the end, or when it must stop. Its backlog may then still have tasks."""
        try:
            self._train()
        finally:
            del self._runs  # Those tasks are not to keep the devices' memory from the next group.

    def _train(self) -> None:
        start, state = self._recorder.restore()
        if not self._await_compiler(start):
            return
        self._saved_at = time.monotonic()
        for index in range(start.phase, len(self._phases)):
            self._runs.begin(index, state)
            inheritance = self._job.inheritance
            if index == 0 and state is None and inheritance and inheritance.agents:
                self._runs.inherit(self._recorder.inherited())
            state, step = None, start.step if index == start.phase else 0
            if not self._run_phase(index, step):
                return
            # Results that are stored stay as they are when a sweep gains a phase.
            is_stored = step == self._phases[index].steps and self._recorder.has_reported(start)
            self._report(index, is_stored)

    def _await_compiler(self, start: Position) -> bool:
        """Has every phase compiled, and waits for the first one's steps. False if it must stop."""
        shared, group, functions = self._shared, self._group, self._group.compilations[0].functions
        first = shared.devices.compile(group, start.phase, ["advance"])
        for index in sorted({functions.index(x, start.phase) for x in functions[start.phase :]}):
            shared.devices.compile(group, index, shared.functions)
        if not all(future.done() for future in first):
            shared.display.show(group.number, "compiling")
        while wait(first, 0.1).not_done and not shared.must_stop():
            pass
        return not shared.must_stop()

    def _run_phase(self, index: int, start: int) -> bool:
        """False if it had to stop."""
        phase, saving, display = self._phases[index], self._shared.saving, self._shared.display
        step, end, chunk, every = start, phase.steps, 1, self._every
        place = rows.labels(phase) if len(self._phases) > 1 else {}
        label = "".join(f"{name} {value}  " for name, value in place.items())
        keep = saving.keep if self._keeps and index in self._ends else None
        measure = saving.measure if index in self._ends else None
        periods = every, saving.steps, keep or end, measure or end
        while step < end:
            if keep and step % keep == 0:
                self._keep_agents(Position(index, step))
            began = time.monotonic()
            stops = (step - step % period + period for period in periods)
            until = min(step + chunk, end, *stops)
            self._runs.advance(until)
            seconds, steps = max(time.monotonic() - began, 1e-6), until - step
            chunk = max(1, min(int(_CHUNK_SECONDS * steps / seconds), 16 * chunk, end))
            # The first call of a phase may have waited for the compiler.
            display.count(steps * len(self._group.runs), None if step == start else seconds)
            step = until
            display.show(self._group.number, f"{label}step {step:,}/{end:,}")

            if step % every == 0:
                evaluation = self._runs.evaluate()
                self._runs.halt_at_goals()
                self._add_points(index, step, evaluation)
                if (evaluation.halted | evaluation.arrived).all():
                    display.count((end - step) * len(self._group.runs), None)
                    step = end
            elif measure and step % measure == 0 and step < end:
                self._add_measures(phase, step)
            stop, last = self._shared.must_stop(), (index + 1, step) == (len(self._phases), end)
            if stop or last or saving.is_due(step, step == end, time.monotonic() - self._saved_at):
                self._save(Position(index, step))
            if stop:
                return False
        return True

    def _add_points(self, index: int, step: int, evaluation: Scores) -> None:
        """A run's last point has the measures of its language too, if any point is to."""
        phase, every, runs = self._phases[index], self._every, self._group.runs
        points = rows.of_curves(phase, runs, evaluation, since=step - 1 - (step - 1) % every)
        if (measure := self._shared.saving.measure) and index in self._ends:
            is_due = step % measure == 0 or step == phase.steps
            wanted = (evaluation.halted | evaluation.arrived | is_due) & ~evaluation.diverged
            self._measure({place: x for place, x in points.items() if wanted[place]})
        self._backlog.add(partial(self._recorder.log_curves, list(points.values())))

    def _add_measures(self, phase: Phase, step: int) -> None:
        """Between two evaluations, a point has only the measures of the language."""
        points = {x: rows.of_point(phase, self._group.runs[x], step) for x in self._runs.going()}
        self._measure(points)
        self._backlog.add(partial(self._recorder.log_curves, list(points.values())))

    def _measure(self, points: dict[int, Row]) -> None:
        """Has each of `points` filled in the background, before any later task."""
        wanted = np.isin(np.arange(len(self._group.runs)), list(points))
        for places, languages in self._runs.languages(wanted):
            self._backlog.add(
                partial(self._fill, points, places, languages), memory.size(languages)
            )

    def _save(self, position: Position) -> None:
        if self._last_save:  # The plan has room for one copy of the state that waits to be saved.
            self._last_save.result()
        self._last_save = self._backlog.add(
            partial(self._recorder.save, position, self._runs.state())
        )
        self._saved_at = time.monotonic()

    def _keep_agents(self, position: Position) -> None:
        """A large state takes the room of a checkpoint's. A small one waits as a language does."""
        size = self._group.footprint.state * len(self._group.runs)
        if size > MOST_BYTES and self._last_save:
            self._last_save.result()
        kept = self._backlog.add(
            partial(self._recorder.keep_agents, position, self._runs.state()), size
        )
        self._last_save = kept if size > MOST_BYTES else self._last_save

    def _report(self, index: int, is_stored: bool) -> None:
        phase, evaluation = self._phases[index], self._runs.evaluate()
        if phase.steps % self._every:
            # This point follows the checkpoint, so raising the steps takes it out again.
            self._add_points(index, phase.steps, evaluation)
        keeps = self._keeps and index in self._ends
        if keeps:
            self._keep_agents(Position(index, phase.steps))
        if is_stored:
            return
        measures: list[Row] = [{} for _ in self._group.runs]
        if keeps:
            for places, languages in self._runs.languages():
                keep = partial(self._keep, phase, places, languages, evaluation, measures)
                self._backlog.add(keep, memory.size(languages))
        has_results = index in self._ends or index + 1 == len(self._phases)
        self._backlog.add(partial(self._results, index, has_results, evaluation, measures))

    # The rest runs in the background.

    def _fill(self, points: dict[int, Row], places: list[int], languages: Language) -> None:
        for index, place in enumerate(places):
            if place in points:
                found = self._recorder.measure(self._group.runs[place], take(languages, index))
                if taken := sorted(found.keys() & points[place].keys()):
                    raise Error(f"--measure_every needs another name for the curve {taken[0]!r}.")
                points[place].update(found)

    def _keep(
        self,
        phase: Phase,
        places: list[int],
        languages: Language,
        evaluation: Scores,
        measures: list[Row],
    ) -> None:
        for index, place in enumerate(places):
            language = None if evaluation.diverged[place] else take(languages, index)
            run = self._group.runs[place]
            measures[place] = self._recorder.keep_language(run, phase.generation, language)

    def _results(
        self, index: int, has_results: bool, evaluation: Scores, measures: list[Row]
    ) -> None:
        phase = self._phases[index]
        found = [
            rows.of_steps(phase, run, int(evaluation.steps[place]))
            | (rows.of_scores(evaluation, place) | measures[place] if has_results else {})
            for place, run in enumerate(self._group.runs)
        ]
        self._recorder.report(Position(index, phase.steps), found, has_results)
