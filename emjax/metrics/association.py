"""Measures of how closely single symbols are tied to single values."""

import math

import numpy as np
import scipy

from emjax.metrics.coding import PAD, Rows, encode_meanings, encode_messages


def context_independence(meanings: Rows, messages: Rows) -> float:
    """Whether each value has a symbol of its own, wherever it stands.

    Every symbol of a message is counted against every value of its meaning. For a value c and its
    commonest symbol s, the score is p(s given c) times p(c given s), and this is the mean over the
    values. Of symbols that are equally common, the one with the best score is taken. With one
    symbol for each of k attributes, a perfectly compositional language scores 1 / k**2.
    """
    table, _ = encode_messages(messages)
    meant = encode_meanings(meanings, len(table))
    rows, places = np.nonzero(table != PAD)
    if not len(rows) or not meant.size:
        return math.nan
    symbols = table[rows, places]
    totals = np.bincount(symbols) * meant.shape[1]
    scores = []
    for attribute in meant.T:
        names, values = np.unique(attribute, return_inverse=True)
        value, symbol, count = _count_together(values[rows], symbols)
        score = count**2 / (np.bincount(value, count)[value] * totals[symbol])
        commonest = count == _largest(value, count, len(names))[value]
        scores.append(_largest(value, score * commonest, len(names)))
    return float(np.concatenate(scores).mean())


def conflict_count(meanings: Rows, messages: Rows) -> float:
    """How many symbols do not have their usual meaning.

    Places are paired with attributes, one to one. At each place, a symbol is a conflict wherever
    the attribute's value is not the commonest for that symbol. The result is the count for the
    best pairing, which is 0 in a perfectly compositional language. If there are more places than
    attributes, or fewer, those left over do not count. Short messages are padded with a symbol of
    their own.
    """
    table, _ = encode_messages(messages)
    meant = encode_meanings(meanings, len(table))
    if not table.size or not meant.size:
        return math.nan
    conflicts = np.zeros((table.shape[1], meant.shape[1]))
    for place, attribute in np.ndindex(conflicts.shape):
        symbol, _, count = _count_together(table[:, place], meant[:, attribute])
        conflicts[place, attribute] = len(table) - _largest(symbol, count, symbol[-1] + 1).sum()
    return float(conflicts[scipy.optimize.linear_sum_assignment(conflicts)].sum())


def _count_together(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of codes that occur, in order, and how often each does."""
    size = int(b.max()) + 1
    pairs, counts = np.unique(a.astype(np.int64) * size + b, return_counts=True)
    return pairs // size, pairs % size, counts.astype(float)


def _largest(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    largest = np.zeros(size)
    np.maximum.at(largest, groups, values)
    return largest
