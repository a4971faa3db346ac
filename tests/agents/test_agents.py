import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from emjax import OneHot
from emjax.agents import TransformerListener
from emjax.learners import Agents
from tests.support import TINY, built

KEY = jax.random.key(0)


def make(**settings):
    """Agents in testing mode, their state, and the view of every object."""
    learner, data = built(OneHot(**TINY | settings))
    state = jax.jit(learner.init)(KEY, data)
    return (
        Agents(learner.cast, state.params),
        state,
        learner.game.views.speaker_view(KEY, data.meanings),
    )


@pytest.mark.parametrize("arch", ["lstm", "transformer", "gru"])
def test_attention_adds_no_parameters(arch):
    def shapes(attention):
        learner, data = built(OneHot(arch=arch, attention=attention))
        return jax.eval_shape(learner.init, KEY, data).params

    chex.assert_trees_all_equal_shapes(shapes("none"), shapes("both"))


@pytest.mark.parametrize(("arch", "layers"), [("lstm", 1), ("transformer", 2)])
def test_logits_depend_on_earlier_symbols_alone(arch, layers):
    agents, _, objects = make(arch=arch, message_length=3, layers=layers)

    @jax.jit
    def speak(symbols):
        message = jnp.broadcast_to(jax.nn.one_hot(jnp.array(symbols), 8), (16, 3, 8))
        return agents.dictate(objects, message)

    a, b = speak([1, 2, 3]), speak([1, 5, 4])
    np.testing.assert_array_equal(a.logits[:, :2], b.logits[:, :2])
    assert np.abs(a.logits[:, 2] - b.logits[:, 2]).max() > 1e-3
    chex.assert_shape(a.attention, (16, 3, 2))
    np.testing.assert_allclose(a.attention.sum(-1), 1, 1e-5)


@pytest.mark.parametrize("table", [8, 64], ids=["one product", "gathered"])
def test_scoring_a_table_once_equals_scoring_each_round_alone(table):
    rng = np.random.default_rng(0)
    listener, objects = TransformerListener(8), rng.normal(size=(table, 2, 5))
    message = jax.nn.one_hot(rng.integers(4, size=(4, 2)), 4)
    candidates = rng.integers(table, size=(4, 3))
    params = jax.jit(listener.init)(KEY, message, objects[candidates])

    def shared(params):
        return jnp.sin(
            listener.apply(params, message, objects, candidates, method="score_table")
        ).sum()

    def plain(params):
        return jnp.sin(listener.apply(params, message, objects[candidates])).sum()

    found, expected = (jax.jit(jax.value_and_grad(f))(params) for f in (shared, plain))
    chex.assert_trees_all_close(found, expected, atol=1e-5)


@pytest.mark.parametrize("scaled", [True, False])
def test_the_attention_that_a_listener_reports_is_the_one_that_it_scores_with(scaled):
    rng = np.random.default_rng(0)
    listener, objects = TransformerListener(8, scaled=scaled), rng.normal(size=(4, 3, 5))
    message = jax.nn.one_hot(rng.integers(4, size=(4, 2)), 4)

    @jax.jit
    def scores():
        bound = listener.bind(listener.init(KEY, message, objects[:, None]))
        attended = bound.attention(message, objects) @ bound.encoder(objects).whole()
        return (bound.read(message) * attended).sum(-1).mean(-1), bound(message, objects[:, None])[
            :, 0
        ]

    np.testing.assert_allclose(*scores(), atol=1e-5)


def test_initial_values_have_pytorchs_distributions():
    _, state, _ = make(arch="transformer", width=64)
    speaker = state.params["speaker"]["params"]
    layer = speaker["feed_forward"]["contract"]
    uniform = stats.uniform(-(128**-0.5), 2 * 128**-0.5)
    assert stats.kstest(layer["kernel"].ravel(), uniform.cdf).pvalue > 1e-3
    assert stats.kstest(layer["bias"], uniform.cdf).pvalue > 1e-3
    assert stats.kstest(speaker["embed"]["embedding"].ravel(), "norm").pvalue > 1e-3
    assert (speaker["feed_forward"]["norm"]["scale"] == 1).all()
    assert not speaker["feed_forward"]["norm"]["bias"].any()
    chex.assert_trees_all_equal(state.terms["speaker_loss"]["kl"], state.params["speaker"])


def test_without_positions_a_transformer_listener_ignores_order():
    def change(positions):
        agents, _, objects = make(arch="transformer", positions=positions)
        messages = jax.nn.one_hot(jnp.array([[1, 2], [2, 1]]), 8)
        scores = jax.jit(
            lambda: agents.apply("listener", messages, objects, method="score_table")
        )()
        return abs(scores[0, 0] - scores[1, 0])

    assert change("none") < 1e-6 < 1e-4 < change("sinusoidal")
