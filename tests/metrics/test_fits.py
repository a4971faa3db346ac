"""Adjusted mutual information, TRE, and edit distance between meanings."""

import itertools
import math

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from scipy import stats

from emjax import metrics


@pytest.mark.oracle
@pytest.mark.parametrize("seed", range(8))
def test_adjusted_mutual_information_is_scikit_learns(seed):
    from sklearn.metrics import adjusted_mutual_info_score

    rng = np.random.default_rng(seed)
    meanings = rng.integers(2 + seed, size=(30 * (1 + seed), 2))
    messages = np.where(rng.random(meanings.shape) < seed / 7, rng.integers(3), meanings)
    expected = adjusted_mutual_info_score(meanings @ [100, 1], messages @ [100, 1])
    found = metrics.adjusted_mutual_information(meanings, messages)
    assert found == pytest.approx(expected, abs=1e-9)


def test_adjusted_mutual_information_is_0_on_average_over_every_dealing():
    meanings, messages = [0, 0, 0, 1, 1, 2], "aabbcc"
    dealings = itertools.permutations(messages)
    found = [metrics.adjusted_mutual_information(meanings, list(x)) for x in dealings]
    assert np.mean(found) == pytest.approx(0, abs=1e-12)
    assert metrics.adjusted_mutual_information(meanings, list("aaabbc")) == pytest.approx(1)
    assert metrics.adjusted_mutual_information(meanings, list("aaaaaa")) == pytest.approx(0)
    assert math.isnan(metrics.adjusted_mutual_information([0, 1, 2], list("abc")))


@pytest.mark.parametrize("values", [2, 3, 7])
def test_tre_has_its_closed_form_on_a_grid(values):
    """A place that has the sum of two attributes tells of neither, so its fit is the mean."""
    meanings = np.array(list(np.ndindex(values, values)))
    total = meanings.sum(axis=1, keepdims=True) % values
    assert metrics.tre(meanings, meanings[:, ::-1]) == 0
    assert metrics.tre(meanings, np.hstack([meanings, total])) == pytest.approx(1 - 1 / values)
    assert metrics.tre(meanings, [[5]] * values**2) == 0


@pytest.mark.parametrize("seed", range(4))
def test_tre_is_the_residual_of_least_squares(seed):
    rng = np.random.default_rng(seed)
    meanings = rng.integers(4, size=(50, 3))
    messages = [rng.integers(5, size=rng.integers(1, 4)).tolist() for _ in meanings]
    padded = np.array([[*row, 5, 5][:3] for row in messages])
    x, y = np.eye(4)[meanings].reshape(50, -1), np.eye(6)[padded].reshape(50, -1)
    residual = y - x @ np.linalg.lstsq(x, y)[0]
    assert metrics.tre(meanings, messages) == pytest.approx((residual**2).sum() / 50)


def test_edit_distance_between_meanings_of_several_lengths():
    rng = np.random.default_rng(0)
    meanings, messages = (
        [rng.integers(3, size=rng.integers(1, 5)).tolist() for _ in range(20)] for _ in range(2)
    )
    apart = [
        [Levenshtein.distance(*pair) for pair in itertools.combinations(rows, 2)]
        for rows in (meanings, messages)
    ]
    expected = stats.spearmanr(*apart).statistic
    assert metrics.topsim(meanings, messages, "edit") == pytest.approx(expected)
