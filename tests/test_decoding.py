"""Every order of decoding gives the numbers of the plain one: a symbol at a time, written out."""

import dataclasses

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax import extend
from emjax.agents import decoding, recurrence
from emjax.authoring.assembly import assemble
from emjax.learners.speaking import Speaking
from emjax.sweep.compilation import compilations_of
from emjax.sweep.compiler import _cpu_options
from tests.support import TINY, built, loss_and_gradients, slow, thorough

KEY = jax.random.key(0)


def outcome(learner, data):
    """The parameters, and a batch's turn, loss, gradients and running statistics."""
    state = learner.init(KEY, data)
    state = state._replace(terms=jax.tree.map(lambda x: 0.9 * x, state.terms))
    targets = jnp.arange(3 * learner.speaker.vocab_size) % state.split.train.size
    batch = learner.game.deal(KEY, data, state.split.train, targets)
    loss, feedback, grads = loss_and_gradients(learner, state, batch)
    return state.params, feedback.interaction.turns[0], loss, grads, feedback.statistics


def computed(function, *arguments):
    return jax.jit(lambda: function(*arguments), compiler_options=_cpu_options(optimised=False))()


def unroll_up_to(monkeypatch, places):
    for module in (recurrence, decoding):
        monkeypatch.setattr(module, "MOST_UNROLLED", places)


@pytest.mark.parametrize(
    "settings",
    [
        slow({"arch": "transformer", "layers": 2, "heads": 2, "attention": "speaker"}),
        {"arch": "transformer", "link": "gumbel", "attention": "none", "listener_arch": "gru"},
        slow({"arch": "lstm", "layers": 2}),
        {"arch": "gru", "layers": 2, "vocab_size": 2},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_loops_and_whole_messages_equal_one_symbol_at_a_time(settings, monkeypatch):
    point = emjax.OneHot(**TINY | settings, message_length=3, lengths="variable")
    unroll_up_to(monkeypatch, 1)
    found = computed(outcome, *built(point))
    unroll_up_to(monkeypatch, 3)
    monkeypatch.setattr(Speaking, "_takes_whole_messages", False)
    chex.assert_trees_all_close(found, computed(outcome, *built(point)), rtol=1e-4, atol=1e-5)
    assert len(np.unique(found[1].length)) > 1


@pytest.mark.parametrize("arch", ["lstm", "transformer", "gru"])
def test_a_longer_message_makes_a_step_no_longer_to_compile(arch):
    def equations(length):
        learner, data = built(emjax.OneHot(**TINY | {"arch": arch}, message_length=length))
        state = jax.eval_shape(learner.init, KEY, data)
        return str(jax.make_jaxpr(learner.step)(KEY, state, data)).count(" = ")

    assert equations(100) < 1.05 * equations(10)


class Own(extend.Speaker):
    """It drops features and keeps running statistics at every step."""

    carries: str = "arrays"

    def setup(self):
        self.project, self.output = nn.Dense(self.width), nn.Dense(self.vocab_size)
        self.embed, self.drop, self.norm = nn.Dense(self.width), nn.Dropout(0.3), nn.BatchNorm()

    def encode(self, objects):
        return self.project(objects)

    def start(self, encoded):
        return encoded.mean(axis=1), {"arrays": (), "a count": 0, "a list": []}[self.carries]

    def step(self, carry, symbol):
        hidden, more = carry
        hidden = jnp.tanh(self.norm(hidden + self.embed(symbol)))
        if self.carries == "a count":
            hidden, more = hidden * len(str(more)), more + 1
        if self.carries == "a list":
            hidden, more = hidden + sum(more), [*more, hidden]
        return (hidden, more), self.output(self.drop(hidden)), None


@pytest.mark.parametrize(
    ("carries", "loops"), [("arrays", True), ("a count", False), ("a list", False)]
)
@pytest.mark.slow
def test_a_users_speaker_is_looped_only_if_that_changes_nothing(carries, loops, monkeypatch):
    learner, data = built(emjax.OneHot(**TINY, message_length=3, kl_weight=0))
    learner = dataclasses.replace(learner, speaker=Own(8, 3, 8, carries))
    unrolled = computed(outcome, learner, data)

    def scans():
        return str(jax.make_jaxpr(lambda: outcome(learner, data))()).count("scan[")

    of_the_game = scans()
    monkeypatch.setattr(decoding, "MOST_UNROLLED", 1)
    assert (scans() > of_the_game) == loops
    chex.assert_trees_all_close(computed(outcome, learner, data), unrolled, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("arch", [thorough("lstm"), thorough("transformer"), "gru"])
@pytest.mark.slow
def test_a_closed_gate_equals_an_agent_without_attention(arch):
    points = [emjax.OneHot(**TINY | {"arch": arch}, attention=x) for x in ("speaker", "listener")]
    jobs = list(map(assemble, points))
    (compilation, same), data = compilations_of(jobs), jobs[0].inputs.read()
    assert compilation is same

    def numbers(job, changes=None):
        _, turn, loss, grads, _ = outcome(job.phases_with(changes or {})[0].learner, data)
        return turn.logits, loss, grads

    gated = jax.jit(lambda x: numbers(jobs[0], x), compiler_options=_cpu_options(optimised=False))
    for job in jobs:
        found = gated({"attention": compilation.numbers(job)["attention"]})
        chex.assert_trees_all_close(found, computed(numbers, job), rtol=1e-4, atol=1e-5)
