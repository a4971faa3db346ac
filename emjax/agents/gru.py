"""The GRU agents of Perkins (2021), §5.1."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.agents.listeners import Listener
from emjax.agents.speakers import Speaker


def _sigmoid(x: Array) -> Array:
    """The same function as `nn.sigmoid`, and cheaper on a CPU."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


class GRUCell(nn.Module):
    """PyTorch's GRU, given the input's share of the three gates, [..., 3 * width]."""

    width: int

    @nn.compact
    def __call__(self, hidden: Array, from_input: Array) -> Array:
        from_hidden = nn.Dense(3 * self.width, name="hidden")(hidden)
        reset, keep, new = zip(
            jnp.split(from_input, 3, axis=-1), jnp.split(from_hidden, 3, axis=-1), strict=True
        )
        proposal = jnp.tanh(new[0] + _sigmoid(reset[0] + reset[1]) * new[1])
        return proposal + _sigmoid(keep[0] + keep[1]) * (hidden - proposal)


class GRUSpeaker(Speaker):
    """The meaning sets the first state and the inputs are zero, so it never hears itself."""

    def setup(self) -> None:
        self.project = nn.Dense(self.width)
        self.input = nn.Dense(3 * self.width)
        self.gru = GRUCell(self.width)
        self.output = nn.Dense(self.vocab_size)

    def encode(self, objects: Array) -> Array:
        return self.project(objects.sum(axis=1, keepdims=True))

    def start(self, encoded: Array) -> Array:
        """All the logits, [length, rounds, vocab]. The steps only hand them out."""
        states, from_input = [encoded[:, 0]], self.input(jnp.zeros(self.width))
        for _ in range(self.message_length):
            states.append(self.gru(states[-1], from_input))
        return self.output(jnp.stack(states[1:]))

    def step(self, carry: Array, symbol: Array) -> tuple[Array, Array, Array]:
        return carry[1:], carry[0], jnp.ones((carry.shape[1], 1))


class GRUListener(Listener):
    """Reads from left to right. `discrete` promises one-hot symbols, which allows a shortcut."""

    discrete: bool = False

    def setup(self) -> None:
        super().setup()
        self.input = nn.Dense(3 * self.width)
        self.gru = GRUCell(self.width)

    def read(self, message: Array) -> Array:
        rounds, length, vocab = message.shape
        # A symbol sums to 1, soft or not, so the vocabulary can go through both layers first.
        gates = self.input(self.embed(jnp.eye(vocab)))
        state, prefix, states = jnp.zeros((1, self.width)), jnp.zeros(rounds, int), []
        for t in range(length):
            if self.discrete and vocab ** (t + 1) < rounds:
                # There are fewer prefixes than rounds: read each once.
                state = self.gru(state[:, None], gates).reshape(-1, self.width)
                prefix = prefix * vocab + jnp.argmax(message[:, t], axis=-1)
                states.append(state[prefix])
            else:
                states.append(self.gru(states[-1] if states else state, message[:, t] @ gates))
        return jnp.stack(states, axis=1)


class Reconstructor(nn.Module):
    """A head on a listener: message -> its guess at the meaning, [rounds, attributes, values].

    For symbolic meanings these are logits. For images, one "attribute" is the perceived vector.
    """

    listener: Listener
    sizes: tuple[int, ...]  # the number of values of each attribute

    @nn.compact
    def __call__(self, message: Array) -> Array:
        last, values = self.listener.read(message)[:, -1], max(self.sizes)
        logits = nn.Dense(len(self.sizes) * values, name="output")(last)
        logits = logits.reshape(-1, len(self.sizes), values)
        # An attribute with fewer values than the others never chooses from the rest of its row.
        real = np.arange(values) < np.array(self.sizes)[:, None]
        return logits if real.all() else jnp.where(real, logits, -1e9)
