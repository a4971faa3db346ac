"""Makes real numbers of cells, for features, distances, frequencies and meanings alike."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from emjax.readers import cells
from emjax.readers.cells import Unreadable
from emjax.readers.columns import Columns

_WITH_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_ONLY_A_FRACTION = re.compile(r"-|0,\d\d|\d+,0\d|.*[eE]")  # It would be an odd pair of numbers.


def _with_commas(columns: Columns, names: Sequence[str]) -> list[tuple[int, str]]:
    """Some rows and cells that are numbers with a comma, if those columns have no decimal point."""
    found = [
        (row, cell)
        for name in names[:100]
        for row, cell in enumerate(columns[name][:1000])
        if isinstance(cell, str) and ("," in cell or "." in cell)
    ]
    return found if all(_WITH_COMMA.fullmatch(cell) for _, cell in found) else []


def are_fractions(columns: Columns, names: Sequence[str]) -> bool:
    """Whether some cell with a comma could hardly be two numbers."""
    return any(_ONLY_A_FRACTION.match(cell) for _, cell in _with_commas(columns, names))


def with_point(cell: str) -> str:
    return cell.replace(",", ".") if _WITH_COMMA.fullmatch(cell) else cell


def has_decimal_commas(columns: Columns, names: Sequence[str], flag: str, is_likely: bool) -> bool:
    """`flag` is --decimal. Unless a fraction `is_likely`, 2,5 may as well be two numbers."""
    if flag != "auto" or not (found := _with_commas(columns, names)):
        return flag == "comma"
    is_sure = is_likely or are_fractions(columns, names)
    if is_sure and not all(_THOUSANDS.fullmatch(cell) for _, cell in found):
        return True
    row, cell = found[0]
    thousands = " If it marks thousands, save it without." if _THOUSANDS.fullmatch(cell) else ""
    raise columns.error(
        row,
        f"{cell!r} may be one number or two. Give --decimal=comma for one, or --decimal=point for "
        f"two.{thousands}",
    )


def of_columns(
    columns: Columns, names: Sequence[str], decimal: str, remedy: str = ""
) -> np.ndarray:
    """[rows, numbers]. A cell may have several. `remedy` ends the refusal of a word."""
    commas = has_decimal_commas(columns, names, decimal, is_likely=True)
    return np.hstack([of_column(columns, name, commas, remedy) for name in names])


def of_column(columns: Columns, name: str, commas: bool, remedy: str) -> np.ndarray:
    column = columns[name]
    if commas:
        column = [with_point(x) if isinstance(x, str) else x for x in column]
    try:
        if not (isinstance(column, list | tuple) and any(x is None for x in column)):
            return np.asarray(column, float).reshape(len(column), -1)
    except (TypeError, ValueError):
        pass

    def numbers(cell: Any) -> list[float]:
        value = cells.parse(cell.replace("\N{MINUS SIGN}", "-") if isinstance(cell, str) else cell)
        values = cells.split(value) if isinstance(value, str) else list(cells.leaves(value))
        try:
            return [float(cells.TRUTHS.get(x, x)) for x in values or [""]]
        except (TypeError, ValueError):
            where = f"in {name!r}" if columns.has_names else f"in column {name}"
            raise Unreadable(f"{cell!r:.60} {where} is not a number. {remedy}".strip()) from None

    rows = columns.each(numbers, column)
    for at, row in enumerate(rows):
        if len(row) != len(rows[0]):
            first = f"{columns.place(0)} has {len(rows[0])}"
            raise columns.error(at, f"{name!r} has {len(row)} numbers, and {first}.")
    return np.array(rows)


def without_names(columns: Columns, names: Sequence[str]) -> list[str]:
    """`names`, less a first column that names the rows, as word vectors have."""
    first = columns[names[0]][:1000] if len(names) > 1 else []
    words = {
        x
        for x in first
        if isinstance(x, str) and re.match(r"[^-+.,\d\[(]|.*[/\\_]|.*\.[a-zA-Z]", x)
    }
    words = {
        x for x in words if x.casefold() not in cells.NO_VALUES and not cells.PRINTED.fullmatch(x)
    }
    return list(names[1:] if len(words) > max(2, len(first) / 2) else names)
