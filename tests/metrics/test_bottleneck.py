"""The information bottleneck, against closed forms, brute force and published values."""

import itertools
import os

import numpy as np
import pytest
from scipy import optimize, special, stats

from emjax import extend, metrics

RNG = np.random.default_rng(0)


def information(joint):
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return stats.entropy(joint.ravel(), independent.ravel(), base=2)


def flipping(chance):
    return np.array([[1 - chance, chance], [chance, 1 - chance]])


def capacity(chance):
    return 1 - stats.entropy([chance, 1 - chance], base=2)


def test_complexity_accuracy_and_gnid_are_mutual_informations_of_probabilities_or_counts():
    counts, other = RNG.integers(1, 9, (6, 4)), RNG.dirichlet(np.ones(3), 6)
    beliefs, prior = RNG.dirichlet(np.ones(5), 6), RNG.dirichlet(np.ones(6))
    naming = counts / counts.sum(axis=1, keepdims=True)

    def shared(first, second):
        return information(np.einsum("m,mw,mv->wv", prior, first, second))

    assert metrics.complexity(counts, 7 * prior) == pytest.approx(shared(np.eye(6), naming))
    assert metrics.accuracy(counts, 3 * beliefs, prior) == pytest.approx(shared(naming, beliefs))
    most = max(shared(naming, naming), shared(other, other))
    assert metrics.gnid(counts, other, prior) == pytest.approx(1 - shared(naming, other) / most)


def test_gnid_is_0_for_other_words_for_the_same_things_and_1_for_independent_namings():
    rows, columns = np.repeat(np.eye(2), 3, axis=0), np.tile(np.eye(3), (2, 1))
    assert metrics.gnid(columns, columns[:, ::-1]) == pytest.approx(0)
    assert metrics.gnid(rows, columns) == pytest.approx(1)
    assert metrics.gnid(np.ones((6, 1)), np.ones((6, 2))) == 0


def test_gaussian_beliefs_are_a_normal_density_over_the_states():
    points, states = RNG.normal(size=(4, 2)), RNG.normal(size=(7, 2))
    density = np.array([stats.multivariate_normal(x, 0.8**2).pdf(states) for x in points])
    expected = density / density.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(metrics.gaussian_beliefs(points, 0.8, states), expected)


@pytest.mark.parametrize("noise", [0.02, 0.2, 0.45])
def test_the_bound_of_a_noisy_bit_is_that_of_mrs_gerbers_lemma(noise):
    """The best naming flips the bit with some chance, and the two chances of a flip compound."""
    bound = metrics.bottleneck_bound(flipping(noise))
    for flips in (0.01, 0.1, 0.3):
        best = capacity(flips * (1 - noise) + noise * (1 - flips))
        found = np.interp(capacity(flips), bound.complexity, bound.accuracy)
        assert found == pytest.approx(best, rel=2e-3)
        assert metrics.inefficiency(flipping(flips), bound) == pytest.approx(0, abs=1e-4)
    # A speaker that is silent half of the time has half of each measure.
    flips = optimize.brentq(lambda x: capacity(x) - 0.5, 0, 0.5)
    spare = capacity(flips * (1 - noise) + noise * (1 - flips)) - capacity(noise) / 2
    fit = bound.fit([[1, 0, 1], [0, 1, 1]])
    assert fit.inefficiency == pytest.approx(spare, abs=2e-4)
    np.testing.assert_allclose(np.sort(fit.naming, axis=1), [[flips, 1 - flips]] * 2, atol=0.02)


def test_with_certain_beliefs_every_naming_is_on_the_bound():
    prior = RNG.dirichlet(np.ones(5))
    bound = metrics.bottleneck_bound(np.eye(5), prior)
    np.testing.assert_allclose(bound.accuracy, bound.complexity, atol=1e-9)
    assert bound.complexity[[0, -1]] == pytest.approx([0, stats.entropy(prior, base=2)])
    assert metrics.inefficiency(RNG.random((5, 3)), bound) == pytest.approx(0, abs=1e-9)


def test_the_bound_is_attained_and_no_partition_or_naming_that_scipy_finds_beats_it():
    beliefs, prior = RNG.dirichlet(np.full(4, 0.3), 5), RNG.dirichlet(np.full(5, 4))
    bound = metrics.bottleneck_bound(beliefs, prior)

    def measures(naming):
        joint = prior[:, None] * naming
        return information(joint), information(joint.T @ beliefs)

    for words in itertools.product(range(3), repeat=5):
        bits, accuracy = measures(naming := np.eye(3)[list(words)])
        gaps = (bits - bound.complexity) / bound.beta + bound.accuracy - accuracy
        assert gaps.min() > -1e-3
        assert metrics.inefficiency(naming, bound) == pytest.approx(gaps.min(), abs=2e-3)
    for beta in (2.5, 6):

        def cost(logits, beta=beta):
            bits, accuracy = measures(special.softmax(logits.reshape(5, 5), axis=1))
            return bits - beta * accuracy

        least = optimize.minimize(cost, 2 * np.eye(5).ravel(), tol=1e-3).fun
        assert np.min(bound.complexity - beta * bound.accuracy) < least + 1e-3
    attained = [measures(naming.toarray()) for naming in bound.namings]
    np.testing.assert_allclose(attained, np.c_[bound.complexity, bound.accuracy], atol=1e-6)


def test_a_meaning_that_is_never_needed_changes_nothing():
    beliefs, naming = RNG.dirichlet(np.full(4, 0.3), 5), RNG.random((5, 3))
    naming[2], prior, others = 0, [1, 2, 0, 1, 1], [0, 1, 3, 4]
    whole = metrics.bottleneck_bound(beliefs, prior).fit(naming)
    without = metrics.bottleneck_bound(beliefs[others], [1, 2, 1, 1]).fit(naming[others])
    assert (whole.inefficiency, whole.gnid) == pytest.approx((without.inefficiency, without.gnid))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.complexity([1, 2]), "`naming` must be a matrix"),
        (lambda: metrics.complexity([[1, -1]]), "`naming` must have probabilities or counts"),
        (lambda: metrics.complexity([[1, 0], [0, 0]]), "Row 1 of `naming` is all 0"),
        (lambda: metrics.complexity(np.eye(2), [1, 1, 1]), "`prior` has 3 meanings, and `naming`"),
        (lambda: metrics.accuracy(np.eye(2), np.eye(3)), "`beliefs` has 3 meanings"),
        (lambda: metrics.bottleneck_bound(np.ones((3000, 2))), "at most 2,048 meanings"),
        (lambda: metrics.gaussian_beliefs([1, 2], 0), "deviation must be above 0"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.thorough
def test_the_bound_of_the_world_color_surveys_chips_has_the_known_values():
    if not (chart := os.environ.get("EMJAX_MUNSELL_CHART")):
        pytest.skip("EMJAX_MUNSELL_CHART must name the survey's table of chips.")
    beliefs = metrics.gaussian_beliefs(extend.read_features(chart, "L*,a*,b*"), deviation=8)
    bound = metrics.bottleneck_bound(beliefs)
    assert bound.accuracy[-1] == pytest.approx(4.8291, abs=1e-4)
    found = np.interp([1.5, 2, 3], bound.complexity, bound.accuracy)
    np.testing.assert_allclose(found, [1.443, 1.908, 2.784], atol=1e-3)
