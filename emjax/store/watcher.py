"""Follows a running sweep: the display, curves.csv, TensorBoard and a user's callback."""

import collections
import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from emjax.learners.protocol import main_phase_names
from emjax.store.records import Records
from emjax.store.workdir import Workdir
from emjax.support import files
from emjax.support.terminal import Progress
from emjax.sweep.grid import Row, Run, Sweep, labels, rank
from emjax.sweep.outline import Outline

_LEAST_SECONDS = 2  # between two rewritings of curves.csv
_REST = 20  # It also waits so many times as long as the last one took.


class Watching(NamedTuple):
    """What a user has asked for, besides the display and curves.csv."""

    tensorboard: bool = False
    callback: Callable[[Row], object] | None = None


class Watcher:
    """Any thread may give it news. The thread that called `emjax.train` acts on them."""

    def __init__(
        self,
        workdir: Workdir,
        sweep: Sweep,
        outline: Outline,
        groups: Sequence[tuple[list[Run], Records]],
        progress: Progress,
        watching: Watching,
    ) -> None:
        self._workdir, self._sweep, self._groups = workdir, sweep, groups
        self._outline, self._progress, self._callback = outline, progress, watching.callback
        self._runs = {run.name: run for run in sweep.runs}
        self._news: collections.deque[tuple[int, list[Row] | None]] = collections.deque()
        self._changed: set[int] = set()  # The groups whose logs are ahead of the files.
        self._due = 0.0
        # Each run's latest row, by its setting and its seed. The freshest setting comes last.
        self._latest: dict[int, dict[int, Row]] = {}
        self._main_phases = functools.cache(lambda i: main_phase_names(sweep.jobs[i].phases))
        self._events = None
        if watching.tensorboard:
            from emjax.store.events import EventFiles  # This loads tensorboardX.

            self._events = EventFiles(workdir.path, sweep, outline)

    def logged(self, group: int, rows: list[Row]) -> None:
        self._news.append((group, rows))

    def rewound(self, group: int) -> None:
        self._news.append((group, None))

    def catch_up(self) -> None:
        rows = self._take_news()
        if rows:
            self._show(rows)
        if self._changed and (began := time.monotonic()) >= self._due:
            self._write(sorted(self._changed))
            self._due = time.monotonic() + max(_LEAST_SECONDS, _REST * (time.monotonic() - began))
        self._call_back(rows)

    def finish(self) -> None:
        """Writes every group's curves, whether or not it has trained in this command."""
        rows = self._take_news()
        self._write(range(len(self._groups)))
        self._call_back(rows)

    def _take_news(self) -> list[Row]:
        taken: list[Row] = []
        while self._news:
            group, rows = self._news.popleft()
            if not (rows and files.in_bucket(self._workdir.path)):  # There they wait to be saved.
                self._changed.add(group)
            taken += rows or []
            if rows is None and self._events:
                self._events.forget(group)
        return taken

    def _write(self, groups: Sequence[int]) -> None:
        self._changed.clear()
        self._workdir.write_curves([records for _, records in self._groups])
        if self._events:
            for group in groups:
                runs, records = self._groups[group]
                self._events.update(group, runs, records.curves.rows())

    def _call_back(self, rows: list[Row]) -> None:
        if self._callback is None:
            return
        callback, self._callback = self._callback, None  # One that fails is not called again.
        for row in rows:
            run = self._runs[row["run"]]
            settings = self._outline.applicable(run.setting) | {"seed": run.seed}
            callback(row | {"settings": settings})
        self._callback = callback

    def _show(self, rows: list[Row]) -> None:
        for row in rows:
            run = self._runs[row["run"]]
            # In a lesson, the accuracies only say how far a student agrees with its teacher.
            if row.get("phase") in self._main_phases(run.setting):
                runs = self._latest.pop(run.setting, {})  # A point may have only some columns.
                self._latest[run.setting] = runs | {run.seed: runs.get(run.seed, {}) | row}
        sweep, varied, specs = self._sweep, self._sweep.varied, self._sweep.specs
        shown = [
            (
                {name: sweep.jobs[index].settings.columns()[name] for name in varied},
                list(runs.values()),
            )
            for index, runs in list(self._latest.items())[-self._progress.most_scores :]
        ]
        shown.sort(key=lambda item: rank(specs, item[0].items()))
        own = sweep.jobs[0].columns
        names = own.plotted or (("train_acc", own.held_out) if own.held_out else own.headline)
        labelled = zip(labels([settings for settings, _ in shown], specs), shown, strict=True)
        self._progress.show_scores(
            {label or "all runs": _means(runs, names) for label, (_, runs) in labelled},
            hidden=len(self._latest) - len(shown),
        )


def _means(rows: list[Row], names: Any) -> dict[str, float]:
    """Over the runs that have not diverged."""
    values = {
        name: [row[name] for row in rows if math.isfinite(row.get(name, math.nan))]
        for name in names
    }
    return {name: statistics.fmean(own) for name, own in values.items() if own}
