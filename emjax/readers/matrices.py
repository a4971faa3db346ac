"""Reads a user's own distances between the rows of a language."""

import numpy as np

from emjax.errors import Error
from emjax.files import reason
from emjax.readers import binary
from emjax.readers.file import File


def read_distances(path: str, rows: int) -> np.ndarray:
    """A symmetric matrix [rows, rows], from an array or from text."""
    file = File(path)
    try:
        if (columns := binary.read(file, message=None)) is not None:
            matrix = np.asarray(next(iter(columns.cells.values())), float)
        else:
            matrix = np.loadtxt([line.replace(",", " ") for line in file.lines], ndmin=2)
    except Error:
        raise
    except (TypeError, ValueError) as error:
        raise Error(f"--meaning_matrix={path} is not a matrix: {reason(error)}") from error
    if matrix.shape != (rows, rows):
        raise Error(f"--meaning_matrix={path} has the shape {matrix.shape}, for {rows:,} rows.")
    if not np.isfinite(matrix).all() or not np.allclose(matrix, matrix.T, atol=1e-6):
        raise Error(f"--meaning_matrix={path} should be symmetric, with nothing NaN or infinite.")
    if np.any(matrix.diagonal() > matrix.min(axis=1) + 1e-3 * np.ptp(matrix)):
        file.warn("some meanings are nearer to others than to themselves. Are these similarities?")
    return matrix
