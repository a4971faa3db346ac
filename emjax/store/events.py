"""TensorBoard's event files, which mirror the groups' curve logs: a file for each run."""

import collections
import itertools
import struct
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from emjax.learners.protocol import main_phase_names
from emjax.support import files
from emjax.support.escaping import printable
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.outline import Outline

_PLACE = ("run", "generation", "phase", "step")


def _record(**fields: Any) -> bytes:
    """An event in the framing of a TFRecord file.

    tensorboardX's own writer would take a thread and an open file for each run.
    """
    content = Event(wall_time=time.time(), **fields).SerializeToString()
    parts = struct.pack("<Q", len(content)), content
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


class EventFiles:
    def __init__(self, workdir: Path, sweep: Sweep, outline: Outline) -> None:
        self._folder, self._sweep, self._outline = workdir / "tensorboard", sweep, outline
        self._runs = {run.name: run for run in sweep.runs}
        self._written: dict[int, int] = {}  # How many rows of each group's log are in the files.
        self._axes: dict[int, dict[Any, tuple[str, int]]] = {}

    def forget(self, group: int) -> None:
        """Starts a log afresh that was cut back. Its files are written at the next `update`."""
        self._written.pop(group, None)

    def update(self, group: int, runs: Iterable[Run], log: Iterable[Row]) -> None:
        """Brings the files of a group's `runs` up to date with its whole `log`."""
        afresh = group not in self._written or files.in_bucket(self._folder)
        done = 0 if afresh else self._written[group]
        records = collections.defaultdict(list, {x.name: self._opening(x) for x in runs if afresh})
        for row in itertools.islice(log, done, None):
            records[row["run"]].append(self._point(row))
            done += 1
        for name, own in records.items():
            self._write(self._folder / name / "events.out.tfevents.0.emjax", b"".join(own), afresh)
        self._written[group] = done

    def _write(self, path: Path, content: bytes, afresh: bool) -> None:
        if files.in_bucket(path):
            with files.replacing(path) as file:
                file.buffer.write(content)
            return
        # A running TensorBoard holds the file open, and would not see one that took its place.
        with files.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb" if afresh else "ab") as stream:
                stream.write(content)

    def _opening(self, run: Run) -> list[bytes]:
        applicable = self._outline.applicable(run.setting).items()
        settings = {name: printable(str(x)) if isinstance(x, str) else x for name, x in applicable}
        # Without a summary of the experiment, TensorBoard takes its columns from all the runs.
        _, session, _ = summary.hparams(settings | {"seed": run.seed}, {})
        return [_record(file_version="brain.Event:2"), _record(summary=session)]

    def _point(self, row: Row) -> bytes:
        axis = self._axes_of(self._runs[row["run"]].setting)
        prefix, start = axis[row.get("generation"), row.get("phase")]
        values = [
            Summary.Value(tag=prefix + name, simple_value=value)
            for name, value in row.items()
            if name not in _PLACE
        ]
        return _record(step=start + row["step"], summary=Summary(value=values))

    def _axes_of(self, setting: int) -> dict[Any, tuple[str, int]]:
        """For each phase, the prefix of its tags, and the budget of earlier ones with its name."""
        if setting not in self._axes:
            phases = self._sweep.jobs[setting].phases
            main = main_phase_names(phases)
            spent: collections.Counter[Any] = collections.Counter()
            axes = self._axes[setting] = {}
            for phase in phases:
                prefix = "" if phase.name in main else f"{phase.name}/"
                axes[phase.generation, phase.name] = prefix, spent[phase.name]
                spent[phase.name] += phase.steps
        return self._axes[setting]
