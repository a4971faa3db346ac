"""Means with their intervals, and whether two settings differ."""

import math
import statistics
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # It loads its submodules on first use, which saves a second at the start of a sweep.
from numpy.typing import ArrayLike

SIGNIFICANCE = 0.05
"""A report calls a difference significant if its p-value is below this."""


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval by Student's t. Undefined is NaN."""
    if (n := len(values)) < 2:
        return (values[0] if values else math.nan), math.nan
    spread = scipy.special.stdtrit(n - 1, 0.975) * statistics.stdev(values) / math.sqrt(n)
    return statistics.fmean(values), float(spread)


def estimate(values: Sequence[float], digits: int = 3) -> str:
    """The mean and interval as text, saying so if some values were undefined and left out."""
    defined = [value for value in values if math.isfinite(value)]
    mean, spread = mean_interval(defined)
    if not defined:
        return "-"
    text = f"{mean:.{digits}f}" + ("" if math.isnan(spread) else f" ± {spread:.{digits}f}")
    return text if len(defined) == len(values) else f"{text} (n={len(defined)})"


class Comparison(NamedTuple):
    """What is undefined, as with one seed, is NaN."""

    difference: float  # of the means: the second less the first
    low: float  # of its 95% interval
    high: float
    effect_size: float  # Hedges' g: the difference in pooled deviations, less its bias
    p: float  # two-sided


def compare(first: ArrayLike, second: ArrayLike, paired: bool = False) -> Comparison:
    """Welch's t-test, or with `paired` the t-test of the differences. NaNs are left out."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    if paired and a.shape != b.shape:
        raise ValueError(f"paired samples need one length, not {len(a)} and {len(b)}")
    a, b = (x[~np.isnan(a + b if paired else x)] for x in (a, b))
    difference = float(b.mean() - a.mean()) if len(a) and len(b) else math.nan
    freedom = len(a) + len(b) - 2
    if min(len(a), len(b)) < 2:
        return Comparison(difference, *[math.nan] * 4)
    deviation = math.sqrt((len(a) * a.var() + len(b) * b.var()) / freedom)
    effect = (1 - 3 / (4 * freedom - 1)) * difference / deviation if deviation > 1e-12 else math.nan
    # With no spread at all, a t-test would report certainty from two seeds.
    if (np.std(b - a) if paired else deviation) <= 1e-12:
        return Comparison(difference, math.nan, math.nan, effect, math.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # that one side is constant
        test = (
            scipy.stats.ttest_rel(b, a) if paired else scipy.stats.ttest_ind(b, a, equal_var=False)
        )
    low, high = test.confidence_interval()
    return Comparison(difference, float(low), float(high), effect, float(test.pvalue))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's correction for the number of tests. A NaN stays, and does not count as a test."""
    corrected = np.array(p_values, float)
    order = np.argsort(corrected)[: np.count_nonzero(~np.isnan(corrected))]
    raised = corrected[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.maximum.accumulate(raised).clip(max=1)
    return corrected
