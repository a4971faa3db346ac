"""The networks of a game of episodes: agents that act and speak, and a critic of them all."""

import inspect
import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from emjax.agents.layers import Dense, LayerNorm

_MEAN_OF_RELU = 0.4  # of a standard normal number


class Actor(nn.Module):
    """An agent with a memory. Any module with these two methods can take its place.

    It has a GRU with no reset gate, and beside that the sum of all that it has taken in. The sum
    forgets nothing, so a gradient reaches an early message however much later that is acted on.
    """

    actions: int
    vocab_size: int
    message_length: int
    width: int

    def start(self, episodes: Array) -> Any:
        """The actor's memory before the first step of each of `episodes`."""
        return (jnp.zeros((len(episodes), self.width)),) * 2

    @nn.compact
    def __call__(self, memory: Any, seen: Array, heard: Array) -> tuple[Any, Array, Array]:
        """The next memory, and logits of an action [n, actions] and message [n, length, vocab].

        Args:
            memory: a pytree of arrays [n, ...].
            seen: [n, features], its observation, then its role, its last action and the step.
            heard: [n, senders, length, vocab], with zeros for those that it does not hear.
        """
        inputs = jnp.concatenate([seen, heard.reshape(len(heard), -1)], axis=1)
        inputs = nn.relu(nn.LayerNorm()(Dense(self.width, name="senses")(inputs)))
        hidden, total = memory
        both = jnp.concatenate([inputs, hidden], axis=1)
        update, candidate = jnp.split(Dense(2 * self.width, name="cell")(both), 2, axis=1)
        hidden, total = hidden + nn.sigmoid(update) * (jnp.tanh(candidate) - hidden), total + inputs
        known = jnp.concatenate([inputs, hidden, nn.LayerNorm()(total)], axis=1)
        outputs = self.actions + self.message_length * self.vocab_size
        actions, message = jnp.split(Dense(outputs, name="output")(known), [self.actions], axis=1)
        # Its first messages already depend on what it knows, which gives a hearer a start.
        return (hidden, total), actions, 4 * message.reshape(len(seen), -1, self.vocab_size)


class MemorylessActor(nn.Module):
    """Acts on its observation and on what it hears in this step, and says what it observes.

    It is not told its role or the time, which only blur the symbols of agents that are alike.

    Attributes:
        features: the numbers at the start of `seen` that are its observation.
    """

    actions: int
    vocab_size: int
    message_length: int
    width: int
    features: int

    @nn.compact
    def __call__(self, memory: None, seen: Array, heard: Array) -> tuple[None, Array, Array]:
        sight = LayerNorm(name="norm")(Dense(self.width, name="sight")(seen[:, : self.features]))
        hearing = 4 * Dense(self.width, name="hearing")(heard.reshape(len(heard), -1))
        # What a symbol calls for depends on where the hearer is, which a product soon learns.
        both = jnp.hstack([nn.relu(sight + hearing), sight * hearing])
        hidden = nn.relu(Dense(self.width, name="hidden")(both))
        # Features with a mean of about 0 give different observations different first symbols.
        centred = nn.relu(sight) - _MEAN_OF_RELU
        message = 4 * Dense(self.message_length * self.vocab_size, name="message")(centred)
        actions = Dense(self.actions, name="action")(hidden)
        return memory, actions, message.reshape(len(seen), -1, self.vocab_size)


class Attending(nn.Module):
    """Gives any `actor` one sum of the messages that it hears, weighted by attention.

    As in TarMAC (Das et al., 2019), the hearer has a query and each sender a key. Here the key is
    the message itself, so nothing crosses beside the channel.
    """

    actor: Any

    def start(self, episodes: Array) -> Any:
        return self.actor.start(episodes) if hasattr(self.actor, "start") else None

    @nn.compact
    def __call__(self, memory: Any, seen: Array, heard: Array, *more: Any) -> Any:
        known = jnp.hstack([x.reshape(len(seen), -1) for x in jax.tree.leaves((seen, memory))])
        keys = heard.reshape(*heard.shape[:2], -1)
        scores = jnp.sum(Dense(keys.shape[-1], name="query")(known)[:, None] * keys, axis=-1)
        loudness = jnp.minimum(jnp.abs(keys).sum(axis=-1), 1)  # It is 0 for those not heard.
        weights = nn.softmax(jnp.where(loudness > 0, scores + jnp.log(loudness + 1e-9), -1e9))
        pooled = jnp.sum(weights[..., None, None] * heard, axis=1, keepdims=True)
        return self.actor(memory, seen, pooled, *more)


def asked_for(actor: Any) -> list[str]:
    """The names of the arguments that an actor needs after its memory, `seen` and `heard`."""
    if isinstance(actor, Attending):
        return asked_for(actor.actor)
    more = list(inspect.signature(type(actor).__call__).parameters.values())[4:]
    needed = itertools.takewhile(
        lambda x: x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD, more
    )
    return [x.name for x in needed]


class Critic(nn.Module):
    """Predicts each agent's return from what they all see and remember. Only training uses it."""

    agents: int
    width: int

    @nn.compact
    def __call__(self, knowledge: Array) -> Array:
        """[n, agents], for `knowledge` [n, features]."""
        hidden = nn.relu(nn.LayerNorm()(Dense(self.width, name="input")(knowledge)))
        return Dense(self.agents, name="output")(nn.relu(Dense(self.width, name="hidden")(hidden)))


class PooledCritic(nn.Module):
    """A critic of agents that are alike. It goes by what one sees, and by everyone's sum."""

    width: int

    @nn.compact
    def __call__(self, seen: Array) -> Array:
        """[n, agents], for what they have `seen`, [n, agents, features]."""
        everyone = Dense(self.width, name="everyone")(seen.sum(axis=1, keepdims=True))
        hidden = nn.relu(LayerNorm(name="norm")(Dense(self.width, name="own")(seen) + everyone))
        return Dense(1, name="output")(nn.relu(Dense(self.width, name="hidden")(hidden)))[..., 0]
