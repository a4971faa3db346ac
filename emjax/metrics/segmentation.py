"""Harris's segmentation: a word ends where the next symbol becomes hard to predict."""

import itertools
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from emjax.metrics.coding import PAD, Rows, distinct, encode_messages

Segmented = list[tuple[tuple[Hashable, ...], ...]]


class Segmentation(NamedTuple):
    """Messages as tuples of segments. Any other measure takes them, with a segment as a symbol.

    Attributes:
        segments: each message, cut where the branching entropy rises.
        random_segments: the control. Each message has as many cuts, at random places.
    """

    segments: Segmented
    random_segments: Segmented


def harris_segmentation(messages: Rows, threshold: float = 0.8, seed: int = 0) -> Segmentation:
    """Cuts messages into words, at the places where emlangkit does.

    The branching entropy of a run of symbols is that of the symbol which follows it, anywhere in
    the corpus. A message is cut after any run of two or more symbols whose last one raised the
    branching entropy by more than the threshold.

    Args:
        messages: n sequences of symbols.
        threshold: the rise, in bits.
        seed: of the random control.
    """
    if not threshold >= 0:
        raise ValueError(f"threshold should be at least 0, not {threshold}")
    table, codes = encode_messages(messages)
    first, kinds = distinct(table)
    cuts = _cuts(table[first], np.bincount(kinds), threshold)[kinds]

    inside = (table != PAD) & (np.arange(table.shape[1]) > 0)
    lots = np.where(inside, np.random.default_rng(seed).random(table.shape), np.inf)
    drawn = lots.argsort(axis=1).argsort(axis=1) < cuts.sum(axis=1, keepdims=True)

    symbols = [None, *codes]
    spelt = [tuple(symbols[code] for code in row if code != PAD) for row in table.tolist()]
    return Segmentation(_cut(spelt, cuts), _cut(spelt, drawn))


def _cuts(table: np.ndarray, repeats: np.ndarray, threshold: float) -> np.ndarray:
    """[n, longest], true where a segment starts, other than the first.

    All runs of one length are counted at once, and then each grows by a symbol.
    """
    padded = np.pad(table, [(0, 0), (0, 1)], constant_values=PAD)
    text, size = padded.ravel(), int(padded.max(initial=0)) + 1
    cuts = np.zeros(text.shape, bool)
    ends = np.flatnonzero(text != PAD) + 1  # the place after each run
    runs, before = text[ends - 1].astype(np.int64), np.full(len(ends), np.inf)
    while len(ends):
        weights, following = repeats[ends // padded.shape[1]], text[ends]
        pairs, longer = np.unique(runs * size + following, return_inverse=True)
        share = np.bincount(longer, weights) / np.bincount(runs, weights)[pairs // size]
        # The end of a message takes its share, and adds no term.
        terms = np.where(pairs % size == PAD, 0, -share * np.log2(share))
        entropy = np.bincount(pairs // size, terms)[runs]
        cuts[ends[(entropy - before > threshold) & (following != PAD)]] = True
        # A run that stands in one place only is followed by one symbol, however it grows.
        grows = (following != PAD) & (np.bincount(longer)[longer] > 1)
        ends, runs, before = ends[grows] + 1, longer[grows], entropy[grows]
    return cuts.reshape(padded.shape)[:, :-1]


def _cut(messages: list[tuple[Hashable, ...]], cuts: np.ndarray) -> Segmented:
    def segments(message: tuple[Hashable, ...], row: list[bool]) -> tuple[tuple, ...]:
        places = [0, *itertools.compress(itertools.count(), row), len(message)]
        return tuple(message[a:b] for a, b in itertools.pairwise(places) if a < b)

    return list(map(segments, messages, cuts.tolist()))
