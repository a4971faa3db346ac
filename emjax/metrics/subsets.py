"""Counts pairs by their two Hamming distances, in time linear in the rows."""

import math

import numpy as np


def count_by_subsets(meant: np.ndarray, said: np.ndarray) -> np.ndarray:
    """The histogram [meaning distance, message distance] of all pairs of rows.

    Grouping the rows counts the pairs that agree on a subset of the columns. Summed over the
    subsets of a meaning columns and b message columns, that counts a pair which agrees on exactly
    (i, j) columns C(i, a) C(j, b) times. Binomial inversion undoes this.
    """
    attributes, length = meant.shape[1], said.shape[1]
    columns = [np.unique(column, return_inverse=True)[1] for column in (*meant.T, *said.T)]
    moments = np.zeros((attributes + 1, length + 1), object)  # Python's integers cannot overflow

    def visit(rows: np.ndarray, keys: np.ndarray, first: int, a: int, b: int) -> None:
        if keys.max() > 8 * len(keys):
            keys = np.unique(keys, return_inverse=True)[1]
        sizes = np.bincount(keys)
        moments[a, b] += int(sizes @ (sizes - 1)) // 2
        shared = sizes > 1  # a row alone in its group is in no pair of any larger subset
        keep = shared[keys]
        rows, groups = rows[keep], np.cumsum(shared)[keys[keep]]
        for c in range(first, len(columns) if len(rows) else 0):
            values = columns[c][rows]
            finer = groups * (values.max() + 1) + values
            visit(rows, finer, c + 1, a + (c < attributes), b + (c >= attributes))

    def inversion(n: int) -> np.ndarray:
        signed = [[(-1) ** (k + i) * math.comb(k, i) for k in range(n + 1)] for i in range(n + 1)]
        return np.array(signed, object)

    visit(np.arange(len(said)), np.zeros(len(said), np.int64), 0, 0, 0)
    agreements = inversion(attributes) @ moments @ inversion(length).T
    return agreements[::-1, ::-1].astype(np.int64)
