"""The settings that follow the papers' authors: embeddings, input feeding and sampled answers."""

from dataclasses import replace
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util

import emjax
from emjax import ILMSymbolic, OneHot
from emjax.learners.play import Agents
from tests.support import TINY, built, built_from

KEY = jax.random.key(0)


def first_parameters(point):
    learner, data = built(point)
    return jax.jit(learner.init)(KEY, data).params


def test_a_speakers_embeddings_are_standard_normal_and_are_summed():
    point = ILMSymbolic(speaker_input="embeddings")
    variables, meanings = first_parameters(point)["speaker"], np.array([[0, 0], [5, 32]])
    table = variables["params"]["encoder"]["embed"]["embedding"]
    assert (table.shape, table.std()) == ((66, 50), pytest.approx(1, abs=0.05))
    shown = point.game().speaker_view(KEY, meanings)
    encoded = point.speaker().apply(variables, shown, method="encode").whole()
    expected = table[meanings[:, 0]] + table[33 + meanings[:, 1]]
    np.testing.assert_allclose(encoded[:, 0], expected, atol=1e-6)


def test_the_embedding_scale_multiplies_both_agents_embeddings_and_nothing_else():
    usual, small = (
        traverse_util.flatten_dict(first_parameters(OneHot(**TINY, embedding_scale=x)), sep="/")
        for x in (1, 0.25)
    )
    scaled = [f"{agent}/params/embed/embedding" for agent in ("speaker", "listener")]
    chex.assert_trees_all_equal(small, usual | {name: usual[name] / 4 for name in scaled})


@pytest.mark.parametrize("length", [3, 8])
def test_input_feeding_gives_the_same_logits_step_by_step_and_in_one_pass(length):
    choices = {"lstm_input": "fed", "first_cell": "tanh", "layers": 2, "message_length": length}
    point = OneHot(**TINY, **choices)
    (learner, data), params = built(point), first_parameters(point)

    @jax.jit
    def logits(params):
        agents = Agents(learner.cast, params)
        turn = agents.speak(learner.game.evaluation.usual_view(data, jnp.arange(16)))
        return turn.logits, agents.dictate(turn.shown, turn.message).logits

    stepped, at_once = logits(params)
    np.testing.assert_allclose(stepped, at_once, atol=1e-5)
    params["speaker"]["params"]["lstm"]["fed"]["kernel"] *= 0
    changes = np.abs(logits(params)[0] - stepped).max(axis=(0, 2))
    assert changes[0] == 0 < 1e-3 < changes[1]  # Before the first symbol there is nothing to feed.


def test_a_listener_that_samples_attributes_follows_the_gradient_of_its_expected_reward():
    learning = {"link": "rl", "listener_loss": "reinforce", "listener_entropy_weight": 0.3}
    point = ILMSymbolic(values=4, attributes=3, holdout_size=4, **learning)
    game, term, rounds = built(point)[0].game, point.terms()["listener_loss"], 200_000
    meaning, logits = np.array([2, 0, 3]), np.random.default_rng(0).normal(size=(1, 3, 4))

    def exact(logits):
        p = jax.nn.softmax(logits[0])
        return -p[np.arange(3), meaning].sum() + 0.3 * jnp.sum(p * jnp.log(p))

    def marked(logits, key):
        batch = emjax.Batch(None, jnp.tile(meaning, (rounds, 1)), None)
        marks = game.mark(key, batch, guess := jnp.tile(logits, (rounds, 1, 1)))
        return emjax.Interaction(batch, (), guess, marks.right, marks.loss, choice=marks.choice)

    expected = jax.grad(exact)(logits)
    assert np.linalg.norm(expected) > 0.1
    sampled = jax.jit(jax.grad(lambda x: term(marked(x, KEY), 1.2)))(logits)
    np.testing.assert_allclose(sampled, expected, atol=0.005)
    # In testing it gives its best answer.
    assert (marked(logits, None).right == (logits.argmax(axis=-1) == meaning)).all()


@pytest.mark.slow
def test_evaluating_as_in_training_keeps_the_dropout_and_plays_held_out_meanings():
    small = {"values": 6, "holdout_size": 9, "width": 16, "message_length": 2, "batch_size": 256}
    point = ILMSymbolic(**small, speaker_input="embeddings", also_evaluate="training")
    score = point.scores()["holdout_acc_training"]
    learner, data = built_from(ILMSymbolic, **small, speaker_input="embeddings", dropout=0)

    def step(state, key):
        return learner.step(key, state, data)

    state, _ = jax.lax.scan(step, jax.jit(learner.init)(KEY, data), jax.random.split(KEY, 1500))
    plain = jax.jit(learner.evaluate)(KEY, state, data)

    def scored(state, dropout):
        return float(jax.jit(partial(score, replace(learner, dropout=dropout)))(KEY, state, data))

    assert abs(plain["train_acc"] - plain["holdout_acc"]) > 0.05
    assert scored(state, 0) == pytest.approx(float(plain["holdout_acc"]), abs=0.02)
    # The held-out accuracy may be at chance, so dropout is tried on meanings that were learnt.
    learnt = state._replace(split=state.split._replace(holdout=state.split.train))
    assert scored(learnt, 0.9) < scored(learnt, 0) - 0.3
