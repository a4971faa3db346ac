"""Symbolic objects: a grid of attributes and values, or a user's table."""

import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emjax.catalog import hooks, sampling
from emjax.catalog.limits import count_meanings
from emjax.catalog.sources import Source, remembered
from emjax.errors import Error
from emjax.games.data import Data
from emjax.readers.objects import Legend, Objects, read_objects
from emjax.readers.reading import Reading
from emjax.readers.roles import RANKS
from emjax.settings import Settings, setting
from emjax.terminal import say


def _of_the_file(name: str) -> Any:
    """The digest of the objects stands for these flags in results."""
    return setting("", f"For a table of yours. {Reading.specs()[name].help}", stored=False)


def _on_a_grid(s: "SymbolicFlags") -> bool:
    return not s.objects


@dataclass(frozen=True, kw_only=True)
class TableFlags(Settings):
    meaning: str = _of_the_file("meaning")
    ignore: str = _of_the_file("ignore")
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


def reading_of(experiment: Any, given: dict[str, Any]) -> tuple[Reading, dict[str, Any]]:
    """What the `TableFlags` among the `given` settings say, and the other settings."""
    specs = experiment.specs()
    ours = TableFlags.specs()
    values = {name: given.get(name, specs[name].default) for name in ours}
    # In Python, several columns may be given as a list.
    texts = {
        k: ",".join(map(str, x)) if isinstance(x, list | tuple) else x for k, x in values.items()
    }
    return Reading(**texts), {name: value for name, value in given.items() if name not in ours}


def table_of(point: Any) -> Objects | None:
    return point.objects if isinstance(point.objects, Objects) else None


@dataclass(frozen=True)
class GridOrTable(Source):
    """The objects of an experiment that has `SymbolicFlags`.

    Attributes:
        fit: takes the experiment's class, a table, and the settings that one point was given. It
            gives the defaults that such a table allows.
    """

    fit: Callable[[Any, Objects, Mapping[str, Any]], dict[str, Any]]

    def meanings(self, point: Any) -> np.ndarray:
        if table := table_of(point):
            return table.rows
        count_meanings(point.attributes, point.values)
        return np.indices(self.sizes(point), dtype=np.int32).reshape(point.attributes, -1).T

    def read(self, point: Any) -> Data:
        own = hooks.is_overridden(point, "meanings")
        if sampling.is_plain(point):
            return super().read(point) if own else Data(self.meanings(point))
        if "arranged" not in remembered(point):
            data = super().read(point) if own else Data(self.meanings(point))
            roles = table.roles if (table := table_of(point)) else {}
            if own and (columns := [name for name in roles if name != RANKS]):
                raise Error(
                    f"--{columns[0]} is a column of --objects, and {type(point).__name__} has its "
                    "own meanings() in place of that table's rows."
                )
            roles = {} if own else roles
            remembered(point)["arranged"] = sampling.arranged(
                point, data, self.legend(point), roles
            )
        return remembered(point)["arranged"]

    def shapes(self, point: Any) -> Data:
        if (
            table_of(point)
            or hooks.is_overridden(point, "meanings")
            or not sampling.is_plain(point)
        ):
            return self.read(point)
        shape = count_meanings(point.attributes, point.values), point.attributes
        return Data(jax.ShapeDtypeStruct(shape, np.int32))

    def key(self, point: Any) -> Hashable:
        return point.objects, point.attributes, point.values, sampling.settings_of(point)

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
        stray = [name for name in TableFlags.specs() if given.get(name)]
        reading, given = reading_of(experiment, given)
        wanted = sampling.wanted_columns(experiment, given)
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

    def fitted_defaults(self, experiment: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(table := given.get("objects"), Objects):
            return {}
        specs, fitted = experiment.specs(), self.fit(experiment, table, given)
        column = table.roles.get(f"holdout={given.get('holdout', specs['holdout'].default)}")
        if column is None:
            return fitted
        fewest = int(min(column.sum(), (~column).sum()))  # The column has settled the sides' sizes.
        return {x: max(2, min(specs[x].default, fewest)) for x in fitted if x == "candidates"}

    def attachments(self, point: Any) -> dict[str, Any]:
        return {"objects": table.as_json()} if (table := table_of(point)) else {}

    def reattach(self, name: str, content: Any) -> Objects:
        return Objects.of(**content)
