"""The listeners of Ri et al. (2023), §2.2.3."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents import layers


class Listener(nn.Module):
    """Matches messages with objects. A subclass says how to `read` a message."""

    width: int
    pooling: str = "none"
    scaled: bool = True

    def setup(self) -> None:
        self.encoder = layers.ObjectEncoder(self.width, self.pooling)
        self.embed = layers.Embed(self.width)

    def encode(self, objects: Array) -> Array:
        """[n, parts, features] -> [n, vectors, width]."""
        return self.encoder(objects)

    def read(self, message: Array) -> Array:
        """[rounds, length, vocab] -> [rounds, length, width]."""
        raise NotImplementedError

    def score(self, symbols: Array, encoded: Array) -> Array:
        """How well each message that was read matches each object, [rounds, n].

        `encoded` is [n, vectors, width], or [rounds, n, vectors, width] where each round has
        objects of its own. A symbol's product with its attention vector is the weighted sum of
        its products with the object's vectors, so the attention vector is never built.
        """
        products = jnp.einsum("...tw,...nvw->...tvn", symbols, encoded)
        return jnp.sum(self._weights(products) * products, axis=2).mean(axis=1)

    def _weights(self, products: Array) -> Array:
        return nn.softmax(products / math.sqrt(self.width) if self.scaled else products, axis=2)

    def attention(self, message: Array, objects: Array) -> Array:
        """Each symbol's weights over its own round's object, [rounds, length, vectors]."""
        return self._weights(jnp.einsum("rtw,rvw->rtv", self.read(message), self.encode(objects)))

    def __call__(self, message: Array, objects: Array, candidates: Array | None = None) -> Array:
        """Scores all `objects`, or those that `candidates` [rounds, candidates] indexes."""
        symbols, encoded = self.read(message), self.encode(objects)
        if candidates is None:
            return self.score(symbols, encoded)
        # One large matrix product is the faster way, until most of its scores are thrown away.
        if len(objects) <= 16 * candidates.shape[1]:
            return jnp.take_along_axis(self.score(symbols, encoded), candidates, axis=1)
        return self.score(symbols, encoded[candidates])


class LSTMListener(Listener):
    """Reads with a bidirectional LSTM, half the width each way."""

    def setup(self) -> None:
        super().setup()
        self.forward = layers.LSTMCell(self.width // 2)
        self.backward = layers.LSTMCell(self.width // 2)

    def read(self, message: Array) -> Array:
        def run(lstm: layers.LSTMCell, inputs: Array) -> Array:
            zeros = jnp.zeros((len(inputs), lstm.width))
            state, outputs = (zeros, zeros), []
            for t in range(inputs.shape[1]):
                state = lstm(state, inputs[:, t])
                outputs.append(state[1])
            return jnp.stack(outputs, axis=1)

        x = self.embed(message)
        return jnp.concatenate([run(self.forward, x), run(self.backward, x[:, ::-1])[:, ::-1]], -1)


class TransformerListener(Listener):
    """Reads with one Transformer encoder layer."""

    positions: bool = True

    def setup(self) -> None:
        super().setup()
        self.self_attention = layers.Attention(self.width)
        self.feed_forward = layers.FeedForward()

    def read(self, message: Array) -> Array:
        x = self.embed(message)
        if self.positions:
            x += layers.sinusoids(x.shape[1], self.width)
        x, _ = self.self_attention(x, *self.self_attention.project(x[:, None]))
        return self.feed_forward(x)
