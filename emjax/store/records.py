"""What one group of runs keeps in the work directory: checkpoints, agents, curves and results."""

import collections
import contextlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from emjax.store.agents import KeptAgents
from emjax.store.checkpoints import Checkpoints
from emjax.store.curves import CurveLog
from emjax.store.migrations import FIRST_RELEASE
from emjax.store.naming import Naming
from emjax.support import files
from emjax.sweep.grid import Row
from emjax.sweep.recording import Position

_RUN = ("setting", "seed", "generation")


class Records:
    def __init__(self, folder: Path, naming: Naming) -> None:
        self.checkpoints = Checkpoints(folder / "checkpoints", naming)
        self.agents = KeptAgents(folder / "agents", naming)
        self.curves = CurveLog(folder, naming.editions)
        self._results, self._unsaved = folder / "results.json", False
        self._editions = naming.editions
        self._reported: dict[str, Any] = {"position": None, "budget": {}, "phases": {}}
        # If this file is missing or damaged, the last checkpoint gives its content again.
        gone = FileNotFoundError, ValueError, KeyError, TypeError
        with files.reading(self._results), contextlib.suppress(*gone):
            stored = json.loads(self._results.read_bytes())
            self._reported = {name: stored[name] for name in self._reported}

    def report(
        self, position: Position, budget: Mapping[str, Any], rows: list[Row], measures: bool = False
    ) -> None:
        """Notes the results of the phase that ended at `position`, for `sync` to store.

        A phase that only `measures` adds columns, and replaces none that another phase gave.
        """
        stored = list(map(self._editions.stored, rows))
        if measures:
            earlier = self._reported["phases"].get(str(position.phase - 1), [{}] * len(rows))
            own = self._reported["phases"].get(str(position.phase), [{}] * len(rows))
            stored = [
                was | {name: x for name, x in row.items() if name in _RUN or name not in kept}
                for row, was, kept in zip(stored, own, earlier, strict=True)
            ]
        phases = self._reported["phases"] | {str(position.phase): stored}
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
        additions = [
            (next(row for row in reversed(parts) if "status" in row), missing(self._merged(parts)))
            for parts in self._generations()
        ]
        if any(more for _, more in additions):
            for row, more in additions:
                row.update(self._editions.stored(more))
            files.write_json(self._results, self._reported)

    def lacks(self, phase: int) -> bool:
        """Whether the results of this phase are missing, though a later one has ended."""
        latest = self._reported["position"]
        return bool(latest) and phase < latest[0] and str(phase) not in self._reported["phases"]

    def put_back(self, phases: Mapping[int, list[Row]]) -> None:
        """Stores the results of the earlier phases that it `lacks`."""
        found = {str(index): list(map(self._editions.stored, x)) for index, x in phases.items()}
        whole = self._reported["phases"] | found
        self._reported["phases"] = dict(sorted(whole.items(), key=lambda item: int(item[0])))
        files.write_json(self._results, self._reported)

    def has_reported(self, position: Position) -> bool:
        return bool(self._reported["position"] == list(position))

    def results(self) -> list[Row]:
        """A row for each run and finished generation, from the columns that its phases gave.

        Rows carry the budget that they were trained on, which may since have been raised.
        """
        return [self._merged(parts) for parts in self._generations()]

    def _generations(self) -> list[list[Row]]:
        """For each run and finished generation, the stored rows of its phases."""
        found: dict[tuple[Any, ...], list[Row]] = {}
        for rows in self._reported["phases"].values():
            for row in rows:
                found.setdefault(tuple(row[name] for name in _RUN), []).append(row)
        return [parts for parts in found.values() if any("status" in row for row in parts)]

    def _merged(self, parts: list[Row]) -> Row:
        merged = self._editions.current(collections.ChainMap(*reversed(parts)))
        return {"emjax_version": FIRST_RELEASE} | self._reported["budget"] | merged
