"""The measures that count symbols, against brute force, emlangkit and constructed languages."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from emjax import metrics

GRID = list(np.ndindex(4, 4))
COMPOSITIONAL = [(a, 4 + b) for a, b in GRID]


def language(seed, attributes=3, length=4, ragged=True):
    rng = np.random.default_rng(seed)
    meanings = rng.integers(3, size=(60, attributes))
    symbols = rng.integers(4, size=(60, length))
    symbols[:, -1] = np.where(rng.random(60) < 0.7, meanings[:, 0], 3)
    messages = [
        tuple(row[: rng.integers(length + 1) if ragged else None]) for row in symbols.tolist()
    ]
    return list(map(tuple, meanings.tolist())), messages


@pytest.mark.parametrize("seed", range(5))
def test_mutual_information_matches_its_definition(seed):
    meanings, messages = language(seed)
    meant, said = Counter(meanings), Counter(messages)
    both = Counter(zip(meanings, messages, strict=True))
    expected = sum(n / 60 * math.log2(n * 60 / meant[a] / said[b]) for (a, b), n in both.items())
    assert metrics.mutual_information(meanings, messages) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_context_independence_matches_a_dense_table(seed):
    meanings, messages = language(seed)
    counts = np.zeros((9, 4))
    for meaning, message in zip(meanings, messages, strict=True):
        for (attribute, value), symbol in itertools.product(enumerate(meaning), message):
            counts[3 * attribute + value, symbol] += 1
    scores = counts / counts.sum(1, keepdims=True) * counts / counts.sum(0)
    expected = np.mean([max(x[n == n.max()]) for x, n in zip(scores, counts, strict=True)])
    assert metrics.context_independence(meanings, messages) == pytest.approx(expected)
    assert metrics.context_independence(meanings[::-1], messages[::-1]) == pytest.approx(expected)


@pytest.mark.parametrize(("attributes", "length"), [(3, 3), (4, 4), (2, 4), (4, 2)])
@pytest.mark.parametrize("ragged", [False, True])
def test_conflict_count_matches_a_search_over_all_pairings(attributes, length, ragged):
    meanings, messages = language(0, attributes, length, ragged)

    def conflicts(place, attribute):
        values = {}
        for meaning, message in zip(meanings, messages, strict=True):
            values.setdefault(message[place : place + 1], Counter())[meaning[attribute]] += 1
        return sum(own.total() - max(own.values()) for own in values.values())

    pairs = min(attributes, length)
    expected = min(
        sum(map(conflicts, places, order))
        for places in itertools.combinations(range(length), pairs)
        for order in itertools.permutations(range(attributes), pairs)
    )
    assert metrics.conflict_count(meanings, messages) == expected


def test_constructed_languages_have_their_known_scores():
    entangled = [((a + b) % 4, (a - b) % 4 + 4) for a, b in GRID]
    one_slip = [(3, 4), *COMPOSITIONAL[1:]]
    languages = COMPOSITIONAL, [m[::-1] for m in COMPOSITIONAL], one_slip, entangled, [(1, 1)] * 16
    assert [metrics.conflict_count(GRID, x) for x in languages] == [0, 0, 1, 24, 24]
    assert metrics.context_independence(GRID, COMPOSITIONAL) == pytest.approx(1 / 4)
    assert metrics.context_independence(GRID, entangled) == pytest.approx(1 / 64)
    assert metrics.context_independence(range(5), "abcde") == pytest.approx(1)
    information = [
        metrics.mutual_information(GRID, x) for x in (COMPOSITIONAL, entangled, [()] * 16)
    ]
    assert information == pytest.approx([4, 3, 0])


@pytest.mark.parametrize("seed", range(3))
def test_length_against_frequency_matches_scipy(seed):
    _, messages = language(seed)
    weights = np.random.default_rng(seed).integers(1, 9, 60)
    for given, counts in (
        (None, Counter(messages)),
        (weights, Counter(np.repeat(np.fromiter(messages, object), weights))),
    ):
        expected = stats.spearmanr(list(map(len, counts)), list(counts.values())).statistic
        assert metrics.length_frequency(messages, given) == pytest.approx(expected)


def test_an_efficient_code_abbreviates_and_its_reverse_does_not():
    words, zipf = ["a", "bb", "ccc", "dddd"], 1 / np.arange(1, 5)
    assert metrics.length_frequency(words, zipf) == pytest.approx(-1)
    assert metrics.length_frequency(words[::-1], zipf) == pytest.approx(1)
    assert math.isnan(metrics.length_frequency(words))
    for wrong in (zipf[1:], -zipf):
        with pytest.raises(ValueError, match="frequencies should be 4 numbers"):
            metrics.length_frequency(words, wrong)


def cuts(segmented):
    return [set(itertools.accumulate(map(len, message[:-1]))) for message in segmented]


@pytest.mark.parametrize("threshold", [0.01, 0.3, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_harris_cuts_match_brute_force(seed, threshold):
    _, messages = language(seed, length=8)
    messages += messages[:20]
    runs = Counter(
        m[i:j] for m in messages for i, j in itertools.combinations(range(len(m) + 1), 2)
    )

    def entropy(run):
        shares = [runs[(*run, symbol)] / runs[run] for symbol in range(4)]
        return -sum(p * math.log2(p) for p in shares if p)

    expected = [
        {
            j
            for j in range(len(m))
            for i in range(j - 1)
            if entropy(m[i:j]) - entropy(m[i : j - 1]) > threshold
        }
        for m in messages
    ]
    assert any(expected)
    found = metrics.harris_segmentation(messages, threshold)
    assert cuts(found.segments) == expected
    assert list(map(len, found.random_segments)) == list(map(len, found.segments))
    for segmented in found:
        assert [sum(message, ()) for message in segmented] == messages


def test_harris_finds_the_words_of_a_language_and_its_control_does_not():
    words = [["abc", "de", "fghi"], ["jk", "lmn", "opq"], ["rs", "tuv", "wxyz"]]
    meanings = list(np.ndindex(3, 3, 3))
    sentences = [[own[value] for own, value in zip(words, x, strict=True)] for x in meanings]
    messages = list(map("".join, sentences))
    found = metrics.harris_segmentation(messages)
    assert [list(map("".join, x)) for x in found.segments] == sentences
    assert metrics.topsim(meanings, found.segments) == pytest.approx(1)
    assert metrics.topsim(meanings, found.random_segments) < 0.8
    assert (
        found
        == metrics.harris_segmentation(messages)
        != metrics.harris_segmentation(messages, seed=1)
    )


def test_the_controls_cuts_fall_evenly():
    messages = ["abcx", "abdx"] * 1500
    places = Counter(
        x for each in cuts(metrics.harris_segmentation(messages).random_segments) for x in each
    )
    assert sorted(places) == [1, 2, 3]
    assert stats.chisquare(list(places.values())).pvalue > 0.001


@pytest.mark.parametrize("rows", [0, 3])
def test_silence(rows):
    meanings, messages = GRID[:rows], [[]] * rows
    assert math.isnan(metrics.context_independence(meanings, messages))
    assert math.isnan(metrics.conflict_count(meanings, messages))
    assert math.isnan(metrics.length_frequency(messages))
    assert metrics.harris_segmentation(messages) == ([()] * rows, [()] * rows)


@pytest.mark.oracle
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_emlangkit(seed):
    from emlangkit import Language

    meanings, messages = map(np.array, language(seed, length=7, ragged=False))
    theirs = Language(messages=messages, observations=meanings)
    assert metrics.mutual_information(meanings, messages) == pytest.approx(
        theirs.mutual_information()
    )
    found = metrics.topsim(meanings, messages, message_distance="edit_over_mean")
    assert found == pytest.approx(theirs.topsim()[0])
    inside = [
        {cut for cut in each if cut < 7} for each in theirs.boundaries()
    ]  # It marks ends too.
    assert any(inside)
    assert cuts(metrics.harris_segmentation(messages).segments) == inside
