"""Symbolic objects: a grid of attributes and values, or a user's table."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emjax.catalog import sampling
from emjax.catalog.limits import count_meanings
from emjax.catalog.sampling import Sampling
from emjax.catalog.sources import Source
from emjax.errors import Error
from emjax.games.data import Data
from emjax.readers.objects import Legend, Objects, read_objects
from emjax.readers.reading import Reading, TableReading
from emjax.readers.roles import Roles
from emjax.settings import Settings, Spec, like, setting
from emjax.terminal import say


def _of_the_file(name: str) -> Any:
    """The digest of the objects stands for these flags in results."""
    help = f"For a table of yours. {TableReading.specs()[name].help}"
    return like(TableReading, name, help=help, stored=False)


def _on_a_grid(s: "SymbolicFlags") -> bool:
    return not s.objects


@dataclass(frozen=True, kw_only=True)
class TableFlags(Settings):
    """An experiment that has these settings, or those below, copies them."""

    meaning: str = _of_the_file("meaning")
    ignore: str = _of_the_file("ignore")
    header: str = _of_the_file("header")
    decimal: str = _of_the_file("decimal")
    odd_values: str = _of_the_file("odd_values")
    letter_case: str = _of_the_file("letter_case")
    encoding: str = _of_the_file("encoding")


@dataclass(frozen=True, kw_only=True)
class SymbolicFlags(TableFlags):
    objects: str = setting(
        "",
        "A file of your own objects: a table or JSON with a named column for each attribute, an "
        "array, or lines of integers. Without it, the objects are every combination of values.",
        sweepable=False,
        optional=True,
    )
    attributes: int = setting(
        2, "The number of attributes that an object has.", least=1, most=64, applies=_on_a_grid
    )
    values: int = setting(
        8, "The number of values that each attribute can take.", least=2, applies=_on_a_grid
    )


def reading_of(specs: Mapping[str, Spec], given: dict[str, Any]) -> tuple[Reading, dict[str, Any]]:
    """What the `TableFlags` among the `given` settings say, and the other settings."""
    values = {name: given.get(name, specs[name].default) for name in TableFlags.specs()}
    # In Python, several columns may be given as a list.
    texts = {
        k: ",".join(map(str, x)) if isinstance(x, list | tuple) else x for k, x in values.items()
    }
    return Reading(**texts), {name: value for name, value in given.items() if name not in values}


def with_table(specs: Mapping[str, Spec], given: dict[str, Any]) -> dict[str, Any]:
    """The `given` settings of a sweep, with the table that --objects names in place of its path."""
    stray = [n for n, x in TableFlags.specs().items() if given.get(n, x.default) != x.default]
    reading, given = reading_of(specs, given)
    wanted = sampling.wanted_columns(specs, given)
    if (path := given.get("objects", specs["objects"].default)) == "":
        if stray:
            raise Error(f"--{stray[0]} needs --objects.")
        sampling.refuse_columns(wanted, "--objects")
        return given
    if not isinstance(path, str | os.PathLike):
        raise Error("--objects takes the path of one file.")
    table = read_objects(os.fspath(path), reading, wanted)
    if len(table.rows) < 4:
        raise Error(f"--objects={path} has {len(table.rows)} distinct objects. A game needs 4.")
    shape = " x ".join(str(len(values)) for values in table.legend.values)
    say(f"{path}: {len(table.rows):,} objects, of {shape} values.")
    return given | {"objects": [table]}


def source_of(objects: str, attributes: int, values: int, sampling: Sampling) -> Source:
    """The source that the `SymbolicFlags` describe."""
    if isinstance(objects, Objects):
        return Table(objects, origin="--objects", sampling=sampling)
    origin = f"--values={values} and --attributes={attributes}"
    return Grid(attributes, values, origin=origin, sampling=sampling)


@dataclass(frozen=True, eq=False)
class Grid(Source):
    """Every combination of values."""

    attributes: int
    values: int

    def meanings(self) -> np.ndarray:
        count_meanings(self.attributes, self.values)
        return np.indices(self.sizes, dtype=np.int32).reshape(self.attributes, -1).T

    def read(self) -> Data:
        """A plain grid is soon made again, and a sweep may have many large ones."""
        return self.objects() if self.sampling.is_plain else super().read()

    def shapes(self) -> Data:
        shape = count_meanings(self.attributes, self.values), self.attributes
        return (
            Data(jax.ShapeDtypeStruct(shape, np.int32)) if self.sampling.is_plain else self.read()
        )

    def key(self) -> Hashable:
        return self.sizes, self.sampling

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.values,) * self.attributes


@dataclass(frozen=True, eq=False)
class Table(Source):
    """The rows of a user's table."""

    table: Objects

    def meanings(self) -> np.ndarray:
        return self.table.rows

    def roles(self) -> Roles:
        return self.table.roles

    def key(self) -> Hashable:
        return self.table, self.sampling

    def legend(self) -> Legend:
        return self.table.legend

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.table.legend.values))

    def attachments(self) -> dict[str, Any]:
        return {"objects": self.table.as_json()}
