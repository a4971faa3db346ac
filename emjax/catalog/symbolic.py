"""What the games on symbolic meanings share: a grid of attributes and values, or a user's table."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from emjax.catalog.limits import count_meanings
from emjax.errors import Error
from emjax.readers.objects import Legend, Objects, read_objects
from emjax.settings import setting
from emjax.sweep.experiment import Experiment
from emjax.sweep.progress import say


def _on_a_grid(s: Symbolic) -> bool:
    return not s.objects


@dataclass(frozen=True, kw_only=True)
class Symbolic(Experiment):
    objects: str = setting(
        "",
        "A file of your own objects: CSV with a named column for each attribute, or lines of "
        "integers. Without it, the objects are every combination of values.",
        sweepable=False,
        applies=lambda s: bool(s.objects),
    )
    attributes: int = setting(2, "Attributes of an object.", least=1, most=64, applies=_on_a_grid)
    values: int = setting(8, "Values of each attribute.", least=2, applies=_on_a_grid)

    @property
    def table(self) -> Objects | None:
        return self.objects if isinstance(self.objects, Objects) else None

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of values of each attribute."""
        if self.table:
            return tuple(map(len, self.table.legend.values))
        return (self.values,) * self.attributes

    @property
    def object_count(self) -> int:
        return len(self.table.rows) if self.table else count_meanings(self.attributes, self.values)

    @property
    def _origin(self) -> str:
        """Where the objects come from, as a message names it."""
        return (
            "--objects"
            if self.table
            else f"--values={self.values} and --attributes={self.attributes}"
        )

    def data(self) -> np.ndarray:
        """Every object, [objects, attributes]."""
        if self.table:
            return self.table.rows
        return np.indices(self.sizes, dtype=np.int32).reshape(self.attributes, -1).T

    def legend(self) -> Legend:
        return self.table.legend if self.table else Legend.numbered(self.sizes)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        if (path := given.get("objects", "")) == "":
            return given
        if not isinstance(path, str | os.PathLike):
            raise Error("--objects takes the path of one file.")
        table = read_objects(os.fspath(path))
        if len(table.rows) < 4:
            raise Error(f"--objects={path} has {len(table.rows)} distinct objects. A game needs 4.")
        specs = cls.specs()
        lists = {
            n: specs[n].parse_list(n, x) for n, x in given.items() if n in specs and n != "objects"
        }
        fitted = {n: x for n, x in cls._fit(table, lists).items() if n not in given}
        changed = "".join(f" --{n}={x}" for n, x in fitted.items() if x != specs[n].default)
        shape = " x ".join(str(len(values)) for values in table.legend.values)
        using = f" Using{changed}" if changed else ""
        say(f"{path}: {len(table.rows):,} objects, of {shape} values.{using}")
        return given | fitted | {"objects": [table]}

    @classmethod
    def _fit(cls, table: Objects, given: dict[str, list[Any]]) -> dict[str, Any]:
        """Defaults that `table` allows, beside the values that were `given`."""
        raise NotImplementedError

    def attachments(self) -> dict[str, Any]:
        return {"objects": self.table.as_json()} if self.table else {}

    @classmethod
    def reattach(cls, name: str, content: Any) -> Objects:
        return Objects.of(**content)
