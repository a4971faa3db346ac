"""A user's square matrices, such as the distances between the rows of a language."""

import os
from typing import Any

import numpy as np

from emjax.readers import numbers, tables
from emjax.readers.columns import Columns
from emjax.readers.reading import TableReading
from emjax.support.errors import Error
from emjax.support.user_file import File


def read_square(
    given: Any, flag: str, reading: TableReading, gaps: str, rows: int | None = None
) -> tuple[np.ndarray, Columns, str]:
    """A square matrix from a path or an array, with its table and with its name for messages.

    `gaps` says what to do about a missing number.
    """
    if isinstance(given, str | os.PathLike):
        file = File(given, reading.encoding, f"--{flag}")
        columns = tables.read(file, TableReading(header="no"))
        # Its size shows a header.
        if len(columns) == (rows or len(columns.cells)) + 1 and not columns.has_names:
            columns = tables.read(file, TableReading(header="yes"))
        name, names = f"--{flag}={file.path}", columns.chosen(flag, file.picked)
    else:
        columns, names, name = tables.in_memory(flag, given), [], flag
    names, rows = (
        names or [x for x in columns.cells if x not in columns.aside],
        rows or len(columns),
    )
    if len(names) == rows + 1:  # The first has the names of the rows.
        names = names[1:]
    for other in (
        x for x in columns.cells if x not in names and isinstance(columns[x], list | tuple)
    ):
        if sorted(in_order := [str(x).strip() for x in columns[other]]) == sorted(names):
            names = in_order  # The rows have the columns' names, perhaps in another order.
    matrix = numbers.of_columns(columns, names, reading.decimal, gaps)
    if matrix.shape != (rows, rows):
        raise Error(f"{name} has the shape {matrix.shape}, for {rows:,} rows.")
    return matrix, columns, name


def read_distances(given: Any, rows: int, reading: TableReading) -> np.ndarray:
    """A symmetric matrix [rows, rows], from a path or an array."""
    gaps = (
        "For pairs that have no distance, use Python: scipy.stats.spearmanr(yours, "
        'edit_distances, nan_policy="omit") leaves them out.'
    )
    matrix, columns, name = read_square(given, "meaning_matrix", reading, gaps, rows)
    if len(broken := np.argwhere(~np.isfinite(matrix))):
        raise columns.error(broken[0][0], f"distance {broken[0][1] + 1} is NaN or infinite. {gaps}")
    if not np.allclose(matrix, matrix.T, atol=1e-6):
        raise Error(f"{name} should be symmetric.")
    if len(odd := np.flatnonzero(matrix.diagonal() > matrix.min(axis=1) + 1e-3 * np.ptp(matrix))):
        raise columns.error(
            odd[0],
            "this meaning is nearer to another than to itself. If these are similarities, give "
            "their greatest less each.",
        )
    return matrix
