"""Tree reconstruction error (Andreas, 2019)."""

import math

import numpy as np
import scipy

from emjax.metrics.coding import Rows, encode_meanings, encode_messages

MOST_VALUES = 2000
"""Of all the attributes together. The fit's time grows with the cube of their number."""


def tre(meanings: Rows, messages: Rows) -> float:
    """How far the messages are from a sum of one vector for each of their meanings' values.

    A message is a one-hot vector for each place, and a short one is padded with a symbol of its
    own. The result is a message's mean squared error under the best vectors, which least squares
    finds exactly. It is 0 if each place depends on one attribute alone, and NaN past `MOST_VALUES`.
    """
    table, _ = encode_messages(messages)
    values = _one_hot(encode_meanings(meanings, len(table)))
    if not table.size or not 0 < values.shape[1] <= MOST_VALUES:
        return math.nan
    together = values.T @ _one_hot(table)
    inverse = np.linalg.pinv((values.T @ values).toarray(), rtol=1e-10, hermitian=True)
    explained = np.vdot(inverse, (together @ together.T).toarray())
    return max(0.0, round(float(table.size - explained) / len(table), 9))


def _one_hot(table: np.ndarray) -> "scipy.sparse.csr_array":
    """[rows, kinds], with a column for each value that any column of `table` has."""
    rows, columns = table.shape
    keys = table.astype(np.int64) * columns + np.arange(columns)
    kinds, places = np.unique(keys, return_inverse=True)
    ones = np.ones(table.size), places.ravel(), np.arange(rows + 1) * columns
    return scipy.sparse.csr_array(ones, shape=(rows, len(kinds)))
