"""Zipf's law of abbreviation: frequent messages are short."""

import math
from typing import Any

import numpy as np

from emjax.metrics.coding import PAD, Rows, distinct, encode_messages
from emjax.metrics.correlation import pearson, ranks


def length_frequency(messages: Rows, frequencies: Any = None) -> float:
    """Spearman's correlation between the lengths and the frequencies of the distinct messages.

    It is negative where frequent messages are short.

    Args:
        messages: n sequences of symbols, with no padding and no end symbol.
        frequencies: [n], how often each row occurs, in any unit. By default each occurs once. A
            message's frequency is the sum over its rows.
    """
    table, _ = encode_messages(messages)
    weights = np.ones(len(table)) if frequencies is None else np.asarray(frequencies, float)
    if weights.shape != (len(table),) or not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError(f"frequencies should be {len(table)} numbers, none of them negative")
    first, kinds = distinct(table)
    if len(first) < 2:
        return math.nan
    lengths = np.sum(table[first] != PAD, axis=1)
    return pearson([(ranks(lengths), ranks(np.bincount(kinds, weights)))])
