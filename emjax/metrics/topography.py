"""Topographic similarity, exact over all pairs, and its permutation test.

Where both distances have few values, the correlation follows from their joint histogram, and no
list of pairs is ever held. Pearson's r never needs one. Ranking real distances does.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from emjax.metrics import distances
from emjax.metrics.coding import Rows
from emjax.metrics.correlation import of_histogram, pearson, ranks, spearman_with_levels
from emjax.metrics.distances import Distance
from emjax.metrics.subsets import count_by_subsets

CORRELATIONS = ("spearman", "pearson")
# Each of these limits keeps a measure within about 3 GiB.
MOST_RANKED = 20_000  # rows, where one distance is real
MOST_HELD = 8_000  # rows, where both are, and in the Mantel test


def topsim(
    meanings: Rows,
    messages: Rows,
    meaning_distance: Any = "hamming",
    message_distance: Any = "edit",
    correlation: str = "spearman",
) -> float:
    """The correlation of the distances between meanings with those between messages.

    Args:
        meanings: [n, ...], categories or real numbers. Axes after the first are flattened.
        messages: n sequences of symbols.
        meaning_distance: between categories, "hamming", or "cosine" between the meanings' one-hot
            vectors. That is the Hamming distance over the number of attributes, so the two give
            the same result. "edit" is for meanings that are sequences, of any length. Between real
            vectors, "euclidean" or "vector_cosine". It may also be a function of two meanings, or
            a matrix of distances: [n, n], or as `pdist` gives it.
        message_distance: "edit" (Levenshtein), that over the two messages' mean length
            ("edit_over_mean") or over the longer one's ("edit_over_longer"), or "hamming" with
            short messages padded. The distances between real vectors, a function and a matrix
            are allowed here too.
        correlation: "spearman" or "pearson".
    """
    _check(correlation)
    meant, said = distances.of_language(meanings, messages, meaning_distance, message_distance)
    if meant.levels is not None and said.levels is not None:
        values = (meant.levels, said.levels) if correlation == "pearson" else None
        return of_histogram(_histogram(meant, said, len(meant.levels), len(said.levels)), values)
    if correlation == "pearson":
        return pearson(zip(meant.values(), said.values(), strict=True))
    if meant.levels is None and said.levels is None:
        _limit(said.rows, MOST_HELD, "ranking two real distances")
        return pearson([(ranks(_all(meant)), ranks(_all(said)))])
    _limit(said.rows, MOST_RANKED, "ranking real distances")
    few, real = (said, meant) if meant.levels is None else (meant, said)
    return spearman_with_levels(zip(few.pairs(), real.pairs(), strict=True))


class Mantel(NamedTuple):
    """The outcome of a Mantel test.

    Attributes:
        correlation: TopSim.
        p_value: the share of the pairings, the real one included, whose TopSim is as high.
        z_score: by how many standard deviations TopSim exceeds that of the shuffled pairings.
    """

    correlation: float
    p_value: float
    z_score: float


def mantel(
    meanings: Rows,
    messages: Rows,
    meaning_distance: Any = "hamming",
    message_distance: Any = "edit",
    correlation: str = "spearman",
    permutations: int = 999,
    seed: int = 0,
) -> Mantel:
    """Tests whether TopSim is higher than when the messages are dealt to the meanings at random.

    Args:
        meanings, messages, meaning_distance, message_distance, correlation: as for `topsim`.
        permutations: how many random pairings to try.
        seed: of those pairings.
    """
    _check(correlation)
    if permutations < 1:
        raise ValueError(f"permutations should be at least 1, not {permutations}")
    both = distances.of_language(meanings, messages, meaning_distance, message_distance)
    _limit(rows := both[0].rows, MOST_HELD, "the Mantel test")
    matrices = []
    for values in map(_all, both):
        if len(values) < 2 or np.ptp(values) == 0:
            return Mantel(math.nan, math.nan, math.nan)
        values = ranks(values) if correlation == "spearman" else values - values.mean()
        matrices.append(distances.square(values / math.sqrt(2 * values @ values), rows))
    meant, said = matrices
    rng = np.random.default_rng(seed)
    orders = (rng.permutation(rows) for _ in range(permutations))
    shuffled = np.array([np.vdot(meant, said[order].take(order, axis=1)) for order in orders])
    found, spread = float(np.clip(np.vdot(meant, said), -1, 1)), shuffled.std()
    as_high = np.sum(shuffled >= found - 1e-12)  # Equal sums differ with the order of their terms.
    z_score = (found - shuffled.mean()) / spread if spread > 1e-12 else math.nan
    return Mantel(found, float((as_high + 1) / (permutations + 1)), float(z_score))


def _check(correlation: str) -> None:
    if correlation not in CORRELATIONS:
        raise ValueError(f"correlation is 'spearman' or 'pearson', not {correlation!r}")


def _limit(rows: int, most: int, job: str) -> None:
    if rows > most:
        raise ValueError(f"{job} takes at most {most:,} rows, not {rows:,}: take a sample")


def _all(distance: Distance) -> np.ndarray:
    return np.concatenate([np.zeros(0), *distance.values()])


def _histogram(meant: Distance, said: Distance, rows: int, columns: int) -> np.ndarray:
    """How many pairs have each [meaning distance, message distance]."""
    are_hamming = meant.codes is not None and said.codes is not None
    if are_hamming and 2 ** (rows + columns + 1) < said.rows:  # 8 rows for each subset of columns
        return count_by_subsets(meant.codes, said.codes)  # type: ignore[arg-type]
    counts = np.zeros(rows * columns, np.int64)
    for x, y in zip(meant.pairs(), said.pairs(), strict=True):
        counts += np.bincount(x * columns + y, minlength=counts.size)
    return counts.reshape(rows, columns)
