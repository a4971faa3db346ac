"""A user's own speaker and listener."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import emjax
from emjax import OneHot
from tests.catalog.support import GRU, KEY, Normalised, changed, subclass
from tests.support import built, read_language, spoken, states


def normalised(switched=False, **attributes):
    return subclass(speaker=lambda self: Normalised(8, 2, 16, switched), **attributes)


@pytest.mark.parametrize("switched", [False, True])
def test_batch_norm_and_dropout_have_their_modes_and_the_optimiser_leaves_statistics_alone(
    switched,
):
    mine = normalised(switched, transformation=lambda self, agent: optax.adamw(0.1, weight_decay=1))
    learner, data = built(mine(**GRU))

    @jax.jit
    def outcome():
        state = learner.init(KEY, data)
        played, after = learner.interact(KEY, state, data), learner.step(KEY, state, data)[0]
        shown = played.batch.shown
        return state, played, after, spoken(learner, after.params, shown).logits

    state, played, after, tested = jax.device_get(outcome())
    p, shown = state.params["speaker"]["params"], played.batch.shown
    projected = shown @ p["project"]["kernel"] + p["project"]["bias"]
    running = after.params["speaker"]["batch_stats"]["norm"]
    np.testing.assert_allclose(running["mean"], projected.mean(axis=(0, 1)) / 2, atol=1e-6)
    np.testing.assert_allclose(running["var"], (1 + projected.var(axis=(0, 1))) / 2, atol=1e-6)

    # In training, rounds with one object get different logits. In testing they have a closed form.
    assert len(np.unique(played.turns[0].logits.round(5), axis=0)) == len(shown) > 12
    p = after.params["speaker"]["params"]
    x = shown @ p["project"]["kernel"] + p["project"]["bias"] - running["mean"]
    x = (x / np.sqrt(running["var"] + 1e-5) * p["norm"]["scale"] + p["norm"]["bias"]).sum(axis=1)
    expected = sum(x @ p[name]["kernel"] + p[name]["bias"] for name in ("output", "shortcut"))
    np.testing.assert_allclose(tested[:, 0], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "more", [{"generations": 2, "supervised_steps": 20}, {"speakers": 2}], ids=str
)
def test_such_a_speaker_trains_loads_and_reports(tmp_path, more):
    rows = emjax.train(normalised(), **GRU, **more, seeds=1, steps=20, workdir=tmp_path).rows
    meanings, messages, _ = read_language(tmp_path, rows[-1])
    speaker, _ = emjax.load(tmp_path)
    np.testing.assert_array_equal(speaker(meanings), messages)
    assert speaker.apply(speaker.params, meanings).attention is None
    assert speaker.params["batch_stats"]["norm"]["mean"].all()
    assert "going by where the listener looks" in emjax.report(tmp_path).read_text("utf-8")
    assert (tmp_path / "report/generations.png").exists() == ("generations" in more)


def test_a_named_initialiser_is_kept_and_the_others_are_pytorchs():
    class Wrapped(nn.Dense):
        pass

    class Listener(nn.Module):
        @nn.compact
        def __call__(self, message, candidates):
            heard = Wrapped(32, name="wrapped")(nn.RNN(nn.GRUCell(32))(message)[:, -1])
            kernel = self.param("kernel", nn.initializers.ones, (8, 32))
            bias = nn.Dense(1, bias_init=nn.initializers.ones, name="last")(heard)
            return jnp.einsum("rw,rkpf,fw->rk", heard, candidates, kernel) + bias

    learner, data = built(normalised(listener=lambda self: Listener())(**GRU))
    speaker, listener = (
        jax.jit(learner.init)(KEY, data).params[x]["params"] for x in ("speaker", "listener")
    )
    assert not speaker["shortcut"]["kernel"].any()
    assert not speaker["shortcut"]["bias"].any()
    assert (listener["kernel"] == 1).all()
    assert listener["last"]["bias"] == 1
    # Flax starts biases at zero, and a GRU's recurrent weights as an orthogonal matrix.
    assert speaker["output"]["bias"].all()
    assert listener["wrapped"]["bias"].all()
    uniform = stats.uniform(-(32**-0.5), 2 * 32**-0.5)
    (cell,) = (x for name, x in listener.items() if "GRU" in name)
    assert np.abs(cell["hr"]["kernel"]).max() <= 32**-0.5
    assert stats.kstest(cell["hr"]["kernel"].ravel(), uniform.cdf).pvalue > 1e-3


def test_a_frozen_agent_stays_as_it_is_in_every_phase():
    def transformation(self, agent):
        return optax.set_to_zero() if agent == "speaker" else OneHot.transformation(self, agent)

    seen = states(normalised(transformation=transformation)(**GRU, generations=2), steps=2)
    found = [changed(before.params, after.params) for before, after in seen]
    assert found == [{"listener"}, set(), {"listener"}, {"listener"}]


def test_a_listener_of_ones_own_cannot_tell_the_target_by_its_place():
    class First(nn.Module):
        def __call__(self, message, candidates):
            return jnp.broadcast_to(jnp.arange(4.0)[::-1], candidates.shape[:2])

    learner, data = built(subclass(listener=lambda self: First())(**GRU, batch_size=2000))
    state = jax.jit(learner.init)(KEY, data)
    scores = jax.jit(learner.evaluate)(KEY, state, data)
    trained = jax.jit(learner.step)(KEY, state, data)[1]["batch_acc"]
    assert [trained, *scores.values()] == pytest.approx([0.25] * 3, abs=0.05)
