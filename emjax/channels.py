"""Channels turn a speaker's logits into the symbols that the listener receives.

A symbol is a vector over the vocabulary, which is one-hot when it is discrete. Where messages vary
in length, symbol 0 ends a message and fills all its later places.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from emjax.losses import cross_entropy
from emjax.support.checks import is_zero

__all__ = ["Channel", "Continuous", "Exact", "Gumbel", "Sampled", "Softmax", "greedy"]

Sender = Callable[[Array, Any], Array]
"""Takes logits [rounds, vocab] and their place in the message, and gives the symbols to send."""


def greedy(logits: Array) -> Array:
    """The likeliest symbol of logits [..., vocab], as a one-hot vector."""
    return jax.nn.one_hot(jnp.argmax(logits, axis=-1), logits.shape[-1])


@dataclass(frozen=True, kw_only=True)
class Channel:
    """What is sent in training and in testing. A subclass defines `send`.

    The listener's gradient reaches the speaker through `send`. If a subclass defines `log_prob`,
    the speaker learns by REINFORCE instead.

    Attributes:
        ends: whether symbol 0 ends a message.
        noise: the chance that a symbol is heard as a random one, in training.
        continuous: whether `test` sends real vectors, where other channels send one-hot symbols.
        enumerates: whether a training step also plays every other message that could be sent.
        params: in a channel that learns, its present parameters. Every other method may read them.
    """

    ends: bool = False
    noise: Any = 0.0
    continuous: ClassVar[bool] = False
    enumerates: ClassVar[bool] = False
    params: ClassVar[Any] = None

    def init(self, key: Array, vocab_size: int) -> Any:
        """The first parameters of a channel that learns, as a dict of arrays. Others have none."""
        return None

    def send(self, key: Array, logits: Array, step: Array) -> Array:
        """The symbols [rounds, vocab] for logits [rounds, vocab], after `step` training steps."""
        raise NotImplementedError

    def test(self, logits: Array) -> Array:
        """The symbols that are sent in evaluation. By default they are the likeliest."""
        return greedy(logits)

    def log_prob(self, logits: Array, message: Array) -> Array | None:
        """The log-probability [rounds] of a whole message [rounds, length, vocab]."""
        return None

    @property
    def reinforced(self) -> bool:
        """Whether the channel has a `log_prob`."""
        return type(self).log_prob is not Channel.log_prob

    @property
    def draws_symbols(self) -> bool:
        """Whether the likeliest symbol of what it sends in training is a sample from the logits."""
        return self.reinforced or isinstance(self, Gumbel)

    @property
    def sends_distributions(self) -> bool:
        """Whether what it sends in training is the speaker's whole policy."""
        return type(self).send is Softmax.send

    @property
    def sends_samples(self) -> bool:
        """Whether what it sends is sure to be one-hot, and to pass no gradient."""
        return False

    def sender(self, key: Array, shape: tuple[int, int, int], step: Array) -> Sender:
        """`send` for each place of messages whose `shape` is (rounds, length, vocab)."""
        return lambda logits, place: self.send(jax.random.fold_in(key, place), logits, step)

    def garble(self, key: Array, message: Array) -> Array:
        """The message as it is heard in training. Noise never changes its length."""
        if is_zero(self.noise):
            return message
        where_key, which_key = jax.random.split(key)
        *places, vocab = message.shape
        other = jax.nn.one_hot(jax.random.randint(which_key, places, int(self.ends), vocab), vocab)
        if self.ends:
            other = (other * (1 - message[..., :1])).at[..., 0].set(message[..., 0])
        return jnp.where(jax.random.bernoulli(where_key, self.noise, (*places, 1)), other, message)


@dataclass(frozen=True)
class Softmax(Channel):
    """Sends the speaker's whole distribution over the symbols (Perkins, 2021)."""

    def send(self, key: Array, logits: Array, step: Array) -> Array:
        return jax.nn.softmax(logits)


@dataclass(frozen=True)
class Continuous(Channel):
    """Sends real vectors, in testing too: the tanh of the logits."""

    continuous: ClassVar[bool] = True

    def send(self, key: Array, logits: Array, step: Array) -> Array:
        return self.test(logits)

    def test(self, logits: Array) -> Array:
        return jnp.tanh(logits)


class _WithLuck(Channel):
    """A channel whose random numbers do not depend on the logits, so it can draw them first."""

    def _luck(self, key: Array, shape: tuple[int, ...]) -> Array:
        """The random numbers for logits of this shape."""
        raise NotImplementedError

    def _symbols(self, logits: Array, luck: Array, step: Array) -> Array:
        raise NotImplementedError

    def send(self, key: Array, logits: Array, step: Array) -> Array:
        return self._symbols(logits, self._luck(key, logits.shape), step)

    def sender(self, key: Array, shape: tuple[int, int, int], step: Array) -> Sender:
        if type(self).send is not _WithLuck.send:
            return super().sender(key, shape, step)
        # One draw for the whole message is faster than a draw for each place.
        rounds, length, vocab = shape
        luck = self._luck(key, (length, rounds, vocab))
        return lambda logits, place: self._symbols(logits, luck[place], step)


@dataclass(frozen=True)
class Sampled(_WithLuck):
    """Sends symbols drawn from the speaker's policy, which then learns by REINFORCE."""

    def _luck(self, key: Array, shape: tuple[int, ...]) -> Array:
        """One number a symbol, where Gumbel noise would take one for each that it might be."""
        return jax.random.uniform(key, (*shape[:-1], 1))

    def _symbols(self, logits: Array, luck: Array, step: Array) -> Array:
        logits = jax.lax.stop_gradient(logits)
        odds = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
        # However the sums are rounded, a symbol that has no chance is never drawn.
        up_to = jnp.where(odds > 0, jnp.cumsum(odds, axis=-1), 0)
        return greedy(up_to > luck * up_to.max(axis=-1, keepdims=True))

    def log_prob(self, logits: Array, message: Array) -> Array:
        return -cross_entropy(logits, message)

    @property
    def sends_samples(self) -> bool:
        names = "send", "sender", "test", "garble"
        return all(getattr(type(self), name) is getattr(Sampled, name) for name in names)


@dataclass(frozen=True)
class Exact(Sampled):
    """Sends samples too, but the usual terms take their expectation over every message."""

    enumerates: ClassVar[bool] = True


@dataclass(frozen=True)
class Gumbel(_WithLuck):
    """Sends Gumbel-softmax samples (Jang et al., 2017; Maddison et al., 2017).

    Attributes:
        temperature: the temperature at the first step.
        straight_through: whether to send the discrete sample, with the relaxed one's gradient.
        cooling_steps: the steps in which the temperature moves geometrically to the final one.
            With 0 it stays as it starts.
        final_temperature: the temperature after those steps.
    """

    temperature: Any = 1.0
    straight_through: bool = False
    cooling_steps: int = 0
    final_temperature: Any = 0.5

    def temperature_at(self, step: Any) -> Array:
        progress = jnp.minimum(step, self.cooling_steps) / max(self.cooling_steps, 1)
        return self.temperature * (self.final_temperature / self.temperature) ** progress

    def _luck(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.gumbel(key, shape)

    def _symbols(self, logits: Array, luck: Array, step: Array) -> Array:
        perturbed = logits + luck
        relaxed = jax.nn.softmax(perturbed / self.temperature_at(step))
        if not self.straight_through:
            return relaxed
        return greedy(perturbed) + (relaxed - jax.lax.stop_gradient(relaxed))
