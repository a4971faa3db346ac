"""Agents without hidden layers, in which each place of a message has weights of its own.

The speaker's logits are a sum over the parts of its object, and the listener's vector is a sum over
the symbols. So they can hardly learn a language that is not compositional.
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents.factored import Factored
from emjax.agents.layers import Dense, ObjectEncoder
from emjax.agents.listeners import Listener
from emjax.agents.speakers import EncodingSpeaker


class LinearSpeaker(EncodingSpeaker):
    """One layer gives every place's logits from the mean of the encoded object's vectors."""

    hears_itself: ClassVar[bool] = False

    def setup(self) -> None:
        self.encoder = ObjectEncoder(self.width, self.pooling, self.one_hot)
        self.output = Dense(self.message_length * self.vocab_size)

    def all_logits(self, encoded: Factored, earlier: Any) -> tuple[Array, Array]:
        (rounds, vectors, _), length = encoded.shape, self.message_length
        logits = self.output(encoded.mean().whole()).reshape(rounds, length, self.vocab_size)
        return logits, jnp.full((rounds, length, vectors), 1 / vectors)

    def start(self, encoded: Factored) -> tuple[Array, Array]:
        """All the logits and weights. The steps only hand them out."""
        return self.all_logits(encoded, None)

    def step(self, carry: tuple[Array, Array], symbol: Array) -> tuple[Any, Array, Array]:
        logits, weights = carry
        return (logits[:, 1:], weights[:, 1:]), logits[:, 0], weights[:, 0]


class LinearListener(Listener):
    """Has an embedding for each symbol in each place."""

    has_gate: ClassVar[bool] = True

    def setup(self) -> None:
        self.encoder = ObjectEncoder(self.width, self.pooling, self.one_hot)

    @nn.compact
    def read(self, message: Array) -> Array:
        shape = *message.shape[1:], self.width
        table = self.param("embedding", nn.linear.default_embed_init, shape)
        return jnp.einsum("rtv,tvw->rtw", message, table)
