"""A user's own distances between the rows of a language."""

import os
from typing import Any

import numpy as np

from emjax.errors import Error
from emjax.readers import numbers, tables
from emjax.readers.reading import TableReading
from emjax.user_file import File


def read_distances(given: Any, rows: int, reading: TableReading) -> np.ndarray:
    """A symmetric matrix [rows, rows], from a path or an array."""
    if isinstance(given, str | os.PathLike):
        file = File(given, reading.encoding, "--meaning_matrix")
        columns = tables.read(file, TableReading(header="no"))
        if len(columns) == rows + 1 and not columns.has_names:  # Its size shows a header.
            columns = tables.read(file, TableReading(header="yes"))
        name = f"--meaning_matrix={file.path}"
        names = columns.chosen("meaning_matrix", file.picked)
    else:
        columns, names, name = tables.in_memory("meaning_matrix", given), [], "meaning_matrix"
    names = names or [x for x in columns.cells if x not in columns.aside]
    if len(names) == rows + 1:  # The first has the names of the rows.
        names = names[1:]
    gaps = (
        "For pairs that have no distance, use Python: scipy.stats.spearmanr(yours, "
        'edit_distances, nan_policy="omit") leaves them out.'
    )
    matrix = numbers.of_columns(columns, names, reading.decimal, gaps)
    if matrix.shape != (rows, rows):
        raise Error(f"{name} has the shape {matrix.shape}, for {rows:,} rows.")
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
