"""Plays a batch's rounds again with every message that there is, for the exact gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.agents.decoding import as_turn
from emjax.agents.shortcuts import offers
from emjax.distinct import known_below
from emjax.games.rules import Rules
from emjax.interaction import Batch, EveryMessage, Interaction
from emjax.learners.enumeration import all_messages
from emjax.learners.play import Agents
from emjax.support.errors import Error
from emjax.support.frozen import with_fields
from emjax.support.precision import by_default

Listen = Callable[[Array, Batch], Array]
"""Takes a message for each round of a batch, and gives the listener's guess."""


def every_message(agents: Agents, rounds: Interaction) -> EveryMessage:
    """The `rounds` that the `agents` have just played, with each message that there is."""
    if not agents.has_played_plainly(rounds):
        raise Error(
            "--link=exact needs a play with one message about batch.shown, on which the game "
            "marks the listener's guess. Use --link=rl --samples=8 instead."
        )
    if rounds.aux is not None:  # A reward that read it would not vary with the message.
        raise Error(
            "--link=exact cannot tell what a play's `aux` would be with another message. Use "
            "--link=rl --samples=8, or compute that in the reward."
        )
    game, batch, speaker = agents.cast.game.one_round, rounds.batch, agents.module("speaker")
    speaker_key, noise_key, listener_key = agents.keys(None, 3, None)
    # On a copy, so that the running statistics stay those of the sampled rounds.
    agents = with_fields(agents, variables=dict(agents.variables))
    symbols = all_messages(speaker.message_length, speaker.vocab_size, agents.channel.ends)
    message = jax.nn.one_hot(known_below(speaker.vocab_size, symbols), speaker.vocab_size)
    turns = as_turn(agents.channel, message, message, None)
    turns = agents.delivered(noise_key, turns.replace(logits=None, sender="speaker"))
    listen = partial(agents.listen, key=listener_key)
    with by_default(agents.cast.precision):
        log_probs = agents.speaking("speaker", batch.shown, speaker_key).log_probs(batch.shown)
        guesses = guesses_on_each(game, listen, agents.module("listener"), turns.heard, batch)
        return EveryMessage(jnp.exp(log_probs), turns, guesses, *mark_each(game, batch, guesses))


def guesses_on_each(
    game: Rules, listen: Listen, listener: Any, messages: Array, batch: Batch
) -> Array:
    """The guess [messages, rounds, ...] on each message, with one round if all are alike."""
    shortcut = getattr(game, "guesses_on_each", None)
    if shortcut and (guesses := shortcut(listen, listener, messages, batch)) is not None:
        return guesses
    if not game.listener_call(listener, batch)[1]:
        return listen(messages, batch)[:, None]
    shape = len(batch.objects), *messages.shape[1:]
    return jax.vmap(lambda x: listen(jnp.broadcast_to(x, shape), batch))(messages)


def mark_each(game: Any, batch: Batch, guesses: Array) -> tuple[Array, Array]:
    """What the game's `mark` gives for each of those: `right` and `loss`, by message."""
    if offers(game, "mark_each", in_place_of=["mark"]) and (
        found := game.mark_each(batch, guesses)
    ):
        return found

    def marks(guess: Array) -> tuple[Array, Array]:
        guess = jnp.broadcast_to(guess, (len(batch.objects), *guess.shape[1:]))
        right, loss, *_ = game.mark(None, batch, guess)
        return jnp.float32(right), jnp.float32(loss)

    return jax.vmap(marks)(guesses)
