"""The GRU agents of Perkins (2021), §5.1."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents.factored import Factored
from emjax.agents.layers import Dense, gated, sigmoid, stack
from emjax.agents.listeners import Listener
from emjax.agents.recurrence import states_of
from emjax.agents.speakers import EncodingSpeaker


class GRUCell(nn.Module):
    """PyTorch's GRU, given the input's share of the three gates, [..., 3 * width]."""

    width: int

    @nn.compact
    def __call__(self, hidden: Array, from_input: Array) -> Array:
        from_hidden = Dense(3 * self.width, name="hidden")(hidden)
        reset, keep, new = zip(
            jnp.split(from_input, 3, axis=-1), jnp.split(from_hidden, 3, axis=-1), strict=True
        )
        proposal = jnp.tanh(new[0] + sigmoid(reset[0] + reset[1]) * new[1])
        return proposal + sigmoid(keep[0] + keep[1]) * (hidden - proposal)


class GRUSpeaker(EncodingSpeaker):
    """The meaning sets the first state and the inputs are zero, so it never hears itself.

    Given several vectors, each state also attends over them. Perkins's speaker is given one.
    """

    has_gate: ClassVar[bool] = True
    hears_itself: ClassVar[bool] = False

    def setup(self) -> None:
        super().setup()
        self.inputs = stack(self, "input", self.layers, lambda: Dense(3 * self.width))
        self.cells = stack(self, "gru", self.layers, lambda: GRUCell(self.width))

    def all_logits(self, encoded: Factored, earlier: Any) -> tuple[Array, Array]:
        logits, weights = self.start(encoded)
        return logits.swapaxes(0, 1), weights.swapaxes(0, 1)

    def start(self, encoded: Factored) -> tuple[Array, Array]:
        """All the logits and weights, each [length, rounds, ...]. The steps only hand them out."""
        first, gates = encoded.mean().whole()[:, 0], self.inputs[0](jnp.zeros(self.width))
        x = states_of(self.cells[0], first, jnp.arange(self.message_length), lambda _: gates)
        for project, gru in zip(self.inputs[1:], self.cells[1:], strict=True):
            x = states_of(gru, first, project(x))
        if encoded.shape[1] == 1:
            return self.output(x), jnp.ones((*x.shape[:2], 1))
        gate, scores = (
            self.attention_gate,
            jnp.sum(encoded.probe(x)[:, :, None] * encoded.parts, -1),
        )
        weights = nn.softmax(gated(scores, gate))
        return self.output(x + gated(encoded.weigh(weights).whole(), gate)), weights

    def step(self, carry: tuple[Array, Array], symbol: Array) -> tuple[Any, Array, Array]:
        logits, weights = carry
        return (logits[1:], weights[1:]), logits[0], weights[0]


class GRUListener(Listener):
    """Reads from left to right."""

    has_gate: ClassVar[bool] = True

    def setup(self) -> None:
        super().setup()
        self.inputs = stack(self, "input", self.layers, lambda: Dense(3 * self.width))
        self.cells = stack(self, "gru", self.layers, lambda: GRUCell(self.width))

    def read(self, message: Array) -> Array:
        return self._states(message).swapaxes(0, 1)

    def summarize(self, message: Array) -> Array:
        return self._states(message)[-1]

    def _states(self, message: Array) -> Array:
        """The last layer's states, [length, rounds, width]."""
        # A symbol sums to 1, soft or not, so the vocabulary can go through both layers first.
        gates = self.inputs[0](self.embed(jnp.eye(message.shape[-1])[None]).whole()[0])
        zeros = jnp.zeros((1, self.width))
        x = states_of(self.cells[0], zeros, message.swapaxes(0, 1), lambda symbol: symbol @ gates)
        for project, gru in zip(self.inputs[1:], self.cells[1:], strict=True):
            x = states_of(gru, zeros, project(x))
        return x
