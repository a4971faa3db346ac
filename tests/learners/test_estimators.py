"""The mean of each estimator is the gradient of the expected reward, found by enumeration."""

import itertools
from dataclasses import replace
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import emjax
from emjax import Learner, agents, channels, games, learners, terms
from emjax.learners.optimizers import trainable, with_trainable
from examples.dialogue import Dialogue
from tests.support import slow, thorough

KEY = jax.random.key(0)
DATA = emjax.Data.of(list(np.ndindex(3, 3)))
GAME = games.Discrimination(games.Attributes((3, 3)), candidates=3, holdout=3)
VOCAB, LENGTH, ROUNDS, DRAWS = 3, 2, 4, 4000


def setting(reward, ends, samples, kind=channels.Sampled, own=None):
    """The learner, a state in which messages matter, and a batch."""
    channel = kind(ends=ends)
    speaker, listener = own or (agents.GRUSpeaker(VOCAB, LENGTH, 4), agents.GRUListener(4))
    own = terms.standard(channel, entropy_weight=0, baseline="none", speaker_reward=reward)
    learner = Learner(GAME, speaker, listener, channel=channel, terms=own, samples=samples)
    state = jax.jit(learner.init)(KEY, DATA)
    state = state._replace(params=jax.tree.map(lambda x: 2 * x, state.params))
    return learner, state, GAME.deal(KEY, DATA, state.split.train, jnp.arange(ROUNDS))


def exact_gradients(learner, state, batch, reward):
    """The speaker's, of minus the expected reward, and the listener's, of its expected loss."""
    messages = itertools.product(range(VOCAB), repeat=LENGTH)
    messages = [x for x in messages if x[0] or not x[1] or not learner.channel.ends]

    def loss(weights):
        cast = learners.Agents(learner.cast, with_trainable(state.params, weights))

        def of(symbols):
            message = jax.nn.one_hot(jnp.tile(symbols, (ROUNDS, 1)), VOCAB)
            each = (jax.nn.softmax(cast.dictate(batch.shown, message).logits) * message).sum(-1)
            is_over = learner.channel.ends & (symbols[0] == 0)
            chance = each[:, 0] * jnp.where(is_over, 1, each[:, 1])
            scores = cast.listen(message, batch)
            log_likelihood = jax.nn.log_softmax(scores)[jnp.arange(ROUNDS), batch.target]
            won = scores.argmax(-1) == batch.target if reward == "accuracy" else log_likelihood
            fixed = jax.lax.stop_gradient
            return -(chance * fixed(jnp.float32(won)) + fixed(chance) * log_likelihood).mean()

        return jax.vmap(of)(jnp.array(messages)).sum()

    return ravel_pytree(jax.jit(jax.grad(loss))(trainable(state.params)))[0]


def estimate(learner, state, batch, key):
    return ravel_pytree(learner.objective.gradients(key, state, lambda: batch)[0])[0]


def estimates(learner, state, batch):
    each = jax.vmap(partial(estimate, learner, state, batch))
    return np.array(jax.jit(each)(jax.random.split(KEY, DRAWS)))


@pytest.mark.parametrize(
    ("reward", "ends", "samples"),
    [("accuracy", False, 2), ("log_likelihood", True, 4), ("log_likelihood", False, 1)],
)
def test_the_mean_estimate_is_the_exact_gradient(reward, ends, samples):
    learner, state, batch = setting(reward, ends, samples)
    found, exact = estimates(learner, state, batch), exact_gradients(learner, state, batch, reward)
    errors = found.std(axis=0) / np.sqrt(DRAWS)
    np.testing.assert_array_less(np.abs(found.mean(axis=0) - exact), 5 * errors + 1e-6)
    # So a baseline that included a sample's own reward, and shrank the speaker's gradient, fails.
    assert (np.abs(exact) > 20 * errors).mean() > 0.3


def test_leaving_one_out_beats_the_mean_of_as_many_lone_samples():
    learner, state, batch = setting("log_likelihood", False, 4)
    of_listener = ravel_pytree(state.params["listener"])[0].size  # Its part comes first.
    together, alone = (
        estimates(replace(learner, samples=x), state, batch)[:, of_listener:].var(axis=0).sum()
        for x in (4, 1)
    )
    assert together < 0.5 * alone / 4


@pytest.mark.slow
def test_samples_work_in_a_population(tmp_path):
    settings = {"speakers": 2, "samples": 3, "speaker_reward": "log_likelihood", "arch": "gru"}
    (row,) = emjax.train(emjax.OneHot, **settings, width=8, steps=3, seeds=1, workdir=tmp_path).rows
    assert (row["samples"], row["baseline"], row["status"]) == (3, None, "ok")


def test_samples_need_reinforce():
    with pytest.raises(emjax.Error, match="--samples needs --link=rl"):
        emjax.build(emjax.OneHot, link="gumbel", samples=4)


class Plain(nn.Module):
    """A user's listener, which has none of the shortcuts."""

    @nn.compact
    def __call__(self, message, candidates):
        heard = jnp.tanh(nn.Dense(4)(message.reshape(len(message), -1)))
        return jnp.einsum("rw,rcw->rc", heard, nn.Dense(4)(candidates.sum(axis=2)))


@pytest.mark.parametrize(
    ("reward", "ends", "speaker", "listener"),
    [
        ("accuracy", False, agents.GRUSpeaker, agents.GRUListener(4)),
        ("log_likelihood", True, agents.LSTMSpeaker, Plain()),
        slow("accuracy", True, agents.TransformerSpeaker, agents.LinearListener(4)),
    ],
)
def test_the_exact_link_gives_the_exact_gradient(reward, ends, speaker, listener):
    own = speaker(VOCAB, LENGTH, 4), listener
    learner, state, batch = setting(reward, ends, 1, channels.Exact, own)
    found = jax.jit(partial(estimate, learner, state, batch))(KEY)
    exact = exact_gradients(learner, state, batch, reward)
    assert np.abs(exact).max() > 0.01
    np.testing.assert_allclose(found, exact, atol=1e-5)


def test_in_reconstruction_the_samples_average_to_the_exact_gradient():
    game, channel = (
        games.Reconstruction(games.Attributes((3, 3)), (3, 3)),
        channels.Exact(ends=True),
    )
    own = terms.standard(channel, entropy_weight=0, length_cost=0.3)
    listener = agents.Reconstructor(agents.GRUListener(4), (3, 3))
    learner = Learner(game, agents.LinearSpeaker(3, 3, 4), listener, channel=channel, terms=own)
    state = jax.jit(learner.init)(KEY, DATA)
    batch = game.deal(KEY, DATA, state.split.train, jnp.arange(ROUNDS))
    exact = jax.jit(partial(estimate, learner, state, batch))(KEY)
    found = estimates(
        replace(learner, channel=channels.Sampled(ends=True), samples=2), state, batch
    )
    errors = found.std(axis=0) / np.sqrt(DRAWS)
    np.testing.assert_array_less(np.abs(found.mean(axis=0) - exact), 5 * errors + 1e-6)
    assert (np.abs(exact) > 20 * errors).mean() > 0.3


def test_too_many_messages_and_a_dialogue_are_refused_with_the_alternative(tmp_path):
    with pytest.raises(emjax.Error, match=r"gives 1,048,576\. .*--link=rl --samples=8"):
        emjax.train(emjax.ReconstructionGame, link="exact", workdir=tmp_path)
    with pytest.raises(emjax.Error, match="needs a play with one message"):
        emjax.build(Dialogue, link="exact", width=8)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(
    "more", [{"speakers": 2}, thorough({"generations": 2, "supervised_steps": 50})]
)
def test_agents_learn_by_the_exact_gradient(more, tmp_path):
    game = {"values": 4, "vocab_size": 5, "message_length": 2, "lengths": "variable", "noise": 0.01}
    settings = game | {"link": "exact", "width": 16, "steps": 300, "seeds": 1, "workdir": tmp_path}
    rows = emjax.train(emjax.ReconstructionGame, **settings, **more).rows
    assert rows[-1]["train_acc"] > 0.6  # Chance is 0.25.


@pytest.mark.slow
def test_the_games_without_a_paper_draw_several_samples_unless_told_otherwise():
    def learner(**settings):
        return emjax.build(emjax.ReconstructionGame, **settings)[0]

    assert (learner().samples, learner().batch_size, learner(batch_size=8).batch_size) == (
        4,
        128,
        8,
    )
    for other in (learner(link="gumbel"), learner(temperature=2)):
        assert (type(other.channel), other.samples, other.batch_size) == (channels.Gumbel, 1, 256)


def test_the_exact_link_refuses_what_a_play_has_worked_out_from_one_message():
    def play(key, agents, batch):
        turn = agents.speak(batch.shown)
        return agents.mark(batch, [turn], agents.listen(turn.heard, batch), aux=turn.message)

    learner, state, batch = setting("accuracy", False, 1, channels.Exact)
    with pytest.raises(emjax.Error, match=r"`aux`.*--samples=8"):
        jax.eval_shape(partial(estimate, replace(learner, play=play), state, batch), KEY)
