"""The networks of a game of episodes: agents that act and speak, and a critic of them all."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents.layers import Dense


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


class Critic(nn.Module):
    """Predicts each agent's return from what they all see and remember. Only training uses it."""

    agents: int
    width: int

    @nn.compact
    def __call__(self, knowledge: Array) -> Array:
        """[n, agents], for `knowledge` [n, features]."""
        hidden = nn.relu(nn.LayerNorm()(Dense(self.width, name="input")(knowledge)))
        return Dense(self.agents, name="output")(nn.relu(Dense(self.width, name="hidden")(hidden)))
