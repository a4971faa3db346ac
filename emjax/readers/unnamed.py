"""Rows whose values have no names: an array, JSON lists, or lines with no header."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from emjax.errors import Error
from emjax.readers import cells
from emjax.readers.columns import Columns
from emjax.readers.file import File
from emjax.readers.messages import are_distributions

_SAMPLE = 1000  # rows that decide between messages and [message, meaning]


def read(
    file: File, format: str, rows: Any, lines: Sequence[int] | None, message: str | None
) -> Columns:
    """Each row is a message, unless it has several sequences or the user numbers its columns.

    Args:
        message: the text of --message, or None for a file of objects.
    """
    if message is None:
        return Columns(file, format, {"attribute": rows}, lines, meaning=["attribute"])
    whole = Columns(file, format, {"message": rows}, lines, ["message"])
    if message[:1].isdigit():
        return numbered(whole)
    if isinstance(rows, np.ndarray) and rows.dtype.kind != "U":
        return whole
    sample = [row for row in whole.each(cells.parse, rows[:_SAMPLE]) if isinstance(row, list)]
    if not any(_length(cell) is not None for row in sample for cell in row):
        if len(set(map(len, sample))) == 1 and _look_like_a_table(sample):
            file.warn(
                "each row is taken as a message. If some of its values are the meaning, number "
                "the others with --message, counting from 1."
            )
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

    (column,) = columns.cells.values()
    found = enumerate(itertools.zip_longest(*columns.each(values, column)), 1)
    return Columns(columns.file, columns.format, {str(n): x for n, x in found}, columns.lines)


def _length(cell: Any) -> int | None:
    """None for a single value."""
    if isinstance(cell, str):
        return words if (words := len(cells.split(cell))) > 1 else None
    return len(cell) if isinstance(cell, list) else None


def _look_like_a_table(rows: list[list[Any]]) -> bool:
    """Whether the rows have words, and each value keeps to one of three or more places."""
    places = [set(map(str, place)) for place in zip(*rows, strict=True)]
    are_words = any(not cells.NUMBER.fullmatch(value) for place in places for value in place)
    return are_words and len(places) > 2 and sum(map(len, places)) == len(set().union(*places))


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
    """Meanings all have one length, so a column of several lengths must be the message."""
    lengths = {name: set(map(_length, column)) for name, column in columns.cells.items()}
    sequences = [name for name, own in lengths.items() if own != {None}]
    if len(ragged := [name for name in sequences if len(lengths[name]) > 1]) == 1:
        (name,) = ragged
        if any(isinstance(cell, list) for cell in columns.cells[name]) or len(sequences) == 1:
            return name
    if len(lengths) == 2 and ("1" in sequences or isinstance(columns.cells["1"][0], str)):
        columns.file.warn("rows are taken as [message, meaning]. For the other order: --message=2.")
        return "1"
    if len(sequences) == 1:
        columns.file.warn(
            f"column {sequences[0]} is taken as the message. --message names another."
        )
        return sequences[0]
    raise Error(
        f"{columns.file.path}: the columns have no names, and {' or '.join(sequences)} may be the "
        "message. Say which with --message, counting from 1."
    )
