"""Columns that say how a row is used: how often it occurs, and whether it is held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emjax.errors import Error
from emjax.readers import cells
from emjax.readers.cells import Unreadable
from emjax.readers.columns import Columns, listed

Roles = dict[str, np.ndarray]
"""A value for each object, under a name such as "holdout=split": a flag, and its column."""

RANKS = "frequencies=zipf"

_TRAINED = ("false", "0", "no", "train", "training")
_HELD_OUT = ("true", "1", "yes", "test", "holdout", "val", "valid", "validation", "dev")


class Wanted(NamedTuple):
    """The columns that the flags of these names ask for, and whether Zipf's law needs ranks."""

    holdout: Sequence[str] = ()
    frequencies: Sequence[str] = ()
    ranks: bool = False


def read_roles(columns: Columns, wanted: Wanted) -> tuple[Roles, dict[str, list[str]]]:
    """The values of the `wanted` columns, and for each flag the columns that it took."""
    roles: Roles = {}
    uses: dict[str, list[str]] = {"holdout": [], "frequencies": []}
    others = {"holdout": "random, classes, combinations", "frequencies": "uniform, zipf"}
    for flag, read in (("holdout", _read_sides), ("frequencies", read_frequencies)):
        for name in getattr(wanted, flag):
            if len(found := columns.named(name)) != 1:
                raise Error(
                    f"--{flag}={name} is not one of {others[flag]}, nor a column of "
                    f"{columns.file.path}, which has {listed(columns.cells, 40)}."
                )
            roles[f"{flag}={name}"] = read(columns, found[0], flag)
            uses[flag] += found
    return roles, uses


def read_frequencies(columns: Columns, name: str, flag: str) -> np.ndarray:
    def number(cell: object) -> float:
        text = str(cells.parse(cell))
        if not cells.NUMBER.fullmatch(text) or not 0 <= float(text) < np.inf:
            raise Unreadable(f"--{flag} needs a number of 0 or more, not {text!r:.60}.")
        return float(text)

    if not any(found := columns.each(number, columns.cells[name])):
        raise Error(f"--{flag}={name} is 0 in every row of {columns.file.path}.")
    return np.array(found)


def _read_sides(columns: Columns, name: str, flag: str) -> np.ndarray:
    def is_held(cell: object) -> bool:
        if (text := cells.word(str(cells.parse(cell))).casefold()) not in _TRAINED + _HELD_OUT:
            raise Unreadable(
                f"--{flag}={name} needs true or false, 1 or 0, or test or train, not {text!r:.60}. "
                f"To hold out some of its values at random, give --{flag}=classes:{name}."
            )
        return text in _HELD_OUT

    return np.array(columns.each(is_held, columns.cells[name]))
