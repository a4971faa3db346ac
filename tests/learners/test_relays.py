"""A speaker and a listener are offered as a pair only if they have talked."""

import jax
import numpy as np
import pytest

import emjax
from emjax import agents
from emjax.api.trained import agents_of
from emjax.authoring.assembly import assemble
from examples.eavesdropper import Eavesdropper

OBJECTS = np.array([[0, 1], [2, 3]])


def loaded(roles, is_overheard=False):
    class Relay(emjax.ReconstructionGame):
        def agents(self):
            middle = agents.GRUSpeaker(self.vocab_size, self.message_length, self.width)
            return {"alice": self.speaker(), "bob": middle, "carol": self.listener()}

        def roles(self):
            return roles

        def play(self):
            def relay(key, cast, batch):
                first = cast.speak(batch.shown, agent="alice")
                second = cast.speak(first.heard, agent="bob")
                heard = first.heard if is_overheard else second.heard
                return cast.mark(batch, [first, second], cast.apply("carol", heard))

            return relay

    point = Relay(width=8, values=4, vocab_size=4, message_length=2)
    return agents_of(
        assemble(point),
        jax.jit(assemble(point).learner.init)(jax.random.key(0), assemble(point).inputs.read()),
    )


@pytest.mark.parametrize("roles", [{}, {"listener": "carol"}], ids=["by order", "by role"])
def test_the_ends_of_a_relay_are_no_pair(roles):
    speaker, listener = pair = loaded(roles)
    with pytest.raises(emjax.Error, match=r"are no pair.*`named`: alice, bob, carol"):
        listener(speaker(OBJECTS))
    with pytest.raises(emjax.Error, match="are no pair"):
        emjax.dictionary(speaker, listener, OBJECTS)
    assert pair.named["carol"](np.eye(4)[speaker(OBJECTS)]).shape == (2, 2, 4)


def test_a_third_agent_that_only_overhears_does_not_part_them():
    speaker, listener = loaded({"listener": "carol"}, is_overheard=True)
    assert listener(speaker(OBJECTS)).shape == (2, 2)


def test_a_listener_that_needs_more_than_the_message_says_so():
    point = Eavesdropper(width=8)
    state = jax.jit(assemble(point).learner.init)(jax.random.key(0), assemble(point).inputs.read())
    _, listener = agents_of(assemble(point), state)
    with pytest.raises(emjax.Error, match=r"these messages alone.*`named`: alice, bob, eve"):
        listener([[0], [1]])
