"""The GRU agents of Perkins (2021), §5.1."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents.factored import Factored
from emjax.agents.layers import sigmoid, stack
from emjax.agents.listeners import Listener
from emjax.agents.speakers import EncodingSpeaker


class GRUCell(nn.Module):
    """PyTorch's GRU, given the input's share of the three gates, [..., 3 * width]."""

    width: int

    @nn.compact
    def __call__(self, hidden: Array, from_input: Array) -> Array:
        from_hidden = nn.Dense(3 * self.width, name="hidden")(hidden)
        reset, keep, new = zip(
            jnp.split(from_input, 3, axis=-1), jnp.split(from_hidden, 3, axis=-1), strict=True
        )
        proposal = jnp.tanh(new[0] + sigmoid(reset[0] + reset[1]) * new[1])
        return proposal + sigmoid(keep[0] + keep[1]) * (hidden - proposal)


def _run(gru: GRUCell, state: Array, gates: Iterable[Array]) -> list[Array]:
    """The state after each of the inputs, which are given as their shares of the `gates`."""
    states = []
    for from_input in gates:
        states.append(state := gru(state, from_input))
    return states


class GRUSpeaker(EncodingSpeaker):
    """The meaning sets the first state and the inputs are zero, so it never hears itself.

    Given several vectors, each state also attends over them. Perkins's speaker is given one.
    """

    def setup(self) -> None:
        super().setup()
        self.inputs = stack(self, "input", self.layers, lambda: nn.Dense(3 * self.width))
        self.cells = stack(self, "gru", self.layers, lambda: GRUCell(self.width))

    def start(self, encoded: Factored) -> tuple[Array, Array]:
        """All the logits and weights, each [length, rounds, ...]. The steps only hand them out."""
        first, zeros = encoded.mean().whole()[:, 0], jnp.zeros(self.width)
        states = _run(self.cells[0], first, [self.inputs[0](zeros)] * self.message_length)
        for project, gru in zip(self.inputs[1:], self.cells[1:], strict=True):
            states = _run(gru, first, map(project, states))
        x = jnp.stack(states)
        if encoded.shape[1] == 1:
            return self.output(x), jnp.ones((*x.shape[:2], 1))
        weights = nn.softmax(jnp.sum(encoded.probe(x)[:, :, None] * encoded.parts, axis=-1))
        return self.output(x + encoded.weigh(weights).whole()), weights

    def step(self, carry: tuple[Array, Array], symbol: Array) -> tuple[Any, Array, Array]:
        logits, weights = carry
        return (logits[1:], weights[1:]), logits[0], weights[0]


class GRUListener(Listener):
    """Reads from left to right. `discrete` promises one-hot symbols, which allows a shortcut."""

    discrete: bool = dataclasses.field(default=False, kw_only=True)

    def setup(self) -> None:
        super().setup()
        self.inputs = stack(self, "input", self.layers, lambda: nn.Dense(3 * self.width))
        self.cells = stack(self, "gru", self.layers, lambda: GRUCell(self.width))

    def read(self, message: Array) -> Array:
        rounds, length, vocab = message.shape
        # A symbol sums to 1, soft or not, so the vocabulary can go through both layers first.
        gates, gru = self.inputs[0](self.embed(jnp.eye(vocab)[None]).whole()[0]), self.cells[0]
        state, prefix, states = jnp.zeros((1, self.width)), jnp.zeros(rounds, int), []
        for t in range(length):
            if self.discrete and vocab ** (t + 1) < rounds:
                # There are fewer prefixes than rounds: read each once.
                state = gru(state[:, None], gates).reshape(-1, self.width)
                prefix = prefix * vocab + jnp.argmax(message[:, t], axis=-1)
                states.append(state[prefix])
            else:
                states.append(gru(states[-1] if states else state, message[:, t] @ gates))
        for project, gru in zip(self.inputs[1:], self.cells[1:], strict=True):
            states = _run(gru, jnp.zeros((1, self.width)), map(project, states))
        return jnp.stack(states, axis=1)

    def summarize(self, message: Array) -> Array:
        return self.read(message)[:, -1]
