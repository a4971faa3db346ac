"""The autoregressive speakers of Ri et al. (2023), §2.2.2 and Appendix C."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents.factored import Factored
from emjax.agents.layers import (
    Attention,
    Embed,
    FeedForward,
    LayerNorm,
    Linear,
    LSTMCell,
    ObjectEncoder,
    stack,
)


class Speaker(nn.Module):
    """A speaker defines `encode`, `start` and `step`. emjax runs the loop over the symbols."""

    vocab_size: int
    message_length: int
    width: int

    def encode(self, objects: Array) -> Any:
        """Turns objects [rounds, parts, features] into vectors [rounds, vectors, width]."""
        raise NotImplementedError

    def start(self, encoded: Any) -> Any:
        """The carry before the first symbol."""
        raise NotImplementedError

    def step(self, carry: Any, symbol: Array) -> tuple[Any, Array, Array | None]:
        """Reads the last symbol [rounds, vocab], or at the start one row of zeros.

        Returns the new carry, logits [rounds, vocab], and attention weights [rounds, vectors] or
        None.
        """
        raise NotImplementedError

    def __call__(self, objects: Array) -> Array:
        """The first symbol's logits. This touches every parameter, which `init` needs."""
        silence = jnp.zeros((1, self.vocab_size))
        return self.step(self.start(self.encode(objects)), silence)[1]


class EncodingSpeaker(Speaker):
    """What the built-in speakers share: an `ObjectEncoder`, and a last layer.

    Attributes:
        pooling: "none" to attend over the object's parts, or how to make one vector of them, as
            in `ObjectEncoder`.
        layers: the number of recurrent or Transformer layers.
        one_hot: a promise that every part is one-hot, which allows a shortcut.
    """

    pooling: str = "none"
    layers: int = 1
    one_hot: bool = dataclasses.field(default=False, kw_only=True)

    def setup(self) -> None:
        self.encoder = ObjectEncoder(self.width, self.pooling, self.one_hot)
        self.output = nn.Dense(self.vocab_size)

    def encode(self, objects: Array) -> Factored:
        return self.encoder(objects)


class _LSTMCarry(NamedTuple):
    objects: Factored
    states: tuple[tuple[Array, Array], ...]  # The cell and hidden state of each layer.


class LSTMSpeaker(EncodingSpeaker):
    """An LSTM decoder with the bilinear attention of Luong et al. (2015).

    Attributes:
        learned_start: whether the first input is a learned embedding, or else zero.
    """

    learned_start: bool = True

    def setup(self) -> None:
        super().setup()
        self.embed = Embed(self.width, self.learned_start)
        self.first_cell = Linear(self.width, self.width)
        self.cells = stack(self, "lstm", self.layers, lambda: LSTMCell(self.width))
        self.norm = LayerNorm()
        self.bilinear = Linear(self.width, self.width, use_bias=False)
        self.combine = Linear(2 * self.width, self.width, use_bias=False)

    def start(self, encoded: Factored) -> _LSTMCarry:
        state = self.first_cell(encoded.mean())[:, 0], jnp.zeros((1, self.width))
        return _LSTMCarry(encoded, (state,) * self.layers)

    def step(self, carry: _LSTMCarry, symbol: Array) -> tuple[_LSTMCarry, Array, Array]:
        objects, inputs, states = carry.objects, self.embed(symbol[:, None])[:, 0], []
        for lstm, state in zip(self.cells, carry.states, strict=True):
            states.append(lstm(state, inputs))
            inputs = Factored(states[-1][1])
        cell, hidden = states.pop()
        hidden = self.norm(hidden)
        probe = hidden @ objects.probe(self.bilinear.kernel)
        weights = nn.softmax(jnp.sum(probe[:, None] * objects.parts, axis=-1))
        of_read, of_hidden = jnp.split(self.combine.kernel, 2)
        read = objects.weigh(weights).parts @ objects.times(of_read)
        logits = self.output(jnp.tanh(read + hidden @ of_hidden))
        return _LSTMCarry(objects, (*states, (cell, hidden))), logits, weights


class _TransformerCarry(NamedTuple):
    objects: Factored
    inputs: tuple[tuple[Array, ...], ...]  # Each layer's inputs so far. The first's are symbols.


class TransformerSpeaker(EncodingSpeaker):
    """A Transformer decoder. The attention that it reports is its last layer's.

    Attributes:
        learned_start: whether the first input is a learned embedding, or else zero.
        heads: the heads in its attention over the object. Its self-attention has one.
        positions: whether to add sinusoidal positional encodings.
    """

    learned_start: bool = True
    heads: int = 1
    positions: bool = True

    def setup(self) -> None:
        super().setup()
        width, layers = self.width, self.layers
        self.embed = Embed(width, self.learned_start, self.positions)
        self.over_message = stack(self, "self_attention", layers, lambda: Attention(width))
        self.over_object = stack(
            self, "object_attention", layers, lambda: Attention(width, self.heads)
        )
        self.forwards = stack(self, "feed_forward", layers, FeedForward)

    def start(self, encoded: Factored) -> _TransformerCarry:
        return _TransformerCarry(encoded, ((),) * self.layers)

    def step(
        self, carry: _TransformerCarry, symbol: Array
    ) -> tuple[_TransformerCarry, Array, Array]:
        x, inputs = symbol, []
        for layer, earlier in enumerate(carry.inputs):
            inputs.append((*earlier, x))
            stacked = jnp.stack(jnp.broadcast_arrays(*inputs[-1]), axis=1)
            prefix = Factored(stacked) if layer else self.embed(stacked)
            x, _ = self.over_message[layer](prefix[:, -1].whole(), prefix)
            x, weights = self.over_object[layer](x, carry.objects)
            x = self.forwards[layer](x)
        return _TransformerCarry(carry.objects, tuple(inputs)), self.output(x), weights
