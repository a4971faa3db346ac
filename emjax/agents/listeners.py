"""The listeners of Ri et al. (2023), §2.2.3."""

import math

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.agents import layers
from emjax.agents.factored import Factored


class Listener(nn.Module):
    """Matches messages with objects. A subclass says how to `read` a message."""

    width: int
    pooling: str = "none"
    scaled: bool = True
    one_hot: bool = False  # whether objects are
    positions: bool = False

    def setup(self) -> None:
        self.encoder = layers.ObjectEncoder(self.width, self.pooling, self.one_hot)
        self.embed = layers.Embed(self.width, positions=self.positions)

    def encode(self, objects: Array) -> Factored:
        """[n, parts, features] -> [n, vectors, width]."""
        return self.encoder(objects)

    def read(self, message: Array) -> Array:
        """[rounds, length, vocab] -> [rounds, length, width]."""
        raise NotImplementedError

    def summarize(self, message: Array) -> Array:
        """The whole message as one vector, [rounds, width]."""
        return self.read(message).mean(axis=1)

    def score(self, symbols: Array, encoded: Factored) -> Array:
        """How well each message that was read matches each object, [rounds, n].

        `encoded` is [n, vectors, width], or [rounds, n, vectors, width] where each round has
        objects of its own. A symbol's product with its attention vector is the weighted sum of
        its products with the object's vectors, so the attention vector is never built.
        """
        products = jnp.einsum("...tw,...nvw->...tvn", encoded.probe(symbols), encoded.parts)
        return jnp.sum(self._weights(products) * products, axis=2).mean(axis=1)

    def _weights(self, products: Array) -> Array:
        return nn.softmax(products / math.sqrt(self.width) if self.scaled else products, axis=2)

    def attention(self, message: Array, objects: Array) -> Array:
        """Each symbol's weights over its own round's object, [rounds, length, vectors]."""
        vectors = self.encode(objects).whole()
        return self._weights(jnp.einsum("rtw,rvw->rtv", self.read(message), vectors))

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
        x, times = self.embed(message), range(message.shape[1])

        def run(lstm: layers.LSTMCell, order: range) -> Array:
            zeros = jnp.zeros((1, lstm.width))
            state, outputs = (zeros, zeros), {}
            for t in order:
                state = lstm(state, x[:, t])
                outputs[t] = state[1]
            return jnp.stack([outputs[t] for t in times], axis=1)

        return jnp.concatenate([run(self.forward, times), run(self.backward, times[::-1])], -1)


class TransformerListener(Listener):
    """Reads with one Transformer encoder layer."""

    positions: bool = True

    def setup(self) -> None:
        super().setup()
        self.self_attention = layers.Attention(self.width)
        self.feed_forward = layers.FeedForward()

    def read(self, message: Array) -> Array:
        x = self.embed(message)
        return self.feed_forward(self.self_attention(x.whole(), x[:, None])[0])


class Reconstructor(nn.Module):
    """A head on a listener: message -> its guess at the meaning, [rounds, attributes, values].

    For symbolic meanings these are logits. For images, one "attribute" is the perceived vector.
    """

    listener: Listener
    sizes: tuple[int, ...]  # the number of values of each attribute

    @nn.compact
    def __call__(self, message: Array) -> Array:
        summary, values = self.listener.summarize(message), max(self.sizes)
        logits = nn.Dense(len(self.sizes) * values, name="output")(summary)
        logits = logits.reshape(-1, len(self.sizes), values)
        # An attribute with fewer values than the others never chooses from the rest of its row.
        real = np.arange(values) < np.array(self.sizes)[:, None]
        return logits if real.all() else jnp.where(real, logits, -1e9)
