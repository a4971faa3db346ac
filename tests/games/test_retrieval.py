"""How rounds are dealt on a user's own features, against brute force."""

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import emjax
from emjax.games import distractors as dealing
from emjax.games.splits import Pool
from tests.support import built_from

rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(120, 5)).astype(np.float32)
FEATURES[100:] = FEATURES[:20]
LABELS = np.arange(120) % 5
SAME = cdist(FEATURES, FEATURES) == 0
SMALL = {"features": FEATURES, "labels": LABELS, "candidates": 6, "width": 8, "message_length": 1}


def dealt(rounds, side="train", **settings):
    """A batch, the rows [rounds, candidates] in it, and the rows of its side of the split."""
    learner, data = built_from(emjax.ReferentialGame, **SMALL | settings)

    @jax.jit
    def deal(key):
        split = learner.init(key, data).split
        pool = getattr(split, side)
        return learner.game.deal(key, split.applied_to(data), pool, pool.draw(key, rounds)), pool

    batch, pool = jax.device_get(deal(jax.random.key(0)))
    return batch, batch.table_objects[batch.places], pool.rows[: pool.size]


@pytest.mark.parametrize(("side", "target"), [("train", "object"), ("holdout", "labels")])
@pytest.mark.parametrize("distractors", ["random", "hard", "batch"])
def test_a_round_has_one_right_answer_and_distinct_candidates_from_its_side(
    side, distractors, target
):
    batch, rows, pool = dealt(40, side, distractors=distractors, target=target)
    alike = SAME | ((LABELS[:, None] == LABELS) & (target == "labels"))
    trained_on = FEATURES[pool if side == "train" else np.setdiff1d(np.arange(120), pool)]
    centred, deviation = FEATURES - trained_on.mean(0), np.sqrt(trained_on.var(0).mean())
    np.testing.assert_allclose(batch.candidates[:, :, 0], centred[rows] / deviation, atol=1e-5)
    np.testing.assert_allclose(batch.shown[:, 0], centred[batch.objects] / deviation, atol=1e-5)
    for spoken, own, excluded, at in zip(
        batch.objects, rows, batch.excluded, batch.target, strict=True
    ):
        counted = own[~excluded]
        assert set(counted) <= set(pool)
        assert len(set(counted)) == len(counted)
        assert counted[alike[spoken, counted]].tolist() == [own[at]]
        assert (own[at] == spoken) == (target == "object")
        if distractors == "batch":
            assert set(counted) - {own[at]} == set(own[~alike[spoken, own]])
        else:
            assert len(counted) == 6
        if distractors == "hard":
            distances = cdist(FEATURES[[own[at]]], FEATURES)[0]
            closest = np.sort(distances[pool[~alike[spoken, pool]]])[:5]
            np.testing.assert_allclose(np.sort(distances[np.delete(own, at)]), closest, 1e-5)


def test_hard_distractors_among_many_are_the_closest_of_a_sample(monkeypatch):
    monkeypatch.setattr(dealing, "NEIGHBOURHOOD", 30)
    distances = {}
    for kind in ("random", "hard"):
        batch, rows, _ = dealt(200, distractors=kind)
        distances[kind] = np.linalg.norm(FEATURES[rows] - FEATURES[batch.objects, None], axis=-1)
    assert distances["hard"].mean() < 0.75 * distances["random"].mean()


def test_each_other_object_with_the_labels_is_sought_equally_often():
    batch, rows, pool = dealt(30_000, target="labels")
    first = pool[0]
    others = sorted(set(pool[LABELS[pool] == LABELS[first]]) - {first})
    found, counts = np.unique(
        rows[np.arange(len(rows)), batch.target][batch.objects == first], return_counts=True
    )
    assert found.tolist() == others
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("size", [5, 24, 37, 100])
def test_the_shared_set_is_distinct_and_reaches_every_object(size):
    pool = Pool(jax.numpy.arange(100), size)
    keys = jax.random.split(jax.random.key(0), 200)
    rows, real = jax.device_get(
        jax.jit(jax.vmap(lambda key: dealing._distinct(key, pool, 24)))(keys)
    )
    assert {len(set(own[kept])) for own, kept in zip(rows, real, strict=True)} == {min(size, 24)}
    assert set(rows[real]) == set(range(size))


def test_the_listener_has_features_of_its_own():
    own = rng.normal(3, 2, size=(120, 2, 3))
    batch, rows, pool = dealt(9, listener_features=own, distractors="hard")
    centred = own - own[pool].mean((0, 1))
    np.testing.assert_allclose(batch.candidates, centred[rows] / centred[pool].std(), atol=1e-5)
    assert batch.shown.shape == (9, 1, 5)


def test_a_large_batch_encodes_each_candidate_once():
    features = rng.normal(size=(3000, 5))
    settings = SMALL | {"features": features, "labels": "", "distractors": "batch"}
    learner, data = built_from(emjax.ReferentialGame, **settings, batch_size=1024)
    key = jax.random.key(0)
    state = jax.eval_shape(learner.init, key, data)
    played = jax.eval_shape(learner.interact, key, state, data)
    assert (played.guess.shape, played.batch.table.shape) == ((1024, 1024), (1024, 1, 5))
