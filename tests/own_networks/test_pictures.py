"""Views of any shape, a shared perception, given weights, and distractors in a user's own game."""

from dataclasses import dataclass, replace

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import emjax
from emjax import agents, extend, games
from emjax.api.trained import agents_of
from emjax.authoring.assembly import assemble
from emjax.learners import Population
from emjax.support.shapes import parts_and_features
from tests.support import built_from, states

KEY = jax.random.key(0)
MEANINGS = np.array(list(np.ndindex(5, 5)))
PICTURES = np.float32(np.random.default_rng(0).random((25, 4, 6, 3)))
KERNEL = np.float32(np.random.default_rng(1).normal(size=(2, 2, 3, 5)))
EYES = nn.Conv(5, (2, 2), 2)


class Shaken(extend.Game):
    def speaker_view(self, key, meanings, objects, arrays, training):
        pictures = jnp.asarray(arrays["pictures"])[objects]
        return pictures + 9 * jax.random.normal(key, pictures.shape) if training else pictures


@dataclass(frozen=True, kw_only=True)
class Seeing(extend.Referential):
    rate: float = extend.setting(0.25, "")

    arch, link, width, candidates, batch_size, optimizer = "linear", "gumbel", 8, 4, 8, "sgd"
    attention, learning_rate, eval_rounds = "none", 0.5, 25

    def meanings(self):
        return MEANINGS

    def arrays(self):
        return {"pictures": PICTURES}

    def game(self):
        return Shaken()

    def agents(self):
        return super().agents() | {"eyes": agents.Pretrained(EYES, {"params": {"kernel": KERNEL}})}

    def roles(self):
        return {"perception": "eyes"}

    def transformation(self, agent):
        return optax.sgd(self.rate) if agent == "eyes" else super().transformation(agent)


def convolved(pictures, variables):
    patches = pictures.reshape(-1, 2, 2, 3, 2, 3)
    weights = variables["params"]
    return np.einsum("niajbc,abco->nijo", patches, weights["kernel"]) + weights["bias"]


@pytest.fixture(scope="module")
def seeing():
    learner, data = built_from(Seeing)
    return learner, data, jax.jit(learner.init)(KEY, data)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((9,), (1, 9)), ((2, 3), (2, 3)), ((7, 7, 512), (49, 512)), ((8, 8, 3), (1, 192))],
)
def test_a_grid_of_features_has_parts_and_a_picture_is_one(shape, expected):
    assert parts_and_features(shape) == expected


def test_both_agents_see_through_the_perception_and_only_training_is_augmented(seeing):
    learner, data, state = seeing
    clean = convolved(PICTURES, state.params["eyes"])
    np.testing.assert_array_equal(state.params["eyes"]["params"]["kernel"], KERNEL)
    tested = jax.jit(lambda: learner.test(KEY, state, data, 8))().batch
    np.testing.assert_allclose(tested.shown, clean[tested.objects], atol=1e-5)
    np.testing.assert_allclose(tested.table, clean[tested.table_objects], atol=1e-5)
    trained = jax.jit(learner.interact)(KEY, state, data).batch
    assert np.abs(trained.shown - clean[trained.objects]).mean() > 5
    assert np.abs(trained.table - clean[trained.table_objects]).mean() > 5

    speaker, listener = agents_of(assemble(Seeing()), state)
    language = jax.jit(learner.language)(state, data)
    np.testing.assert_array_equal(speaker(PICTURES), language.messages)
    own = np.argmax(listener.apply(listener.params, language.messages, PICTURES), axis=1)
    np.testing.assert_array_equal(listener(language.messages, PICTURES), own)


def test_the_perception_learns_at_its_own_rate(seeing):
    learner, data, state = seeing
    grads, _ = jax.jit(learner.gradients)(KEY, state, data)
    after, _ = jax.jit(learner.step)(KEY, state, data)
    for name, rate in (("eyes", 0.25), ("listener", 0.5)):
        expected = optax.tree.add_scale(state.params[name]["params"], -rate, grads[name])
        assert optax.tree.norm(grads[name]) > 1e-3
        chex.assert_trees_all_close(after.params[name]["params"], expected, atol=1e-5)


def test_a_population_shares_one_perception(seeing):
    learner, data, _ = seeing
    population = Population(learner, 2, 3)
    state = jax.eval_shape(population.init, KEY, data)
    after, _ = jax.eval_shape(population.step, KEY, state, data)
    assert after.params["eyes"]["params"]["kernel"].shape == (1, *KERNEL.shape)


@pytest.mark.slow
def test_each_generation_starts_from_the_given_weights_and_the_listeners_lesson_keeps_them():
    kernels = [
        [state.params["eyes"]["params"]["kernel"] for state in both]
        for both in states(Seeing(generations=2), steps=1)
    ]
    _, (fresh, taught), (before, after), _ = kernels
    np.testing.assert_array_equal(fresh, KERNEL)
    assert not np.allclose(taught, KERNEL)
    np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"eyes": {"params": {"weight": KERNEL}}}, "given params/weight, which it lacks. It has"),
        ({"eyes": {"params": {"kernel": KERNEL[0]}}}, r"shape \[2, 3, 5\], and needs \[2, 2, 3, 5"),
        ({"eyes": {"kernel": KERNEL}}, "takes a module and its Flax variables"),
        ({"perception": None}, "Nothing calls the agent 'perception'"),
    ],
)
def test_weights_that_do_not_fit_and_a_perception_without_its_role_are_refused(changes, message):
    class Mistaken(Seeing):
        def agents(self):
            own = {n: agents.Pretrained(EYES, x) if x else EYES for n, x in changes.items()}
            return super().agents() | own

        def roles(self):
            return super().roles() if "eyes" in changes else {}

    with pytest.raises(emjax.Error, match=message):
        emjax.build(Mistaken)


@pytest.mark.parametrize("experiment", [emjax.ReferentialGame, emjax.ReconstructionGame])
def test_features_keep_the_shape_of_pictures(experiment):
    learner, data = built_from(experiment, features=np.uint8(255 * PICTURES), width=8, samples=1)
    state = jax.eval_shape(learner.init, KEY, data)
    rounds = jax.eval_shape(learner.interact, KEY, state, data)
    assert rounds.batch.shown.shape[1:] == rounds.batch.table.shape[1:] == (4, 6, 3)
    jax.eval_shape(learner.evaluate, KEY, state, data)


def dealt(distractors, meanings):
    class Own(extend.Referential):
        def meanings(self):
            return meanings

        def rules(self):
            return replace(super().rules(), distractors=distractors)

    learner, data = built_from(Own, candidates=3, width=8)
    split = learner.split(KEY, data)
    keys = jax.random.split(KEY, 20)
    batches = jax.jit(jax.vmap(lambda key: learner.game.batch(key, data, split, 12)))(keys)
    rows = np.take_along_axis(batches.table_objects[:, None], batches.places, axis=-1)
    return jax.device_get(batches), np.array(rows), np.array(split.train.rows[: split.train.size])


def test_hard_distractors_are_the_closest_views_and_never_look_just_like_the_target():
    meanings = np.tile(MEANINGS, (2, 1))
    batches, rows, train = dealt(games.Shared(hard=True), meanings)
    assert np.isin(rows, train).all()
    apart = (meanings[rows] != batches.meanings[:, :, None]).sum(axis=-1)
    assert (np.sort(apart) == [0, 1, 1]).all()
    assert len(np.unique(rows[:, 0])) > 5  # Ties fall otherwise in each batch.


def test_the_distractors_of_a_batch_are_its_other_targets():
    batches, rows, _ = dealt(games.InBatch(), MEANINGS)
    assert (rows == batches.objects[:, None]).all()
    assert not batches.excluded.any()
