"""What one group of runs keeps in the work directory: checkpoints, a curve log and results."""

import contextlib
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from emjax import files
from emjax.store.checkpoints import Checkpoints
from emjax.sweep.grid import Row
from emjax.sweep.loop import Position


class Records:
    def __init__(self, folder: Path) -> None:
        self.checkpoints = Checkpoints(folder / "checkpoints")
        self._curves = folder / "curves.jsonl"
        self._unsent: io.BytesIO | None = None
        self._results = folder / "results.json"
        self._reported: dict[str, Any] = {"position": None, "budget": {}, "phases": {}}
        # If this file is missing or damaged, the last checkpoint gives its content again.
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._results.read_bytes())
            self._reported = {name: stored[name] for name in self._reported}

    def log_curves(self, rows: Iterable[Row]) -> None:
        with self._appending() as file:
            file.writelines(json.dumps(row).encode() + b"\n" for row in rows)

    def sync_curves(self) -> int:
        """Puts the log on disk, and returns its length for a checkpoint to remember."""
        with self._appending() as file:
            length = file.tell()
            if self._unsent:
                self._curves.write_bytes(self._unsent.getvalue())
            else:
                os.fsync(file.fileno())
        self._unsent = None
        return length

    def rewind_curves(self, length: int) -> None:
        """Drops the points that came after a checkpoint: training will give them again."""
        with self._appending() as file:
            file.seek(file.truncate(min(length, file.tell())))

    @contextlib.contextmanager
    def _appending(self) -> Iterator[Any]:
        with files.writing(self._curves):
            if files.in_bucket(self._curves):  # an object cannot grow, so the log waits in memory
                if self._unsent is None:
                    self._unsent = io.BytesIO()
                    self._unsent.write(self._curves.read_bytes() if self._curves.exists() else b"")
                yield self._unsent
                return
            self._curves.parent.mkdir(parents=True, exist_ok=True)
            with self._curves.open("ab") as file:
                yield file

    def curves(self) -> Iterator[Row]:
        with contextlib.suppress(FileNotFoundError), self._curves.open("rb") as file:
            for line in file:
                with contextlib.suppress(ValueError):  # a kill can cut the last line short
                    yield json.loads(line)

    def report(self, position: Position, budget: Mapping[str, Any], rows: list[Row]) -> None:
        """Stores the results of the phase that ended at `position`."""
        self.sync_curves()
        phases = self._reported["phases"] | {str(position.phase): rows}
        reported = {"position": list(position), "budget": dict(budget), "phases": phases}
        files.write_json(self._results, reported)
        self._reported = reported

    def amend(self, missing: Callable[[Row], Row]) -> None:
        """Adds the columns that `missing` gives for each stored row of results."""
        rows = [row for own in self._reported["phases"].values() for row in own if "status" in row]
        additions = [missing(row) for row in rows]
        if any(additions):
            for row, more in zip(rows, additions, strict=True):
                row.update(more)
            files.write_json(self._results, self._reported)

    def has_reported(self, position: Position) -> bool:
        return bool(self._reported["position"] == list(position))

    def results(self) -> list[Row]:
        """A row for each run and finished generation, from the columns that its phases gave.

        Rows carry the budget that they were trained on, which may since have been raised.
        """
        merged: dict[tuple[Any, ...], Row] = {}
        for rows in self._reported["phases"].values():
            for row in rows:
                key = row["setting"], row["seed"], row["generation"]
                merged[key] = merged.get(key, self._reported["budget"]) | row
        return [row for row in merged.values() if "status" in row]
