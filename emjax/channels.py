"""Channels turn a speaker's logits into symbols. All go through one decoding loop, `speak`.

A symbol is a vector over the vocabulary, one-hot when it is discrete. Where messages vary in
length, symbol 0 ends one, and fills all its later places.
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


def _perturbed(key: Array, shape: tuple[int, int, int], channel: Channel) -> Channel:
    rounds, length, vocab = shape
    noise = jax.random.gumbel(key, (length, rounds, vocab))
    return lambda logits, position: channel(logits + noise[position], position)


def sampled(key: Array, shape: tuple[int, int, int]) -> Channel:
    """Symbols drawn from the policy, for messages of `shape`, (rounds, length, vocab)."""
    return _perturbed(key, shape, greedy)


def gumbel(key: Array, shape: tuple[int, int, int], temperature: Any, straight: bool) -> Channel:
    """Gumbel-softmax (Jang et al., 2017; Maddison et al., 2017).

    With `straight`, the symbol is the sample itself, and only its gradient is the relaxed one's.
    """

    def relax(logits: Array, position: int) -> Array:
        relaxed = soft(logits / temperature, position)
        if not straight:
            return relaxed
        return greedy(logits, position) + (relaxed - jax.lax.stop_gradient(relaxed))

    return _perturbed(key, shape, relax)


def forced(message: Array) -> Channel:
    """The symbols of `message` [rounds, length, vocab], to score it under a speaker."""
    return lambda logits, position: message[:, position]


def speak(
    speaker: Any,
    params: Any,
    objects: Array,
    channel: Channel,
    dropout: Array | None = None,
    ends: bool = False,
) -> Utterance:
    """Decodes a message for each of `objects` [rounds, parts, features].

    `dropout` is a mask that multiplies the encoded objects. With `ends`, the policy after an end
    symbol is certain to repeat it, so those places add nothing to any loss or gradient.
    """
    encoded = speaker.apply(params, objects, method="encode")
    carry = speaker.apply(params, encoded if dropout is None else encoded * dropout, method="start")
    # All rounds start alike, so one row does the first step's work until it meets the objects.
    symbol = jnp.zeros((1, speaker.vocab_size))
    end, steps = jax.nn.one_hot(0, speaker.vocab_size), []
    for position in range(speaker.message_length):
        carry, logits, attention = speaker.apply(params, carry, symbol, method="step")
        ended, symbol = symbol[:, :1], channel(logits, position)
        if ends:  # a soft message has ended by degrees
            symbol = ended * end + (1 - ended) * symbol
            logits = jnp.where(ended == 1, 1e9 * (end - 1), logits)
        steps.append(Utterance(symbol, logits, attention))
    return jax.tree.map(lambda *xs: jnp.stack(xs, axis=1), *steps)


def length(message: Array) -> Array:
    """The symbols before the end, [rounds]. For a soft message, their expected number."""
    return jnp.sum(1 - message[..., 0], axis=1)


def garbled(key: Array, message: Array, noise: Any, ends: bool) -> Array:
    """With probability `noise`, a symbol becomes a uniformly random one. No length changes."""
    where_key, which_key = jax.random.split(key)
    *places, vocab = message.shape
    other = jax.nn.one_hot(jax.random.randint(which_key, places, int(ends), vocab), vocab)
    if ends:
        other = (other * (1 - message[..., :1])).at[..., 0].set(message[..., 0])
    return jnp.where(jax.random.bernoulli(where_key, noise, (*places, 1)), other, message)
