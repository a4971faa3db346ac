"""Correlations between two quantities that arrive in pieces, as the distances of pairs do."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

Pieces = Iterable[tuple[np.ndarray, np.ndarray]]

_RANKED_AT_ONCE = 2**20


def ranks(values: np.ndarray) -> np.ndarray:
    """Ranks about their mean, with equal values at their mean rank."""
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    return _ranks_of_counts(counts)[kinds]


def _ranks_of_counts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts / 2 - counts.sum() / 2


def _quotient(covariance: float, first: float, second: float) -> float:
    """The correlation, from the sum of products and the two sums of squares about the means."""
    if not (first > 0 and second > 0):
        return math.nan
    return float(np.clip(covariance / math.sqrt(first * second), -1, 1))


def pearson(pieces: Pieces) -> float:
    """Pearson's r, in one pass."""
    count, sums, products, origin = 0, np.zeros(2), np.zeros((2, 2)), None
    for piece in pieces:
        if len(piece[0]):
            both = np.array(piece, float)
            # Measuring from the first pair keeps the sums small, and a constant's exactly 0.
            origin = both[:, :1].copy() if origin is None else origin
            both -= origin
            count, sums, products = (
                count + both.shape[1],
                sums + both.sum(1),
                products + both @ both.T,
            )
    products -= np.outer(sums, sums) / max(count, 1)
    return _quotient(products[0, 1], products[0, 0], products[1, 1])


def of_histogram(histogram: np.ndarray, values: tuple[np.ndarray, np.ndarray] | None) -> float:
    """Pearson's r of a joint histogram whose bins have these `values`, or else Spearman's rho."""
    margins = histogram.sum(axis=1), histogram.sum(axis=0)
    if any(np.count_nonzero(margin) < 2 for margin in margins):
        return math.nan
    if values:
        x, y = (v - np.average(v, weights=m) for v, m in zip(values, margins, strict=True))
    else:
        x, y = map(_ranks_of_counts, margins)
    return _quotient(x @ histogram @ y, margins[0] @ x**2, margins[1] @ y**2)


def spearman_with_levels(pieces: Pieces) -> float:
    """Spearman's rho of (small integers, real numbers), holding each real number once.

    The numbers are sorted within each level, and then ranked a range of values at a time.
    """
    gathered = defaultdict(list)
    for levels, numbers in pieces:
        order = np.argsort(levels.astype(np.min_scalar_type(levels.max(initial=0))), kind="stable")
        counts = np.bincount(levels)
        present = np.flatnonzero(counts)
        for level, end in zip(present, np.cumsum(counts)[present], strict=True):
            gathered[level].append(numbers[order[end - counts[level] : end]])
    groups = [np.concatenate(gathered.pop(level)) for level in sorted(gathered)]
    if len(groups) < 2:
        return math.nan
    for group in groups:
        group.sort()
    sizes = np.array(list(map(len, groups)))
    level_ranks, total = _ranks_of_counts(sizes), sizes.sum()

    sample = np.sort(np.concatenate([group[::1024] for group in groups]))
    bounds = np.append(np.unique(sample[:: _RANKED_AT_ONCE // 1024]), np.inf)
    parts = [np.split(group, np.searchsorted(group, bounds[1:-1])) for group in groups]
    below, covariance, squares = 0, 0.0, 0.0
    for own in zip(*parts, strict=True):
        numbers = np.concatenate(own)
        ranked = ranks(numbers) + below + (len(numbers) - total) / 2
        covariance += ranked @ np.repeat(level_ranks, list(map(len, own)))
        below, squares = below + len(numbers), squares + ranked @ ranked
    return _quotient(covariance, squares, sizes @ level_ranks**2)
