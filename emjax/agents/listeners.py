"""The listeners of Ri et al. (2023), §2.2.3."""

import dataclasses
import math
from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from emjax.agents.factored import Factored
from emjax.agents.layers import (
    Attention,
    Dense,
    Embed,
    FeedForward,
    LSTMCell,
    ObjectEncoder,
    gated,
    stack,
)
from emjax.agents.recurrence import states_of
from emjax.agents.shortcuts import offers
from emjax.support.shapes import parts_and_features


class Listener(nn.Module):
    """Scores how well a message matches each candidate. A subclass says how to `read` a message.

    Attributes:
        width: the size of its embeddings and hidden states.
        pooling: "none" to attend over a candidate's parts, or how to make one vector of them, as
            in `ObjectEncoder`.
        layers: the number of recurrent or Transformer layers.
        scaled: whether its attention scores are divided by the root of the width.
        positions: whether to add sinusoidal positional encodings to the symbols.
        one_hot: a promise that every part is one-hot, which allows a shortcut.
        attention_gate: 1 to attend or 0 not to, as a number that may be traced.
    """

    width: int
    pooling: str = "none"
    layers: int = 1
    scaled: bool = True
    positions: bool = False
    one_hot: bool = dataclasses.field(default=False, kw_only=True)
    attention_gate: Any = dataclasses.field(default=None, kw_only=True)

    def setup(self) -> None:
        self.encoder = ObjectEncoder(self.width, self.pooling, self.one_hot)
        self.embed = Embed(self.width, positions=self.positions)

    @nn.nowrap
    def for_one_hot(self) -> "Listener":
        """A copy for candidates whose parts are one-hot, if those reach its encoder as they are."""
        reach = offers(self, "for_one_hot", ["__call__", "score_table", "attention"])
        return self.clone(one_hot=True) if reach else self

    def read(self, message: Array) -> Array:
        """Turns a message [rounds, length, vocab] into vectors [rounds, length, width]."""
        raise NotImplementedError

    def summarize(self, message: Array) -> Array:
        """The whole message as one vector, [rounds, width]."""
        return self.read(message).mean(axis=1)

    def __call__(self, message: Array, candidates: Array) -> Array:
        """Scores [rounds, candidates], for candidates [rounds, candidates, parts, features]."""
        rounds, count, *shape = candidates.shape
        encoded = self.encoder(candidates.reshape(-1, *shape))
        parts = encoded.parts.reshape(rounds, count, *encoded.parts.shape[1:])
        return self._score(self.read(message), encoded.replace(parts=parts))

    def score_table(self, message: Array, table: Array, places: Array | None = None) -> Array:
        """The listener's scores for objects [n, parts, features] that the rounds share.

        Each object is encoded once. With `places` [rounds, candidates], each round scores those
        rows of the table, and otherwise all of them.
        """
        symbols, encoded = self.read(message), self.encoder(table)
        if places is None and encoded.shape[1] == 1:  # Attention over one vector is that vector.
            return encoded.probe(symbols.mean(axis=1)) @ encoded.parts[:, 0].T
        if places is None:
            return self._score(symbols, encoded)
        # One large matrix product is the faster way, until most of its scores are thrown away.
        if len(table) <= 8 * places.shape[1]:
            return jnp.take_along_axis(self._score(symbols, encoded), places, axis=1, mode="clip")
        return self._score(symbols, encoded[places])

    def attention(self, message: Array, objects: Array) -> Array:
        """Each symbol's weights over its own round's object, [rounds, length, vectors]."""
        vectors = self.encoder(objects).whole()
        return nn.softmax(self._logits(jnp.einsum("rtw,rvw->rtv", self.read(message), vectors)))

    def _score(self, symbols: Array, encoded: Factored) -> Array:
        """Scores [rounds, n] against objects [n, vectors, width] or [rounds, n, vectors, width].

        A symbol's product with its attention vector is the weighted sum of its products with the
        object's vectors, so the attention vector is never built.
        """
        by_vector = encoded.parts.swapaxes(-3, -2)  # Otherwise, all the products are transposed.
        products = jnp.einsum("...tw,...vnw->...tvn", encoded.probe(symbols), by_vector)
        logits = self._logits(products)
        # This is a softmax that divides after the sum, when there are fewer numbers.
        odds = jnp.exp(logits - lax.stop_gradient(logits.max(axis=2, keepdims=True)))
        return jnp.mean(jnp.sum(odds * products, axis=2) / odds.sum(axis=2), axis=1)

    def _logits(self, products: Array) -> Array:
        scores = products / math.sqrt(self.width) if self.scaled else products
        return gated(scores, self.attention_gate)


class LSTMListener(Listener):
    """Reads with a bidirectional LSTM, which has half the width each way."""

    has_gate: ClassVar[bool] = True

    def setup(self) -> None:
        super().setup()
        cell = partial(LSTMCell, self.width // 2, self.width)
        self.rightwards = stack(self, "forward", self.layers, cell)
        self.leftwards = stack(self, "backward", self.layers, cell)

    def read(self, message: Array) -> Array:
        x, start = self.embed(message), (np.zeros((1, self.width // 2), np.float32),) * 2

        def hidden_states(lstm: LSTMCell, x: Factored, reverse: bool) -> Array:
            prepare = partial(Factored, table=lstm.projected(x).table)
            return states_of(lstm, start, x.parts.swapaxes(0, 1), prepare, reverse)[1]

        for both in zip(self.rightwards, self.leftwards, strict=True):
            hidden = list(map(hidden_states, both, (x, x), (False, True)))
            x = Factored(jnp.concatenate(hidden, axis=-1).swapaxes(0, 1))
        return x.whole()


class TransformerListener(Listener):
    """Reads with a Transformer encoder."""

    has_gate: ClassVar[bool] = True
    positions: bool = True

    def setup(self) -> None:
        super().setup()
        self.attentions = stack(self, "self_attention", self.layers, lambda: Attention(self.width))
        self.forwards = stack(self, "feed_forward", self.layers, FeedForward)

    def read(self, message: Array) -> Array:
        x = self.embed(message)
        for attention, feed_forward in zip(self.attentions, self.forwards, strict=True):
            x = Factored(feed_forward(attention(x, x[:, None])[0]))
        return x.whole()


def _answers(listener: Any, routed: str, message: Array, shape: tuple[int, int]) -> Array:
    """In a compact method, the outputs [rounds, *shape] of a layer on the listener's summary.

    A listener that has the method named `routed` applies the layer to each place instead.
    """
    layer = Dense(math.prod(shape), name="output")

    def head(vectors: Array) -> Array:
        return layer(vectors).reshape(*vectors.shape[:-1], *shape)

    if offers(listener, routed, in_place_of=["summarize"]):
        return getattr(listener, routed)(message, head)
    return head(listener.summarize(message))


class Reconstructor(nn.Module):
    """Puts a head on a built-in listener, to give logits [rounds, attributes, values].

    Attributes:
        listener: reads the message.
        sizes: the number of values of each attribute.
    """

    listener: Listener
    sizes: tuple[int, ...]

    @nn.compact
    def __call__(self, message: Array) -> Array:
        values = max(self.sizes)
        logits = _answers(self.listener, "routed_logits", message, (len(self.sizes), values))
        # An attribute with fewer values than the others never chooses from the rest of its row.
        real = np.arange(values) < np.array(self.sizes)[:, None]
        return logits if real.all() else jnp.where(real, logits, -1e9)


class Regressor(nn.Module):
    """Puts a head on a built-in listener, to give real numbers [rounds, *shape].

    Attributes:
        listener: reads the message.
        shape: that of one object, (parts, features).
    """

    listener: Listener
    shape: tuple[int, ...]

    @nn.compact
    def __call__(self, message: Array) -> Array:
        answers = _answers(self.listener, "routed_numbers", message, parts_and_features(self.shape))
        return answers.reshape(-1, *self.shape)
