"""The autoregressive speakers of Ri et al. (2023), §2.2.2 and Appendix C."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents import layers
from emjax.agents.factored import Factored


class Speaker(nn.Module):
    """What `channels.speak` needs of a speaker: `encode`, `start` and `step`."""

    vocab_size: int
    message_length: int
    width: int

    def encode(self, objects: Array) -> Any:
        """[rounds, parts, features] -> [rounds, vectors, width]."""
        raise NotImplementedError

    def start(self, encoded: Any) -> Any:
        """The carry before the first symbol."""
        raise NotImplementedError

    def step(self, carry: Any, symbol: Array) -> tuple[Any, Array, Array]:
        """Reads the last symbol [rounds, vocab], or at the start one row of zeros.

        Returns the new carry, logits [rounds, vocab] and attention weights [rounds, vectors].
        """
        raise NotImplementedError

    def __call__(self, objects: Array) -> Array:
        """The first symbol's logits. This touches every parameter, which `init` needs."""
        silence = jnp.zeros((1, self.vocab_size))
        return self.step(self.start(self.encode(objects)), silence)[1]


class EncodingSpeaker(Speaker):
    """What the built-in speakers share: an `ObjectEncoder`, and a last layer."""

    pooling: str = "none"
    one_hot: bool = False  # whether objects are

    def setup(self) -> None:
        self.encoder = layers.ObjectEncoder(self.width, self.pooling, self.one_hot)
        self.output = nn.Dense(self.vocab_size)

    def encode(self, objects: Array) -> Factored:
        return self.encoder(objects)


class _LSTMCarry(NamedTuple):
    objects: Factored
    cell: Array
    hidden: Array


class LSTMSpeaker(EncodingSpeaker):
    """An LSTM decoder with the bilinear attention of Luong et al. (2015)."""

    learned_start: bool = True

    def setup(self) -> None:
        super().setup()
        self.embed = layers.Embed(self.width, self.learned_start)
        self.first_cell = layers.Linear(self.width, self.width)
        self.lstm = layers.LSTMCell(self.width)
        self.norm = layers.LayerNorm()
        self.bilinear = layers.Linear(self.width, self.width, use_bias=False)
        self.combine = layers.Linear(2 * self.width, self.width, use_bias=False)

    def start(self, encoded: Factored) -> _LSTMCarry:
        cell = self.first_cell(encoded.mean())[:, 0]
        return _LSTMCarry(encoded, cell, jnp.zeros((1, self.width)))

    def step(self, carry: _LSTMCarry, symbol: Array) -> tuple[_LSTMCarry, Array, Array]:
        objects, last = carry.objects, self.embed(symbol[:, None])[:, 0]
        cell, hidden = self.lstm((carry.cell, carry.hidden), last)
        hidden = self.norm(hidden)
        probe = hidden @ objects.probe(self.bilinear.kernel)
        weights = nn.softmax(jnp.sum(probe[:, None] * objects.parts, axis=-1))
        of_read, of_hidden = jnp.split(self.combine.kernel, 2)
        read = objects.weigh(weights).parts @ objects.times(of_read)
        logits = self.output(jnp.tanh(read + hidden @ of_hidden))
        return carry._replace(cell=cell, hidden=hidden), logits, weights


class _TransformerCarry(NamedTuple):
    objects: Factored
    said: tuple[Array, ...]  # the inputs so far, each [rounds, vocab]


class TransformerSpeaker(EncodingSpeaker):
    """One Transformer decoder layer. `heads` splits the attention over the object alone."""

    learned_start: bool = True
    heads: int = 1
    positions: bool = True

    def setup(self) -> None:
        super().setup()
        self.embed = layers.Embed(self.width, self.learned_start, self.positions)
        self.self_attention = layers.Attention(self.width)
        self.object_attention = layers.Attention(self.width, self.heads)
        self.feed_forward = layers.FeedForward()

    def start(self, encoded: Factored) -> _TransformerCarry:
        return _TransformerCarry(encoded, ())

    def step(
        self, carry: _TransformerCarry, symbol: Array
    ) -> tuple[_TransformerCarry, Array, Array]:
        said = (*carry.said, symbol)
        prefix = self.embed(jnp.stack(jnp.broadcast_arrays(*said), axis=1))
        x, _ = self.self_attention(prefix[:, -1].whole(), prefix)
        x, weights = self.object_attention(x, carry.objects)
        return carry._replace(said=said), self.output(self.feed_forward(x)), weights
