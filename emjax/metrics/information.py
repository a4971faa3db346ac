"""Measures from counts: entropy, mutual information, uniqueness and disentanglement."""

import itertools
import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import scipy

from emjax.metrics.coding import Rows, distinct, encode_meanings, encode_messages


def message_entropy(messages: Rows) -> float:
    """The entropy of whole messages, in bits."""
    table, _ = encode_messages(messages)
    return _entropy(distinct(table)[1]) if len(table) else math.nan


def mutual_information(meanings: Rows, messages: Rows) -> float:
    """H(message) + H(meaning) - H(both), of whole meanings and whole messages, in bits."""
    table, _ = encode_messages(messages)
    said, meant = distinct(table)[1], distinct(encode_meanings(meanings, len(table)))[1]
    if not len(table):
        return math.nan
    return max(_entropy(said) + _entropy(meant) - _entropy(said * len(table) + meant), 0.0)


def adjusted_mutual_information(meanings: Rows, messages: Rows) -> float:
    """Mutual information less what chance would give, over the most that this could be.

    It is 1 if the messages sort the rows just as the meanings do, and about 0 if they are dealt at
    random (Vinh et al., 2010). The most is the mean of the two entropies, as in scikit-learn. It is
    undefined if every dealing would do equally well, as when no meaning and no message repeats.
    """
    table, _ = encode_messages(messages)
    said, meant = distinct(table)[1], distinct(encode_meanings(meanings, len(table)))[1]
    if not len(table):
        return math.nan
    both, by_chance = _entropy(said) + _entropy(meant), _information_by_chance(said, meant)
    information, room = both - _entropy(said * len(table) + meant), both / 2 - by_chance
    return (information - by_chance) / room if room > 1e-9 else math.nan


def _information_by_chance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean over all pairings. The rows that two kinds share are hypergeometric."""
    n, total = len(first), 0.0
    log_factorial = scipy.special.gammaln(np.arange(n + 1) + 1)

    def log_choose(whole: int, part: Any) -> Any:
        return log_factorial[whole] - log_factorial[part] - log_factorial[whole - part]

    sizes = (
        zip(*np.unique(np.bincount(x), return_counts=True), strict=True) for x in (first, second)
    )
    for (a, kinds_of_a), (b, kinds_of_b) in itertools.product(*sizes):
        shared = np.arange(max(1, a + b - n), min(a, b) + 1)
        log_p = log_choose(a, shared) + log_choose(n - a, b - shared) - log_choose(n, b)
        bits = shared / n * np.log2(n * shared / (a * b))
        total += kinds_of_a * kinds_of_b * float(np.exp(log_p) @ bits)
    return float(total)


def uniqueness(messages: Rows) -> float:
    """(distinct - 1) / (n - 1): 0 when all messages are the same, 1 when all differ."""
    table, _ = encode_messages(messages)
    if len(table) < 2:
        return math.nan
    return (len(distinct(table)[0]) - 1) / (len(table) - 1)


def posdis(meanings: Rows, messages: Rows) -> float:
    """Positional disentanglement (Chaabouni et al., 2020): does a position tell of one attribute?

    Short messages are padded with a symbol of their own.
    """
    table, _ = encode_messages(messages)
    return _information_gap(encode_meanings(meanings, len(table)), table.T)


def bosdis(meanings: Rows, messages: Rows, ignore_symbol: Hashable | None = None) -> float:
    """Bag-of-symbols disentanglement: does a symbol's count tell of one attribute?

    `ignore_symbol` is left out of the bag, as suits an end or padding symbol.
    """
    table, codes = encode_messages(messages)
    kept = (code for symbol, code in codes.items() if symbol != ignore_symbol)
    counts = (np.sum(table == code, axis=1) for code in kept)
    return _information_gap(encode_meanings(meanings, len(table)), counts)


def _entropy(values: np.ndarray) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(np.sum(counts / len(values) * np.log2(len(values) / counts)))


def _information_gap(meanings: np.ndarray, features: Iterable[np.ndarray]) -> float:
    """The mean, over the features that vary, of (best - second best information) / entropy."""
    if meanings.shape[1] < 2:
        return math.nan
    attributes = [(column.astype(np.int64), _entropy(column)) for column in meanings.T]
    gaps = []
    for feature in features:
        if (entropy := _entropy(feature)) > 0:
            size = int(feature.max()) + 1
            *_, second, best = sorted(
                entropy + own - _entropy(column * size + feature) for column, own in attributes
            )
            gaps.append((best - second) / entropy)
    return float(np.mean(gaps)) if gaps else math.nan
