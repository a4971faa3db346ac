import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from emjax import Data
from emjax.games import Attributes, Discrimination
from emjax.games.distractors import draw_candidates
from emjax.games.evaluation.discrimination import chance_of_success
from emjax.games.evaluation.surveys import Survey, in_turn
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
    assert chance_of_success(scores, candidates, 7).mean() == pytest.approx(np.mean(wins), abs=1e-6)
    again = np.arange(16) % 7  # A set that is repeated to fill its capacity.
    repeated = chance_of_success(scores[again][:, again], candidates, jnp.int32(7))
    np.testing.assert_allclose(repeated, chance_of_success(scores, candidates, 7)[again], atol=1e-6)


def test_a_constant_listener_scores_chance():
    assert chance_of_success(jnp.zeros((48, 48)), 16, 48).mean() == pytest.approx(1 / 16)


def test_inputs_are_one_hot_with_a_dimension_for_each_value_of_each_attribute():
    inputs = Attributes((3, 2)).speaker_view(KEY, jnp.array([[2, 0]]))
    np.testing.assert_array_equal(inputs, [[[0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]])


@pytest.mark.parametrize("rounds", [200, 3], ids=["table of the split", "table of the batch"])
def test_training_rounds_show_no_held_out_object(rounds):
    game = Discrimination(Attributes((4, 4, 4)), holdout=16, candidates=5)
    data = Data.of(list(np.ndindex(4, 4, 4)))
    train, holdout = game.split(KEY, data)
    assert holdout.size == 16
    assert sorted([*train.rows.tolist(), *holdout.rows.tolist()]) == list(range(64))

    batch = game.deal(KEY, data, train, train.draw(KEY, rounds))
    seen = ((batch.candidates.argmax(-1) % 4) @ jnp.array([16, 4, 1])).tolist()
    assert all(len(set(row)) == 5 and set(row) <= set(train.rows.tolist()) for row in seen)
    np.testing.assert_array_equal(batch.shown, batch.candidates[np.arange(rounds), batch.target])
    np.testing.assert_array_equal(batch.meanings, data.meanings[batch.objects])
    assert rounds < 100 or stats.chisquare(np.bincount(batch.target)).pvalue > 1e-3


@pytest.mark.parametrize("holdout", [11, lambda key: jax.random.permutation(key, 44)[:3]])
def test_equal_meanings_fall_on_one_side(holdout):
    grid = np.array(list(np.ndindex(4, 4)))
    data = Data.of(np.concatenate([grid, grid[::-1], grid[:12]]))
    game = Discrimination(Attributes((4, 4)), holdout=holdout, candidates=2)
    splits = jax.jit(jax.vmap(game.split, (0, None)))(jax.random.split(KEY, 200), data)
    ever_held = set()
    for index in range(200):
        train, held = (np.asarray(x.rows[index, : x.size[index]]) for x in splits)
        assert sorted([*train, *held]) == list(range(44))
        assert callable(holdout) or 11 <= len(held) <= 13
        held_meanings = set(map(tuple, data.meanings[held]))
        assert not held_meanings & set(map(tuple, data.meanings[train]))
        ever_held |= held_meanings
    assert len(ever_held) == 16


def test_one_set_follows_another_without_the_rows_that_fill_them_up():
    first, second = (
        Pool(jnp.array([7, 8, -1, -1]), jnp.int32(2)),
        Pool(jnp.array([3, -1]), jnp.int32(1)),
    )
    rows, size, *_ = first.followed_by(second)
    assert rows[:size].tolist() == [7, 8, 3]
    assert np.flatnonzero(first.mask(10)).tolist() == [7, 8]


@pytest.mark.parametrize("objects", [7, 12, 33, 48])
def test_a_survey_in_which_every_round_is_right_has_a_mean_of_exactly_1(objects):
    _, weights = in_turn(Pool.of(jnp.arange(objects), jnp.ones(objects, bool)), 1000)
    assert jax.jit(Survey({}, weights).mean)(np.ones(1000, np.float32)) == 1
