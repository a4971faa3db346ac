"""Symbolic objects: a grid of attributes and values, or a user's table."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emjax.catalog import hooks
from emjax.catalog.limits import count_meanings
from emjax.catalog.sources import Source
from emjax.errors import Error
from emjax.games.data import Data
from emjax.readers.objects import Legend, Objects, read_objects
from emjax.readers.reading import Reading
from emjax.settings import Settings, setting
from emjax.terminal import say

_OF_THE_FILE = ("meaning", "ignore", "encoding")


def _of_the_file(name: str) -> Any:
    """The digest of the objects stands for these flags in results."""
    return setting("", f"For --objects. {Reading.specs()[name].help}", stored=False, before="")


def _on_a_grid(s: "SymbolicFlags") -> bool:
    return not s.objects


@dataclass(frozen=True, kw_only=True)
class SymbolicFlags(Settings):
    objects: str = setting(
        "",
        "A file of your own objects: a table or JSON with a named column for each attribute, an "
        "array, or lines of integers. Without it, the objects are every combination of values.",
        sweepable=False,
        applies=lambda s: bool(s.objects),
    )
    meaning: str = _of_the_file("meaning")
    ignore: str = _of_the_file("ignore")
    encoding: str = _of_the_file("encoding")
    attributes: int = setting(2, "Attributes of an object.", least=1, most=64, applies=_on_a_grid)
    values: int = setting(8, "Values of each attribute.", least=2, applies=_on_a_grid)


def _as_text(names: Any) -> Any:
    """In Python, several columns may be given as a list."""
    return ",".join(map(str, names)) if isinstance(names, list | tuple) else names


def table_of(point: Any) -> Objects | None:
    return point.objects if isinstance(point.objects, Objects) else None


@dataclass(frozen=True)
class GridOrTable(Source):
    """The objects of an experiment that has `SymbolicFlags`.

    Attributes:
        fit: takes the experiment's class, a table, and the lists of values that were given. It
            gives the defaults that such a table allows.
    """

    fit: Callable[[Any, Objects, dict[str, list[Any]]], dict[str, Any]]

    def meanings(self, point: Any) -> np.ndarray:
        if table := table_of(point):
            return table.rows
        count_meanings(point.attributes, point.values)
        return np.indices(self.sizes(point), dtype=np.int32).reshape(point.attributes, -1).T

    def read(self, point: Any) -> Data:
        own = hooks.is_overridden(point, "meanings")
        return super().read(point) if own else Data(self.meanings(point))

    def shapes(self, point: Any) -> Data:
        if table_of(point) or hooks.is_overridden(point, "meanings"):
            return self.read(point)
        shape = count_meanings(point.attributes, point.values), point.attributes
        return Data(jax.ShapeDtypeStruct(shape, np.int32))

    def key(self, point: Any) -> Hashable:
        return point.objects, point.attributes, point.values

    def sizes(self, point: Any) -> tuple[int, ...]:
        if table := table_of(point):
            return tuple(map(len, table.legend.values))
        return (point.values,) * point.attributes

    def legend(self, point: Any) -> Legend:
        return table.legend if (table := table_of(point)) else super().legend(point)

    def origin(self, point: Any) -> str:
        if hooks.is_overridden(point, "meanings"):
            return super().origin(point)
        grid = f"--values={point.values} and --attributes={point.attributes}"
        return "--objects" if table_of(point) else grid

    def complete(self, experiment: Any, given: dict[str, Any]) -> dict[str, Any]:
        specs = experiment.specs()
        ours = [name for name in _OF_THE_FILE if name not in experiment._namesakes]
        reading = {name: _as_text(given.get(name, specs[name].default)) for name in ours}
        stray = [name for name in ours if given.get(name)]
        given = {name: value for name, value in given.items() if name not in ours}
        if (path := given.get("objects", specs["objects"].default)) == "":
            if stray:
                raise Error(f"--{stray[0]} needs --objects.")
            return given
        if not isinstance(path, str | os.PathLike):
            raise Error("--objects takes the path of one file.")
        table = read_objects(os.fspath(path), Reading(**reading))
        if len(table.rows) < 4:
            raise Error(f"--objects={path} has {len(table.rows)} distinct objects. A game needs 4.")
        lists = {
            n: specs[n].parse_list(n, x) for n, x in given.items() if n in specs and n != "objects"
        }
        fitted = {n: x for n, x in self.fit(experiment, table, lists).items() if n not in given}
        changed = "".join(f" --{n}={x}" for n, x in fitted.items() if x != specs[n].default)
        shape = " x ".join(str(len(values)) for values in table.legend.values)
        using = f" Using{changed}" if changed else ""
        say(f"{path}: {len(table.rows):,} objects, of {shape} values.{using}")
        return given | fitted | {"objects": [table]}

    def attachments(self, point: Any) -> dict[str, Any]:
        return {"objects": table.as_json()} if (table := table_of(point)) else {}

    def reattach(self, content: Any) -> Objects:
        return Objects.of(**content)
