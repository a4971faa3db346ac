import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from emjax.games.attributes import AttributeGame
from emjax.games.referential import chance_of_success, draw_candidates
from emjax.games.splits import Pool

KEY = jax.random.key(0)


@pytest.mark.parametrize(("objects", "candidates", "outcomes"), [(6, 3, 60), (4, 4, 4), (5, 2, 20)])
def test_every_target_and_set_of_distractors_is_equally_likely(objects, candidates, outcomes):
    targets = Pool.whole(jnp.arange(objects)).draw(jax.random.key(1), 12_000)
    rows = np.asarray(draw_candidates(KEY, objects, targets, candidates)).tolist()
    assert all(len(set(row)) == candidates and set(row) <= set(range(objects)) for row in rows)
    counts = collections.Counter((row[0], frozenset(row[1:])) for row in rows)
    assert len(counts) == outcomes
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize("candidates", [2, 4, 7])
def test_expected_accuracy_matches_enumeration_with_ties(candidates):
    scores = np.random.default_rng(candidates).integers(4, size=(7, 7)).astype(np.float32)
    wins = []
    for target, row in enumerate(scores):
        for distractors in itertools.combinations(np.delete(row, target), candidates - 1):
            ties = 1 + distractors.count(row[target])
            wins.append((row[target] >= max(distractors)) / ties)
    assert chance_of_success(scores, candidates).mean() == pytest.approx(np.mean(wins), abs=1e-6)


def test_a_constant_listener_scores_chance():
    assert chance_of_success(jnp.zeros((48, 48)), 16).mean() == pytest.approx(1 / 16)


def test_inputs_are_one_hot_with_a_dimension_for_each_value_of_each_attribute():
    inputs = AttributeGame((3, 2), holdout=2, candidates=2).inputs(jnp.array([[2, 0]]))
    np.testing.assert_array_equal(inputs, [[[0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]])


@pytest.mark.parametrize("rounds", [200, 3], ids=["table of the split", "table of the batch"])
def test_training_rounds_show_no_held_out_object(rounds):
    game = AttributeGame((4, 4, 4), holdout=16, candidates=5)
    meanings = jnp.asarray(list(np.ndindex(4, 4, 4)))
    split = game.split(KEY, meanings)
    assert len(split.holdout) == 16
    assert sorted([*split.train.rows.tolist(), *split.holdout.tolist()]) == list(range(64))

    dealt = game.sample(KEY, meanings, split.train.rows, split.train.draw(KEY, rounds))
    numbers = (dealt.table.argmax(-1) % 4) @ jnp.array([16, 4, 1])
    seen = numbers[dealt.candidates].tolist()
    assert all(len(set(row)) == 5 and set(row) <= set(split.train.rows.tolist()) for row in seen)
    np.testing.assert_array_equal(dealt.shown, dealt.table[dealt.candidates[:, 0]])
