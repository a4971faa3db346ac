"""Records what the training loop gives in a work directory."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from emjax.experiment import as_result
from emjax.learners.protocol import Language
from emjax.store.checkpoints import Checkpoint
from emjax.store.records import Records
from emjax.store.workdir import Workdir
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.plan import Group
from emjax.sweep.recording import Position


class WorkdirRecorder(NamedTuple):
    """The `Recorder` of one `group`. `groups` has the records of them all."""

    workdir: Workdir
    sweep: Sweep
    groups: list[Records]
    group: Group
    warn: Callable[[str], None]

    @property
    def _records(self) -> Records:
        return self.groups[self.group.number]

    def restore(self) -> tuple[Position, Any]:
        checkpoints, functions = self._records.checkpoints, self.group.compilations[0].functions
        saved = checkpoints.restore(lambda phase: functions[phase].shape, self.warn)
        start, state, curve_bytes = saved or (Position(0, 0), None, 0)
        checkpoints.resume_from(start)
        self._records.curves.rewind(curve_bytes)
        return start, state

    def log_curves(self, rows: list[Row]) -> None:
        self._records.curves.add(rows)

    def save(self, position: Position, state: Any) -> None:
        self.workdir.check_held()
        self._records.checkpoints.save(Checkpoint(position, state, self._records.sync()))

    def keep_language(self, run: Run, generation: int | None, language: Language | None) -> Row:
        point, outcome = self.sweep.points[run.setting], self.workdir.outcome(run, generation)
        if language is None:
            outcome.erase()
            return dict.fromkeys(point.language_metrics(), math.nan)
        language = point.finish(language)
        outcome.write(language)
        return point.measure(language)

    def report(self, position: Position, rows: list[Row], ends_generation: bool) -> None:
        self._records.report(position, self.sweep.budget, rows)
        if ends_generation:
            self._records.sync()
            self.workdir.write_results(self.sweep, self.groups)


def measure_new_metrics(workdir: Workdir, sweep: Sweep, groups: list[Records]) -> None:
    """Fills in the metrics that a user has added since a result was stored, from its language."""

    def missing(row: Row) -> Row:
        metrics = sweep.points[row["setting"]].language_metrics()
        names = [name for name in metrics if name not in row]
        outcome = workdir.outcome(Run(row["setting"], row["seed"]), row["generation"])
        if row["status"] != "ok":
            return dict.fromkeys(names, math.nan)
        if not names or not outcome.has_language():
            return {}
        language = outcome.language()
        return {name: as_result(name, metrics[name](language)) for name in names}

    for records in groups if sweep.own_results else []:
        records.amend(missing)
