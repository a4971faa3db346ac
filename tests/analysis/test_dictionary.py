"""The dictionary of constructed pairs, whose every number is known."""

import itertools
import math

import numpy as np
import pytest

import emjax
from tests.support import TINY, slow

MEANINGS = np.array(list(np.ndindex(4, 4)))
CODES = np.array([[2, 0, 3, 1], [7, 5, 4, 6]])  # The symbol for each attribute's values.
VALUE_OF = np.argsort(CODES.ravel()) % 4


def compositional(meanings):
    return CODES[[0, 1], meanings]


def in_order(messages):
    return VALUE_OF[messages]


def choosing(understand):
    def listener(messages, candidates):
        return (understand(messages)[:, None] == candidates).sum(axis=2).argmax(axis=1)

    return listener


@pytest.mark.parametrize("listener", [in_order, choosing(in_order)])
def test_every_entry_of_a_compositional_pair_works(listener):
    found = emjax.dictionary(compositional, listener, MEANINGS)
    expected = {(a, CODES[a, v], a, v) for a in range(2) for v in range(4)}
    assert {entry[:4] for entry in found.entries} == expected
    # Four donors have the symbol, and twelve messages lack it.
    assert {entry[4:] for entry in found.entries} == {(4, 1, 48, 1, 1)}
    assert (found.score, found.accuracy) == (1, 1)
    np.testing.assert_array_equal(found.places, 0.75 * np.eye(2))
    assert found.order == pytest.approx(0.75, abs=0.06)  # Swapped values are right if equal.
    assert "| 2     | 7      | attribute 2 = 0 |" in str(found)


def test_a_holistic_pair_is_accurate_and_its_entries_fail():
    meanings = np.array(list(np.ndindex(8, 8)))
    order = np.random.default_rng(0).permutation(64)
    found = emjax.dictionary(
        lambda x: meanings[order[x @ [8, 1]]],
        lambda x: meanings[np.argsort(order)[x @ [8, 1]]],
        meanings,
    )
    assert found.accuracy == 1
    assert found.score < 0.1
    assert found.places.min() > 0.6  # Every place matters for every attribute.


def test_a_place_that_the_listener_ignores_has_pure_entries_with_no_effect():
    found = emjax.dictionary(
        lambda x: compositional(x)[:, [0, 1, 1]], lambda x: in_order(x[:, :2]), MEANINGS
    )
    assert [entry.purity for entry in found.entries] == [1] * 12
    assert [entry.effect for entry in found.entries] == [1] * 8 + [0] * 4
    np.testing.assert_array_equal(found.places, [[0.75, 0], [0, 0.75], [0, 0]])
    assert found.score == pytest.approx(2 / 3)


def test_free_word_order_shows_in_the_dictionary_that_ignores_places():
    def speaker(meanings):
        said = compositional(meanings)
        return np.where(meanings.sum(axis=1, keepdims=True) % 2, said, said[:, ::-1])

    def listener(messages):
        return in_order(np.sort(messages, axis=1))

    anywhere = emjax.dictionary(speaker, listener, MEANINGS, by_place=False)
    assert (len(anywhere.entries), anywhere.score, anywhere.order) == (8, 1, 0)
    assert emjax.dictionary(speaker, listener, MEANINGS).score < 0.7


@pytest.mark.parametrize(("seed", "ends"), list(itertools.product(range(3), [False, True])))
def test_the_tests_agree_with_a_plain_loop(seed, ends):
    rng = np.random.default_rng(seed)
    meanings = MEANINGS[rng.permutation(16)[:13]]
    said, choices = rng.integers(4, size=(13, 3)), rng.integers(13, size=(4, 4, 4))

    def heard(message):
        return [x if all(message[: i + 1]) or not ends else 0 for i, x in enumerate(message)]

    def understood(message):
        return meanings[choices[tuple(heard(message))]].tolist()

    found = emjax.dictionary(
        lambda objects: said[objects[:, 0]],
        lambda messages, candidates: choices[tuple(messages.T)],
        meanings,
        np.arange(13)[:, None],
        ends=ends,
    )
    messages = list(map(heard, said.tolist()))
    assert len(found.entries) > 5
    for place, symbol, attribute, value, uses, purity, trials, moves, effect in found.entries:
        users = [
            m for m, message in zip(meanings, messages, strict=True) if message[place] == symbol
        ]
        assert (uses, purity) == (len(users), np.mean([m[attribute] == value for m in users]))
        assert symbol or not ends
        outcomes = []
        for message in messages:
            before, after = map(
                understood, (message, [*message[:place], symbol, *message[place + 1 :]])
            )
            wanted = [value if a == attribute else x for a, x in enumerate(before)]
            audible = all(message[:place]) or not ends
            if (
                message[place] != symbol
                and wanted != before
                and wanted in meanings.tolist()
                and audible
            ):
                outcomes.append((after[attribute] == value, after == wanted))
        assert trials == uses * len(outcomes)
        assert (moves, effect) == pytest.approx(
            np.mean(outcomes or [[math.nan] * 2], 0), nan_ok=True
        )


def test_a_constant_language_has_no_entries():
    found = emjax.dictionary(np.zeros_like, in_order, MEANINGS)
    assert (found.entries, found.score, math.isnan(found.order)) == ([], 0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((compositional, in_order), "does not know its meanings"),
        ((compositional, None, MEANINGS), "needs a listener"),
        ((compositional, in_order, MEANINGS / 2), "The meanings must be whole numbers"),
        ((compositional, in_order, MEANINGS, MEANINGS[:3]), "There are 16 meanings"),
        ((lambda x: x / 2, in_order, MEANINGS), "The speaker must give whole numbers"),
        ((lambda x: [[1], [1, 2]], in_order, MEANINGS), "Fill up the shorter rows"),
        ((compositional, lambda x: x[:, :1], MEANINGS), "gives 1 attributes, not 2"),
        ((compositional, lambda x, y: x[:, 0] + 20, MEANINGS), "the index of one of the 16"),
    ],
)
def test_what_does_not_fit_is_named(arguments, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.dictionary(*arguments)


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        slow(emjax.OneHot, TINY | {"lengths": "variable", "message_length": 3}),
        slow(emjax.ReconstructionGame, {"attributes": 4, "values": 6, "width": 16}),
    ],
)
def test_the_column_is_the_score_of_the_loaded_agents(tmp_path, experiment, settings):
    results = emjax.train(
        experiment, **settings, learning_rate=0.01, steps=200, seeds=1, workdir=tmp_path
    )
    found = emjax.dictionary(*emjax.load(tmp_path))
    assert found.entries
    assert results.rows[0]["dictionary_score"] == pytest.approx(found.score, abs=0.01)
    page = emjax.report(tmp_path).read_text("utf-8")
    assert all(f'id="setting0_seed0_{name}"' in page for name in ("dictionary", "dictionary_tests"))


@pytest.mark.slow
def test_features_have_a_dictionary_of_their_labels(tmp_path):
    labels = np.tile(MEANINGS, (4, 1))
    features = np.eye(8)[labels + np.array([0, 4])].sum(axis=1)
    features += 0.05 * np.random.default_rng(0).normal(size=features.shape)
    settings = {"features": features, "candidates": 4, "width": 16, "steps": 300, "seeds": 1}
    (row,) = emjax.train(emjax.ReferentialGame, **settings, labels=labels, workdir=tmp_path).rows
    found = emjax.dictionary(*emjax.load(tmp_path), labels, features)
    assert found.accuracy > 0.4  # Chance is 0.25.
    assert row["dictionary_score"] == pytest.approx(found.score, abs=0.01)
