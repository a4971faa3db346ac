"""Columns that say how a row is used: how often it occurs, and whether it is held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emjax.readers import cells, numbers
from emjax.readers.cells import Unreadable
from emjax.readers.columns import HELD_OUT, TRAINED, VALIDATED, Columns, listed
from emjax.support.errors import Error

Roles = dict[str, np.ndarray]
"""A value for each object, under a name such as "holdout=split": a flag, and its column."""

RANKS, VALIDATION = "frequencies=zipf", "validation"


class Wanted(NamedTuple):
    """The columns that the flags of these names ask for, and whether Zipf's law needs ranks."""

    holdout: Sequence[str] = ()
    frequencies: Sequence[str] = ()
    ranks: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.holdout, *self.frequencies]


def read_roles(
    columns: Columns, wanted: Wanted, decimal: str
) -> tuple[Roles, dict[str, list[str]]]:
    """The values of the `wanted` columns, and for each flag the columns that it took."""
    roles: Roles = {}
    uses: dict[str, list[str]] = {"holdout": [], "frequencies": []}
    others = {"holdout": "random, classes, combinations, none", "frequencies": "uniform, zipf"}
    for flag in uses:
        for name in getattr(wanted, flag):
            if len(found := columns.named(name)) != 1:
                raise Error(
                    f"--{flag}={name} is not one of {others[flag]}, nor a column of "
                    f"{columns.source}, which has {listed(columns.cells, 40)}."
                )
            if flag == "holdout":
                sides = _read_sides(columns, found[0], flag)
                roles |= {f"{side}={name}": rows for side, rows in sides.items()}
            else:
                roles[f"{flag}={name}"] = read_frequencies(columns, found[0], flag, decimal)
            uses[flag] += found
    return roles, uses


def read_frequencies(columns: Columns, name: str, flag: str, decimal: str) -> np.ndarray:
    found = numbers.of_columns(columns, [name], decimal, f"--{flag} needs one in each row.")
    if found.shape[1] > 1 or not np.all(is_valid := (found[:, 0] >= 0) & (found[:, 0] < np.inf)):
        row = 0 if found.shape[1] > 1 else int(np.argmin(is_valid))
        raise columns.error(row, f"--{flag} needs a number of 0 or more, not {listed(found[row])}.")
    if not found.any():
        raise Error(f"--{flag}={name} is 0 in every row of {columns.source}.")
    return found[:, 0]


def _read_sides(columns: Columns, name: str, flag: str) -> Roles:
    """Rows marked val are the held-out ones, unless others are marked as those."""

    def side(cell: object) -> str:
        if (text := cells.word(str(cells.parse(cell))).casefold()) not in TRAINED + HELD_OUT:
            raise Unreadable(
                f"--{flag}={name} needs true or false, 1 or 0, or test or train, not {text!r:.60}. "
                f"To hold out some of its values at random, give --{flag}=classes:{name}."
            )
        return text

    words = np.array(columns.each(side, columns[name]))
    held, validated = np.isin(words, HELD_OUT), np.isin(words, VALIDATED)
    if validated.any() and (held & ~validated).any():
        return {flag: held & ~validated, VALIDATION: validated}
    return {flag: held}
