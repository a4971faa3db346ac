import math

import pytest
from scipy import stats

from emjax.analysis import statistics
from emjax.sweep import tables
from emjax.sweep.outline import Outline
from tests.support import Toy, product


def test_the_interval_is_students():
    values = [0.2, 0.9, 0.4, 0.7, 0.75]
    mean, spread = statistics.mean_interval(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert (mean - spread, mean + spread) == pytest.approx(expected)


def test_one_seed_has_no_interval_and_undefined_values_are_counted_out():
    assert statistics.estimate([0.5]) == "0.500"
    assert statistics.estimate([0.5, math.nan, 0.5]) == "0.500 ± 0.000 (n=2)"
    assert statistics.estimate([math.nan]) == "-"


def test_all_seeds_come_before_the_labelled_selection():
    rows = [{"status": "ok", "position": float(x)} for x in range(12)]
    rows.append({"status": "diverged", "position": math.nan})
    columns = Outline.of(product(Toy, {}, range(1))).columns
    everyone, best = tables.summary(tables.ResultsLayout(columns, [], []), rows).split(
        "The best 10"
    )
    assert "| 13   | 1        | 5.500 ±" in everyone
    assert "selected on the test set" in best
    assert "| 6.500 ±" in best
