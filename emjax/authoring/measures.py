"""The built-in result columns that come from a run's language."""

import math

import numpy as np

from emjax import metrics
from emjax.interaction import Language
from emjax.job import Metric

_MOST_IN_TOPSIM = 10_000  # An edit distance is needed for every pair of meanings.
MOST_VECTORS = 2000  # Real distances have no histogram, so all their pairs are held.


def sample(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.random.RandomState(0).permutation(len(rows))[:most]]


def _topsim(language: Language, rows: np.ndarray, message_distance: str) -> float:
    """On a continuous channel, the distance between messages is Euclidean."""
    if language.vectors is None:
        meanings, messages = language.meanings[rows], language.messages[rows]
        return metrics.topsim(meanings, messages, "hamming", message_distance)
    rows = sample(rows, MOST_VECTORS)
    return metrics.topsim(language.meanings[rows], language.vectors[rows], "hamming", "euclidean")


def _of_symbols(metric: Metric) -> Metric:
    """A metric that counts symbols is undefined on a continuous channel."""
    return lambda language: metric(language) if language.vectors is None else math.nan


OF_ALL_MEANINGS: dict[str, Metric] = {
    "topsim": lambda x: _topsim(x, sample(np.arange(len(x.meanings)), _MOST_IN_TOPSIM), "edit"),
    "posdis": _of_symbols(lambda x: metrics.posdis(x.meanings, x.messages)),
    "bosdis": _of_symbols(lambda x: metrics.bosdis(x.meanings, x.messages)),
}
"""The measures of Ri et al. (2023) and Chaabouni et al. (2020)."""


def _tested(language: Language) -> np.ndarray:
    """The held-out rows, or where there are none a sample of all."""
    if language.holdout.any():
        return np.flatnonzero(language.holdout)
    return sample(np.arange(len(language.meanings)), _MOST_IN_TOPSIM)


OF_HELD_OUT_MEANINGS: dict[str, Metric] = {
    "topsim": lambda x: _topsim(x, _tested(x), "hamming"),
    "uniqueness": _of_symbols(lambda x: metrics.uniqueness(x.messages[_tested(x)])),
}
"""The measures of Perkins (2021)."""


def mean_length(language: Language) -> float:
    return float(np.mean([len(message) for message in language.messages]))
