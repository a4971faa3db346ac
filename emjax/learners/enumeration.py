"""Every message that a speaker could send, and how likely each is, for the exact gradient."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.agents.decoding import NextLogits
from emjax.support.errors import Error

MOST_MESSAGES = 2**16


def count_messages(length: int, vocab: int, ends: bool) -> int:
    """The number of messages. With `ends`, symbol 0 ends one, which may then be shorter."""
    return sum((vocab - 1) ** n for n in range(length + 1)) if ends else vocab**length


def all_messages(length: int, vocab: int, ends: bool) -> np.ndarray:
    """The symbols of every message [messages, length], in alphabetical order."""
    if (count := count_messages(length, vocab, ends)) > MOST_MESSAGES:
        number = f"{count:,}" if count < 10**15 else f"over 10^{len(str(count)) - 1}"
        raise Error(
            f"--link=exact sums over every message, and --vocab_size={vocab} with "
            f"--message_length={length} gives {number}. The most is {MOST_MESSAGES:,}. Use "
            "--link=rl --samples=8 instead, or fewer messages."
        )
    if not ends:
        return np.indices((vocab,) * length).reshape(length, -1).T
    each = (itertools.product(range(1, vocab), repeat=n) for n in range(length + 1))
    return np.array(sorted(x + (0,) * (length - len(x)) for x in itertools.chain(*each)))


def log_probs(
    next_logits: NextLogits, carry: Any, shape: tuple[int, int, int], ends: bool
) -> Array:
    """The log-probability [messages, rounds] of each of `all_messages`.

    The speaker reads each prefix once, as a node of a tree. What does not depend on the prefix is
    computed once for all of them. `shape` is (rounds, length, vocab).
    """
    rounds, length, vocab = shape

    def of_endings(carry: Any, last: Array, place: int) -> Array:
        carry, logits, _ = next_logits(carry, last, place)
        own = jax.nn.log_softmax(logits).T
        if place + 1 == length:
            return own

        def after(symbol: Array) -> Array:
            return of_endings(carry, jnp.broadcast_to(symbol, (rounds, vocab)), place + 1)

        first = int(ends)  # Nothing follows the end symbol.
        longer = own[first:, None] + jax.vmap(after)(jnp.eye(vocab)[first:])
        return jnp.concatenate([own[:first], longer.reshape(-1, rounds)])

    return of_endings(carry, jnp.zeros((1, vocab)), 0)
