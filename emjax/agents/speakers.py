"""The autoregressive speakers of Ri et al. (2023), §2.2.2 and Appendix C."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents import layers


class Speaker(nn.Module):
    """What `channels.speak` needs of a speaker: `encode`, `start` and `step`."""

    vocab_size: int
    message_length: int
    width: int
    pooling: str = "none"
    learned_start: bool = True

    def setup(self) -> None:
        self.encoder = layers.ObjectEncoder(self.width, self.pooling)
        self.embed = layers.Embed(self.width, start=self.learned_start)
        self.output = nn.Dense(self.vocab_size)

    def encode(self, objects: Array) -> Array:
        """[rounds, parts, features] -> [rounds, vectors, width]."""
        return self.encoder(objects)

    def start(self, encoded: Array) -> Any:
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


class _LSTMCarry(NamedTuple):
    objects: Array
    cell: Array
    hidden: Array


class LSTMSpeaker(Speaker):
    """An LSTM decoder with the bilinear attention of Luong et al. (2015)."""

    def setup(self) -> None:
        super().setup()
        self.first_cell = nn.Dense(self.width)
        self.lstm = layers.LSTMCell(self.width)
        self.norm = layers.LayerNorm()
        self.bilinear = nn.Dense(self.width, use_bias=False)
        self.combine = nn.Dense(self.width, use_bias=False)

    def start(self, encoded: Array) -> _LSTMCarry:
        cell = self.first_cell(encoded.mean(axis=1))
        return _LSTMCarry(encoded, cell, jnp.zeros((1, self.width)))

    def step(self, carry: _LSTMCarry, symbol: Array) -> tuple[_LSTMCarry, Array, Array]:
        cell, hidden = self.lstm((carry.cell, carry.hidden), self.embed(symbol))
        hidden = self.norm(hidden)
        weights = nn.softmax(jnp.sum(self.bilinear(hidden)[:, None] * carry.objects, axis=-1))
        read = jnp.sum(weights[..., None] * carry.objects, axis=1)
        logits = self.output(jnp.tanh(self.combine(jnp.concatenate([read, hidden], axis=-1))))
        return carry._replace(cell=cell, hidden=hidden), logits, weights


class _TransformerCarry(NamedTuple):
    objects: tuple[Array, Array]  # keys and values, [rounds, vectors, width]
    said: tuple[tuple[Array, Array], ...]  # a key and a value, [rounds, width], for each symbol


class TransformerSpeaker(Speaker):
    """One Transformer decoder layer. `heads` splits the attention over the object alone."""

    heads: int = 1
    positions: bool = True

    def setup(self) -> None:
        super().setup()
        self.self_attention = layers.Attention(self.width)
        self.object_attention = layers.Attention(self.width, self.heads)
        self.feed_forward = layers.FeedForward()

    def start(self, encoded: Array) -> _TransformerCarry:
        return _TransformerCarry(self.object_attention.project(encoded), ())

    def step(
        self, carry: _TransformerCarry, symbol: Array
    ) -> tuple[_TransformerCarry, Array, Array]:
        x = self.embed(symbol)
        if self.positions:
            x += layers.sinusoids(self.message_length, self.width)[len(carry.said)]
        said = (*carry.said, self.self_attention.project(x))
        keys, values = (jnp.stack(jnp.broadcast_arrays(*xs), 1) for xs in zip(*said, strict=True))
        x, _ = self.self_attention(x, keys, values)
        x, weights = self.object_attention(x, *carry.objects)
        return carry._replace(said=said), self.output(self.feed_forward(x)), weights
