"""Channels turn a speaker's logits into symbols. All go through one decoding loop, `speak`.

A symbol is a vector over the vocabulary, one-hot when it is discrete.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

Channel = Callable[[Array, int], Array]
"""(logits [rounds, vocab], position in the message) -> symbols [rounds, vocab]."""


class Utterance(NamedTuple):
    message: Array  # [rounds, length, vocab]
    logits: Array  # [rounds, length, vocab]
    attention: Array  # [rounds, length, parts]


def greedy(logits: Array, position: int) -> Array:
    """The likeliest symbol."""
    return jax.nn.one_hot(jnp.argmax(logits, axis=-1), logits.shape[-1])


def soft(logits: Array, position: int) -> Array:
    """The whole distribution, which lets the listener's gradient reach the speaker."""
    return jax.nn.softmax(logits)


def sampled(key: Array, shape: tuple[int, int, int]) -> Channel:
    """Symbols drawn from the policy, for messages of `shape`, (rounds, length, vocab)."""
    rounds, length, vocab = shape
    noise = jax.random.gumbel(key, (length, rounds, vocab))
    return lambda logits, position: greedy(logits + noise[position], position)


def forced(message: Array) -> Channel:
    """The symbols of `message` [rounds, length, vocab], to score it under a speaker."""
    return lambda logits, position: message[:, position]


def speak(
    speaker: Any, params: Any, objects: Array, channel: Channel, dropout: Array | None = None
) -> Utterance:
    """Decodes a message for each of `objects` [rounds, parts, features].

    `dropout` is a mask that multiplies the encoded objects.
    """
    encoded = speaker.apply(params, objects, method="encode")
    carry = speaker.apply(params, encoded if dropout is None else encoded * dropout, method="start")
    # All rounds start alike, so one row does the first step's work until it meets the objects.
    symbol = jnp.zeros((1, speaker.vocab_size))
    steps = []
    for position in range(speaker.message_length):
        carry, logits, attention = speaker.apply(params, carry, symbol, method="step")
        symbol = channel(logits, position)
        steps.append(Utterance(symbol, logits, attention))
    return jax.tree.map(lambda *xs: jnp.stack(xs, axis=1), *steps)
