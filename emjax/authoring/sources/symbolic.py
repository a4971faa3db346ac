"""Symbolic objects: a grid of attributes and values, or a user's table."""

import functools
import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emjax.authoring.groups import Sampling, Symbols
from emjax.authoring.limits import count_meanings
from emjax.authoring.sources.base import Source
from emjax.authoring.sources.sampling import Sampler, refuse_columns, wanted_columns
from emjax.games.data import Data
from emjax.readers.objects import Objects, read_objects
from emjax.readers.reading import Reading, TableReading
from emjax.readers.roles import Roles
from emjax.support.errors import Error
from emjax.support.legend import Legend
from emjax.support.settings import Spec, specs_of
from emjax.support.terminal import say


def reading_of(specs: Mapping[str, Spec], given: dict[str, Any]) -> tuple[Reading, dict[str, Any]]:
    """What the `TableReading` among the `given` settings say, and the other settings."""
    values = {name: given.get(name, specs[name].default) for name in specs_of(TableReading)}
    # In Python, several columns may be given as a list.
    texts = {
        k: ",".join(map(str, x)) if isinstance(x, list | tuple) else x for k, x in values.items()
    }
    return Reading(**texts), {name: value for name, value in given.items() if name not in values}


def with_table(kind: type[Symbols], given: dict[str, Any]) -> dict[str, Any]:
    """The `given` settings of a sweep, with the table that --objects names in place of its path."""
    specs = specs_of(kind)
    stray = [n for n, x in specs_of(TableReading).items() if given.get(n, x.default) != x.default]
    reading, given = reading_of(specs, given)
    wanted = wanted_columns(specs, given)
    if (path := given.get("objects", specs["objects"].default)) == "":
        if stray:
            raise Error(f"--{stray[0]} needs --objects.")
        refuse_columns(wanted, "--objects")
        return given
    if not isinstance(path, str | os.PathLike):
        raise Error("--objects takes the path of one file.")
    table = read_objects(os.fspath(path), reading, wanted)
    if len(table.rows) < 4:
        raise Error(f"--objects={path} has {len(table.rows)} distinct objects. A game needs 4.")
    shape = " x ".join(str(len(values)) for values in table.legend.values)
    say(f"{path}: {len(table.rows):,} objects, of {shape} values.")
    return given | {"objects": [table]}


def without_table(kind: type[Sampling], given: dict[str, Any]) -> dict[str, Any]:
    """The `given` settings of a sweep whose objects have no columns for a flag to name."""
    refuse_columns(wanted_columns(specs_of(kind), given), "a table of objects, and this has none")
    return given


def of_meanings(settings: Sampling) -> Source:
    """A source that leaves its objects to `meanings()`, and has these settings for their split."""
    return Source(origin=type(settings).__name__, sampling=Sampler.of(settings))


def of_symbols(settings: Symbols) -> Source:
    """The grid or the table that these settings describe."""
    attributes, values, sampler = settings.attributes, settings.values, Sampler.of(settings)
    if isinstance(settings.objects, Objects):
        return ObjectTable(settings.objects, origin="--objects", sampling=sampler)
    origin = f"--values={values} and --attributes={attributes}"
    return Grid(attributes, values, origin=origin, sampling=sampler)


@functools.lru_cache(1)
def _every_combination(attributes: int, values: int) -> np.ndarray:
    count_meanings(attributes, values)
    return np.indices((values,) * attributes, dtype=np.int32).reshape(attributes, -1).T


@dataclass(frozen=True, eq=False)
class Grid(Source):
    """Every combination of values."""

    attributes: int
    values: int

    def meanings(self) -> np.ndarray:
        return _every_combination(self.attributes, self.values).copy(order="K")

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
class ObjectTable(Source):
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
