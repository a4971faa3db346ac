"""TopSim with each distance and correlation, and the Mantel test, against SciPy and brute force."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from emjax import metrics
from emjax.metrics import correlation, distances, topography

CORRELATIONS = {"spearman": stats.spearmanr, "pearson": stats.pearsonr}
BETWEEN_MESSAGES = {
    "edit": Levenshtein.distance,
    "edit_over_mean": lambda a, b: Levenshtein.distance(a, b) / ((len(a) + len(b)) / 2 or 1),
    "edit_over_longer": Levenshtein.normalized_distance,
    "hamming": lambda a, b: sum(x != y for x, y in itertools.zip_longest(a, b)),
}
BETWEEN_MEANINGS = {"hamming": "hamming", "euclidean": "euclidean", "vector_cosine": "cosine"}


@pytest.fixture
def small_pieces(monkeypatch):
    """So that a small language has several tiles, and several ranges of values to rank."""
    monkeypatch.setattr(distances, "_TILE", 32)
    monkeypatch.setattr(correlation, "_RANKED_AT_ONCE", 1024)


def language(rows=150, longest=6):
    rng = np.random.default_rng(0)
    meanings = rng.integers(1, 4, size=(rows, 2, 2))
    symbols = np.hstack([meanings[:, 0], rng.integers(3, size=(rows, longest - 2))]).tolist()
    return meanings, [row[: rng.integers(longest + 1)] for row in symbols]


def pairs(function, rows):
    return [function(a, b) for a, b in itertools.combinations(rows, 2)]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("kind", CORRELATIONS)
@pytest.mark.parametrize("said", BETWEEN_MESSAGES)
@pytest.mark.parametrize("meant", BETWEEN_MEANINGS)
def test_every_pair_of_distances_matches_scipy(meant, said, kind):
    for meanings, messages in (language(), language(40, longest=400)):
        x = pdist(meanings.reshape(len(meanings), -1), BETWEEN_MEANINGS[meant]).round(10)
        expected = CORRELATIONS[kind](x, pairs(BETWEEN_MESSAGES[said], messages)).statistic
        for given in (meanings, meanings.tolist()):
            assert metrics.topsim(given, messages, meant, said, kind) == pytest.approx(expected)
        test = metrics.mantel(meanings, messages, meant, said, kind, permutations=1)
        assert test.correlation == pytest.approx(expected)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("kind", CORRELATIONS)
def test_a_users_function_or_matrix_on_either_side(kind):
    meanings, messages = language(70)
    calls = []

    def manhattan(a, b):
        calls.append(a.shape)
        return abs(a - b).sum() + 1e6  # Sums of squares would lose this constant's last digits.

    def lengths(a, b):
        return abs(len(a) - len(b))

    x, y = np.array(pairs(manhattan, meanings)), np.array(pairs(lengths, messages))
    expected = CORRELATIONS[kind](x, y).statistic
    for meant, said in ((manhattan, lengths), (x, squareform(y)), (squareform(x).tolist(), y)):
        assert metrics.topsim(meanings, messages, meant, said, kind) == pytest.approx(expected)
    assert calls == [(2, 2)] * 2 * len(x)
    expected = CORRELATIONS[kind](pdist(meanings.reshape(70, 4), "hamming"), y).statistic
    assert metrics.topsim(meanings, messages, "hamming", lengths, kind) == pytest.approx(expected)


def test_real_vectors_as_messages():
    rng = np.random.default_rng(0)
    meanings, turn = rng.normal(size=(30, 6)), np.linalg.qr(rng.normal(size=(6, 6)))[0]
    for name in ("euclidean", "vector_cosine"):
        found = metrics.topsim(meanings, (3 * meanings @ turn).reshape(30, 2, 3), name, name)
        assert found == pytest.approx(1)


@pytest.mark.parametrize("scale", [1e-20, 0.1, 1 / 3, 1e20])
def test_equal_distances_tie_whatever_the_unit(scale):
    meanings, messages = language()
    for name in ("euclidean", "vector_cosine"):
        expected = metrics.topsim(meanings, messages, name)
        assert metrics.topsim(meanings * scale, messages, name) == pytest.approx(expected)


def test_a_tuple_within_a_meaning_is_one_value():
    meanings = list(itertools.product([(9, 0, 0), (0, 9, 9)], "xyz"))
    assert metrics.topsim(meanings, [(sum(a), b) for a, b in meanings]) == pytest.approx(1)


@pytest.mark.parametrize("kind", CORRELATIONS)
@pytest.mark.parametrize("meant", BETWEEN_MEANINGS)
def test_a_constant_distance_or_too_few_rows_is_undefined(meant, kind):
    varied = [[1, 2], [1, 3], [4, 4]]
    cases = [([[1, 0]] * 3, varied), (varied, [[1]] * 3), *((varied[:n],) * 2 for n in range(3))]
    for meanings, messages in cases:
        assert math.isnan(metrics.topsim(meanings, messages, meant, correlation=kind))
        assert all(map(math.isnan, metrics.mantel(meanings, messages, meant, correlation=kind)))


@pytest.mark.parametrize(
    ("meanings", "distance", "message"),
    [
        (["a", "b", "c"], "euclidean", "equally many numbers"),
        ([[1], [1, 2], [3]], "euclidean", "equally many numbers"),
        ([1, math.nan, 2], "euclidean", "none infinite or NaN"),
        ([[1, 1], [0, 0], [1, 2]], "vector_cosine", "meaning 1, .* all zeros"),
        ([1, 2], "euclidean", "2 meanings but 3 messages"),
        ([1, 2, 3], np.zeros((2, 2)), "shape"),
        ([1, 2, 3], np.tri(3), "symmetric"),
        ([1, 2, 3], lambda a, b: None, "one number for each pair"),
        ([1, 2, 3], None, "meaning_distance is a function"),
    ],
)
def test_what_is_no_distance_is_refused(meanings, distance, message):
    with pytest.raises(ValueError, match=message):
        metrics.topsim(meanings, ["a", "ab", "bcd"], distance)


def test_only_what_holds_every_pair_has_a_limit(monkeypatch):
    monkeypatch.setattr(topography, "MOST_RANKED", 99)
    monkeypatch.setattr(topography, "MOST_HELD", 99)
    meanings, messages = language(100)
    assert metrics.topsim(meanings, messages, "euclidean", correlation="pearson") > 0
    for measure in (metrics.topsim, metrics.mantel):
        with pytest.raises(ValueError, match="at most 99 rows, not 100"):
            measure(meanings, messages, "euclidean")


def test_memory_of_real_distances(monkeypatch):
    monkeypatch.setattr(distances, "_TILE", 256)
    monkeypatch.setattr(correlation, "_RANKED_AT_ONCE", 2**14)

    def peak(rows, kind):
        meanings, messages = language(rows)
        tracemalloc.start()
        metrics.topsim(
            np.sqrt(meanings + np.arange(rows)[:, None, None]),
            messages,
            "euclidean",
            "hamming",
            kind,
        )
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(2000, "pearson") < 1.5 * peak(1000, "pearson")
    assert peak(2000, "spearman") - peak(1000, "spearman") < 12 * (2000**2 - 1000**2) / 2


@pytest.mark.parametrize("kind", CORRELATIONS)
def test_mantel_approaches_the_test_over_every_permutation(kind):
    meanings, messages = language(6)
    x = pdist(meanings.reshape(6, 4))
    scores = np.array(
        [
            CORRELATIONS[kind](x, pairs(Levenshtein.distance, order)).statistic
            for order in itertools.permutations(messages)
        ]
    )
    test = metrics.mantel(meanings, messages, "euclidean", "edit", kind, permutations=9999)
    assert test.p_value == pytest.approx(np.mean(scores >= scores[0] - 1e-9), abs=0.02)
    assert test.z_score == pytest.approx((scores[0] - scores.mean()) / scores.std(), abs=0.05)


def test_mantel_is_seeded_and_its_p_values_are_fair():
    meanings = np.array(list(np.ndindex(4, 4)))
    assert metrics.mantel(meanings, meanings, permutations=99).p_value == 0.01
    rng = np.random.default_rng(0)
    holistic = [rng.integers(4, size=(16, 3)) for _ in range(200)]
    p_values = np.array([metrics.mantel(meanings, x, permutations=39).p_value for x in holistic])
    assert 0.15 < np.mean(p_values <= 0.25) < 0.35
    first, again, other = (metrics.mantel(meanings, holistic[0], seed=s) for s in (1, 1, 2))
    assert first == again != other
