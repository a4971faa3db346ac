"""Topographic similarity, exact over all pairs.

Distances are small integers, so Spearman's rho follows from their joint histogram, and no list of
pairs is ever held.
"""

import math
from collections.abc import Callable

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from emjax.metrics.coding import PAD, Rows, encode_meanings, encode_messages

_TILE = 1024


def topsim(
    meanings: Rows,
    messages: Rows,
    meaning_distance: str = "hamming",
    message_distance: str = "edit",
) -> float:
    """Spearman's correlation of the distances between meanings with those between messages.

    Args:
        meanings: [n, attributes], categorical.
        messages: n sequences of symbols.
        meaning_distance: "hamming", or "cosine" between the meanings' one-hot vectors. That is
            the Hamming distance over the number of attributes, so the two rank pairs alike.
        message_distance: "edit" (Levenshtein), or "hamming" with short messages padded.
    """
    if meaning_distance not in ("hamming", "cosine"):
        raise ValueError(f"meaning_distance is 'hamming' or 'cosine', not {meaning_distance!r}")
    if message_distance not in ("edit", "hamming"):
        raise ValueError(f"message_distance is 'edit' or 'hamming', not {message_distance!r}")
    said, _ = encode_messages(messages)
    meant = encode_meanings(meanings, said)
    if message_distance == "edit":
        return _spearman(_count_pairs(meant, said, _edit))
    subsets = 2 ** (meant.shape[1] + said.shape[1])
    if 8 * subsets < len(said):
        return _spearman(_count_by_subsets(meant, said))
    return _spearman(_count_pairs(meant, said, _hamming))


def _hamming(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    distances = np.zeros((len(a), len(b)), np.int32)
    for left, right in zip(a.T, np.ascontiguousarray(b.T), strict=True):
        distances += left[:, None] != right
    return distances


def _edit(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    left, right = ([[s for s in row if s != PAD] for row in x.tolist()] for x in (a, b))
    return cdist(left, right, scorer=Levenshtein.distance, dtype=np.int32)


def _count_pairs(
    meant: np.ndarray, said: np.ndarray, distance: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """The histogram [meaning distance, message distance] of all pairs, a tile at a time."""
    rows, columns = meant.shape[1] + 1, said.shape[1] + 1
    ordered = np.zeros(rows * columns, np.int64)
    for i in range(0, len(said), _TILE):
        for j in range(i, len(said), _TILE):
            a, b = slice(i, i + _TILE), slice(j, j + _TILE)
            cells = _hamming(meant[a], meant[b]) * columns + distance(said[a], said[b])
            ordered += np.bincount(cells.ravel(), minlength=ordered.size) * (1 if i == j else 2)
    ordered[0] -= len(said)  # a row and itself
    return ordered.reshape(rows, columns) // 2


def _count_by_subsets(meant: np.ndarray, said: np.ndarray) -> np.ndarray:
    """The same histogram for two Hamming distances, in time linear in the rows.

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


def _spearman(histogram: np.ndarray) -> float:
    """Spearman's rho of a joint histogram, with tied values at their mean rank."""
    margins = histogram.sum(axis=1), histogram.sum(axis=0)
    if any(np.count_nonzero(margin) < 2 for margin in margins):
        return math.nan
    x, y = (np.cumsum(margin) - margin / 2 - margin.sum() / 2 for margin in margins)
    rho = x @ histogram @ y / math.sqrt((margins[0] @ x**2) * (margins[1] @ y**2))
    return float(np.clip(rho, -1, 1))
