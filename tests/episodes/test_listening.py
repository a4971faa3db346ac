"""The measures of listening, on scripted agents whose values are known."""

import math
from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax.authoring.assembly import assemble
from emjax.games.evaluation import listening
from examples.vault import Heist

KEY = jax.random.key(0)


class Scripted(nn.Module):
    """The scout keeps saying its digit, modulo `symbols`. The thief enters what it has heard."""

    symbols: int = 10
    delay: int = 0  # The steps between hearing and acting.
    listens: bool = True

    def start(self, episodes):
        return jnp.zeros((len(episodes), 10)), jnp.zeros((len(episodes), 10))

    def __call__(self, memory, seen, heard):
        digit, earlier = memory[0] + seen[:, :10], memory[1]
        now = heard[:, 0, 0] * self.listens
        message = jax.nn.one_hot(digit.argmax(axis=1) % self.symbols, 10)
        return (digit, now), earlier if self.delay else now, message[:, None]


class Echoing(Scripted):
    """It says and does what it sees, and hears nothing."""

    def __call__(self, memory, seen, heard):
        sign = jax.nn.one_hot(jnp.int32(seen[:, 0] > 0), 2)
        return memory, sign, jnp.pad(sign, ((0, 0), (0, 2)))[:, None]


def scores(base, actor, **settings):
    class Script(base):
        def agents(self):
            return super().agents() | dict.fromkeys(self.roles().values(), actor)

    learner = assemble(Script(**settings)).learner
    data = emjax.Data.of([[0]])
    found = jax.jit(lambda: learner.evaluate(KEY, learner.init(KEY, data), data))()
    return {name: float(x) for name, x in found.items()}


@pytest.mark.parametrize(
    ("actor", "reward", "bits"),
    [
        (Scripted(), 1, math.log2(10)),
        (Scripted(symbols=2), 0.2, 1),
        (Scripted(listens=False), 0.1, 0),
        (Scripted(delay=1), 1, 0),  # It acts a step later, so only the controls show it.
    ],
)
def test_the_controls_and_influence_in_the_vault(actor, reward, bits):
    found = scores(Heist, actor, vocab_size=10)
    rewards = [found[name] for name in ("reward", "reward_muted", "reward_scrambled")]
    assert rewards == pytest.approx([reward, 0.1, 0.1], abs=0.015)
    assert found["influence"] == pytest.approx(bits, abs=0.06)


def test_agents_that_say_what_they_do_are_consistent_though_nobody_listens():
    found = scores(emjax.Episodes, Echoing(), environment="matrix_game", vocab_size=4)
    assert (found["consistency"], found["influence"]) == pytest.approx((1, 0), abs=0.005)
    assert found["reward"] == found["reward_muted"] == found["reward_scrambled"]


def test_with_no_link_nothing_arrives_and_the_measures_of_messages_are_undefined():
    found = scores(Heist, Scripted(), vocab_size=10, link="none")
    assert found["reward"] == found["reward_muted"] == pytest.approx(0.1, abs=0.015)
    assert np.isnan([found["consistency"], found["influence"]]).all()


def test_a_hook_says_who_hears_whom():
    class Deaf(Heist):
        def hearing(self):
            return lambda state: np.array([[False, True], [False, False]])

    assert scores(Deaf, Scripted(), vocab_size=10)["reward"] == pytest.approx(0.1, abs=0.015)


def test_a_scrambled_message_is_from_another_episode_in_which_its_sender_was_heard():
    hears = np.random.default_rng(0).random((30, 3, 3)) < 0.2
    sent = jnp.broadcast_to(jnp.arange(30.0)[:, None, None, None], (30, 3, 1, 1))
    donors = np.int32(listening.scrambled(sent, SimpleNamespace(hears=hears)))[..., 0, 0]
    for sender in range(3):
        heard = np.flatnonzero(hears[:, :, sender].any(axis=1))
        assert donors[heard, sender].tolist() == np.roll(heard, -1).tolist()
