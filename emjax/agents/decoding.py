"""Makes a message from a speaker's logits, one symbol after another or all at once."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.agents.recurrence import MOST_UNROLLED, Step, over_places, unrolled
from emjax.channels import Channel, Sender
from emjax.interaction import Turn
from emjax.support.checks import check_shape

NextLogits = Callable[[Any, Array, Any], tuple[Any, Array, Array | None]]
"""Takes a carry, the last symbol and the next place. Gives a carry, logits and any attention."""


def decode(
    next_logits: NextLogits,
    carry: Any,
    shape: tuple[int, int, int],
    channel: Channel,
    send: Sender,
    is_loopable: bool = False,
) -> tuple[Any, tuple[Array, Array, Array | None]]:
    """The last carry, and the symbols, logits and attention of messages of this `shape`.

    The shape is (rounds, length, vocab). `is_loopable` promises a carry that a compiled loop can
    take, once it has a row for every round.
    """
    _, length, vocab = shape

    def step(state: Any, place: Any) -> tuple[Any, Any]:
        carry, last = state
        carry, logits, attention = next_logits(carry, last, place)
        symbol = sent(channel, send, logits, place)
        heard = _ended_by(last[:, :1], symbol) if channel.ends else symbol
        return (carry, heard), (symbol, logits, attention)

    # All rounds start alike, so one row does the first step's work until it meets the objects.
    start = carry, jnp.zeros((1, vocab))
    loop = over_places if is_loopable else _looped_if_possible
    (carry, _), steps = loop(step, start, np.arange(length))
    return carry, jax.tree.map(lambda x: x.swapaxes(0, 1), steps)


def _looped_if_possible(step: Step, start: Any, places: np.ndarray) -> Any:
    """A user's carry may grow, or count in Python. Then every place is compiled apart."""
    if len(places) > MOST_UNROLLED:
        state, first = step(start, places[0])
        if all(isinstance(x, Array) for x in jax.tree.leaves(state)):
            # A mistake that has nothing to do with the loop is raised again below.
            with contextlib.suppress(Exception):
                state, rest = jax.lax.scan(step, state, places[1:])
                return state, jax.tree.map(
                    lambda x, xs: jnp.concatenate([x[None], xs]), first, rest
                )
    return unrolled(step, start, places)


def sent(channel: Channel, send: Sender, logits: Array, place: Any) -> Array:
    """The symbols [rounds, vocab] that `send` makes of the logits at one place."""
    symbol = send(logits, place)
    what = f"The channel {type(channel).__name__} must give symbols from send() and test() as"
    check_shape(symbol, what, rounds=len(logits), vocab=logits.shape[1])
    return jax.lax.stop_gradient(symbol) if channel.reinforced else symbol


def sent_at_once(channel: Channel, send: Sender, logits: Array) -> Array:
    """The symbols for logits [rounds, length, vocab] that do not depend on what is sent."""
    at_a_place = jax.vmap(lambda *x: sent(channel, send, *x), (1, 0), 1)
    return at_a_place(logits, jnp.arange(logits.shape[1]))


def _ended_by(ended: Array, symbols: Array) -> Array:
    """A soft message ends by degrees, so `ended` may be anything from 0 to 1."""
    return ended * jax.nn.one_hot(0, symbols.shape[-1]) + (1 - ended) * symbols


def _ended_before(symbols: Array) -> Array:
    """For symbols [rounds, length, vocab], how far the message ended before each place."""
    goes_on = jnp.pad(1 - symbols[..., :1], ((0, 0), (1, 0), (0, 0)), constant_values=1)
    return 1 - jnp.cumprod(goes_on[:, :-1], axis=1)


def as_message(channel: Channel, symbols: Array) -> Array:
    """Symbols [rounds, length, vocab], with the end symbol in every place after an end."""
    return _ended_by(_ended_before(symbols), symbols) if channel.ends else symbols


def as_turn(channel: Channel, symbols: Array, logits: Array, attention: Array | None) -> Turn:
    """The turn in which these symbols were sent.

    After an end symbol the policy is certain to repeat it, so those places add nothing to any loss
    or gradient.
    """
    (rounds, length, vocab), message = symbols.shape, as_message(channel, symbols)
    if channel.ends:
        certain = 1e9 * (jax.nn.one_hot(0, vocab) - 1)
        logits = jnp.where(_ended_before(symbols) == 1, certain, logits)
    log_prob = channel.log_prob(logits, message)
    if channel.reinforced:
        check_shape(log_prob, f"{type(channel).__name__}.log_prob() must give", rounds=rounds)
    said = jnp.sum(1 - message[..., 0], axis=1) if channel.ends else jnp.full(rounds, float(length))
    return Turn(message, logits, attention, message, said, log_prob)
