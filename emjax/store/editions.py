"""Keeps the numbers of an edited curve, score or metric apart from those of its earlier code."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Editions(NamedTuple):
    """After its Nth edit, the column `name` is stored as `name#N`. Earlier cells are not read.

    So one write of sweep.json retires them all, and none is deleted.

    Attributes:
        edits: how often each column's code has been edited, if it has been.
    """

    edits: Mapping[str, int]

    def stored(self, row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """`row` as it is to be stored. Its names are those of columns, after a `prefix`."""
        names = self._names(prefix)
        return {names.get(name, name): value for name, value in row.items()}

    def current(self, row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """A stored `row`, with only what the present code gave."""
        names = self._names(prefix)
        latest = {stored: name for name, stored in names.items()}
        return {
            latest.get(name, name): value
            for name, value in row.items()
            if name in latest or not (name in names or name.rpartition("#")[0] in names)
        }

    def _names(self, prefix: str) -> dict[str, str]:
        return {prefix + name: f"{prefix}{name}#{count}" for name, count in self.edits.items()}
