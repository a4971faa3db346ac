"""Records what the training loop gives in a work directory."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from emjax.interaction import Language
from emjax.job import mean_of_speakers
from emjax.learners.protocol import generation_ends
from emjax.store import inheritance
from emjax.store.checkpoints import Checkpoint
from emjax.store.manifest import Manifest
from emjax.store.outcome import HELD_OUT, digest_of_held_out
from emjax.store.records import Records
from emjax.store.watcher import Watcher
from emjax.store.workdir import Workdir
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.plan import Group
from emjax.sweep.recording import Position


class WorkdirRecorder(NamedTuple):
    """The `Recorder` of one `group`. `groups` has the records of them all."""

    workdir: Workdir
    manifest: Manifest
    sweep: Sweep
    groups: list[Records]
    group: Group
    warn: Callable[[str], None]
    watcher: Watcher

    @property
    def _records(self) -> Records:
        return self.groups[self.group.number]

    def restore(self) -> tuple[Position, Any]:
        checkpoints, functions = self._records.checkpoints, self.group.compilations[0].functions
        saved = checkpoints.restore(lambda phase: functions[phase].shape, self.warn)
        start, state, curve_bytes = saved or (Position(0, 0), None, 0)
        checkpoints.resume_from(start)
        self._records.curves.rewind(curve_bytes)
        self.watcher.rewound(self.group.number)
        return start, state

    def log_curves(self, rows: list[Row]) -> None:
        self._records.curves.add(rows)
        self.watcher.logged(self.group.number, rows)

    def save(self, position: Position, state: Any) -> None:
        self.workdir.check_held()
        self._records.checkpoints.save(Checkpoint(position, state, self._records.sync()))
        self.watcher.logged(self.group.number, [])  # A bucket gets the curves only now.

    def inherited(self) -> Any:
        return inheritance.inherited(self.workdir, self.manifest, self.sweep, self.group)

    def keep_agents(self, position: Position, state: Any) -> None:
        self._records.agents.save(position, state)

    def keep_language(self, run: Run, generation: int | None, language: Language | None) -> Row:
        job, outcome = self.sweep.jobs[run.setting], self.workdir.outcome(run, generation)
        if language is None:
            outcome.erase()
            return dict.fromkeys(job.measures.metrics, math.nan)
        finished = list(map(job.measures.finish, language.of_each_speaker))
        for speaker, own in enumerate(finished):
            outcome.of_speaker(speaker).write(own)
        found = mean_of_speakers(list(map(job.measures.of_language, finished)))
        return found | {HELD_OUT: digest_of_held_out(language)}

    def measure(self, run: Run, language: Language) -> Row:
        measures = self.sweep.jobs[run.setting].measures
        return mean_of_speakers(
            [measures.of_language(measures.finish(x)) for x in language.of_each_speaker]
        )

    def has_reported(self, position: Position) -> bool:
        return self._records.has_reported(position)

    def report(self, position: Position, rows: list[Row], has_results: bool) -> None:
        budget, phases = self.sweep.budget, self.sweep.jobs[self.group.runs[0].setting].phases
        measures = position.phase > max(generation_ends(phases).values())
        if has_results:
            version = self.manifest.trainers(self.group.number, position)
            rows = [row | {"emjax_version": version} for row in rows]
        if not measures and (steps := f"{phases[-1].name}_steps") in budget:
            budget = budget | {steps: 0}  # The rows have had none of that last phase yet.
        self._records.report(position, budget, rows, measures)
        if has_results:
            self._records.sync()
            self.workdir.write_results(self.manifest.outline, self.groups)
