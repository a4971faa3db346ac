"""What one group of runs keeps in the work directory: checkpoints, agents, curves and results."""

import contextlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from emjax import files
from emjax.store.agents import KeptAgents
from emjax.store.checkpoints import Checkpoints
from emjax.store.curves import CurveLog
from emjax.sweep.grid import Row
from emjax.sweep.recording import Position


class Records:
    def __init__(self, folder: Path) -> None:
        self.checkpoints = Checkpoints(folder / "checkpoints")
        self.agents = KeptAgents(folder / "agents")
        self.curves = CurveLog(folder)
        self._results, self._unsaved = folder / "results.json", False
        self._reported: dict[str, Any] = {"position": None, "budget": {}, "phases": {}}
        # If this file is missing or damaged, the last checkpoint gives its content again.
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._results.read_bytes())
            self._reported = {name: stored[name] for name in self._reported}

    def report(self, position: Position, budget: Mapping[str, Any], rows: list[Row]) -> None:
        """Notes the results of the phase that ended at `position`, for `sync` to store."""
        phases = self._reported["phases"] | {str(position.phase): rows}
        self._reported = {"position": list(position), "budget": dict(budget), "phases": phases}
        self._unsaved = True

    def sync(self) -> int:
        """Stores the curves and the results so far. Gives the length of the curve log."""
        length = self.curves.sync()
        if self._unsaved:
            files.write_json(self._results, self._reported)
            self._unsaved = False
        return length

    def amend(self, missing: Callable[[Row], Row]) -> None:
        """Adds the columns that `missing` gives for each stored row of results."""
        rows = [row for own in self._reported["phases"].values() for row in own if "status" in row]
        additions = [missing(row) for row in rows]
        if any(additions):
            for row, more in zip(rows, additions, strict=True):
                row.update(more)
            files.write_json(self._results, self._reported)

    def lacks(self, phase: int) -> bool:
        """Whether the results of this phase are missing, though a later one has ended."""
        latest = self._reported["position"]
        return bool(latest) and phase < latest[0] and str(phase) not in self._reported["phases"]

    def put_back(self, phases: Mapping[int, list[Row]]) -> None:
        """Stores the results of the earlier phases that it `lacks`."""
        whole = self._reported["phases"] | {str(index): rows for index, rows in phases.items()}
        self._reported["phases"] = dict(sorted(whole.items(), key=lambda item: int(item[0])))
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
