import math

import numpy as np
import pytest
from scipy import stats

from emjax import analysis
from emjax.analysis import statistics


def test_the_interval_is_students():
    values = [0.2, 0.9, 0.4, 0.7, 0.75]
    mean, spread = statistics.mean_interval(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert (mean - spread, mean + spread) == pytest.approx(expected)


def test_one_seed_has_no_interval_and_undefined_values_are_counted_out():
    assert statistics.estimate([0.5]) == "0.500"
    assert statistics.estimate([0.5, math.nan, 0.5]) == "0.500 ± 0.000 (n=2)"
    assert statistics.estimate([math.nan]) == "-"


def test_comparisons_match_their_closed_forms():
    a, b = [1, 2, 3, math.nan], [2, 4, 6, 4]
    paired = analysis.compare(a, b, paired=True)  # the differences are 1, 2 and 3
    margin = stats.t.ppf(0.975, 2) / math.sqrt(3)
    p = 2 * stats.t.sf(2 * math.sqrt(3), 2)
    assert paired == pytest.approx((2, 2 - margin, 2 + margin, 0.8 * 2 / math.sqrt(2.5), p))
    welch = analysis.compare(a, b)  # the squared errors are 1/3 and 2/3
    freedom = 1 / ((1 / 3) ** 2 / 2 + (2 / 3) ** 2 / 3)
    assert (welch.difference, welch.p) == pytest.approx((2, 2 * stats.t.sf(2, freedom)))


@pytest.mark.parametrize(("a", "b"), [([1], [3]), ([1, 1], [3, 3])])
def test_one_seed_or_no_spread_gives_a_difference_and_no_test(a, b):
    for paired in (False, True):
        difference, *rest = analysis.compare(a, b, paired)
        assert difference == 2
        assert np.isnan(rest).all()


def test_holm():
    found = analysis.holm([0.04, math.nan, 0.01, 0.03, 0.9])
    np.testing.assert_allclose(found, [0.09, math.nan, 0.04, 0.09, 0.9])
    assert analysis.holm([0.6, 0.7]).tolist() == [1, 1]
