"""Rows whose values have no names: an array, JSON lists, or lines with no header."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from emjax.readers import cells
from emjax.readers.columns import Columns
from emjax.readers.messages import are_distributions
from emjax.support.errors import Error

_SAMPLE = 1000  # rows that decide between messages and [message, meaning]


def read(
    source: str, format: str, rows: Any, lines: Sequence[int] | None, message: str | None
) -> Columns:
    """Each row is a message, unless it has several sequences or the user numbers its columns.

    Args:
        message: the text of --message, or None for a file of objects.
    """
    if message is None:
        return Columns(source, format, {"attribute": rows}, lines, has_names=False)
    whole = Columns(source, format, {"message": rows}, lines, ["message"], has_names=False)
    if message[:1].isdigit():
        return numbered(whole)
    if isinstance(rows, np.ndarray) and rows.dtype.kind != "U":
        return whole
    sample = [row for row in whole.each(cells.parse, rows[:_SAMPLE]) if isinstance(row, list)]
    if not any(_length(cell) is not None for row in sample for cell in row):
        return whole
    if _is_stack(sample):
        return whole
    columns = numbered(whole)
    if len(set(map(len, sample))) > 1:
        row = next(i for i, row in enumerate(sample) if len(row) != len(sample[0]))
        raise whole.error(
            row, f"there are {len(sample[row])} values, and {len(sample[0])} at first."
        )
    columns.message = [_message_among(columns)]
    return columns


def numbered(columns: Columns) -> Columns:
    """The values in each cell of a single column, as columns named 1, 2, 3 and so on."""

    def values(cell: Any) -> list[Any]:
        cell = cells.parse(cell)
        return (
            cells.split(cell)
            if isinstance(cell, str)
            else cell
            if isinstance(cell, list)
            else [cell]
        )

    (column,) = (columns[name] for name in columns.cells)
    found = enumerate(itertools.zip_longest(*columns.each(values, column)), 1)
    by_number = {str(number): column for number, column in found}
    return Columns(columns.source, columns.format, by_number, columns.lines, has_names=False)


def _length(cell: Any) -> int | None:
    """The number of values in a cell, or None for a single value."""
    if isinstance(cell, str):
        return words if (words := len(cells.split(cell))) > 1 else None
    return len(cell) if isinstance(cell, list) else None


def _is_stack(rows: list[list[Any]]) -> bool:
    """Whether each row is one message in a list, or a distribution for each of its places."""
    if all(len(row) == 1 for row in rows):
        return True
    try:
        steps = np.array([step for row in rows for step in row], float)
    except (TypeError, ValueError):
        return False
    return steps.ndim == 2 and (are_distributions(steps) or bool(np.all(steps % 1)))


def _message_among(columns: Columns) -> str:
    """Meanings all have one length, and are likelier than messages to be words."""
    lengths = {name: set(map(_length, column)) for name, column in columns.cells.items()}
    sequences = [name for name, own in lengths.items() if own != {None}]
    ragged = [name for name in sequences if len(lengths[name]) > 1]

    def has_numbers(name: str) -> bool:
        values = cells.leaves(cells.parse(columns[name][0]))
        return all(cells.NUMBER.fullmatch(x) for value in values for x in cells.split(str(value)))

    if len(ragged) == 1 and (has_numbers(ragged[0]) or isinstance(columns[ragged[0]][0], list)):
        return ragged[0]
    numeric = list(filter(has_numbers, columns.cells))
    if len(numeric) == 1 and len(lengths) == 2 and numeric[0] in sequences:
        return numeric[0]
    options = " or ".join(f"--message={name}" for name in list(columns.cells)[:6])
    raise Error(
        f"{columns.source}: the columns have no names. Say which is the message: {options}."
    )
