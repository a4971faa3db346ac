"""The autoregressive speakers of Ri et al. (2023), §2.2.2 and Appendix C."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.agents.factored import Factored
from emjax.agents.layers import (
    Attention,
    Dense,
    Embed,
    FeedForward,
    LayerNorm,
    Linear,
    LSTMCell,
    ObjectEncoder,
    gated,
    stack,
)
from emjax.agents.recurrence import over_places
from emjax.agents.shortcuts import offers


class Speaker(nn.Module):
    """A speaker defines `encode`, `start` and `step`. emjax runs the loop over the symbols."""

    vocab_size: int
    message_length: int
    width: int

    def encode(self, objects: Array) -> Any:
        """Turns objects [rounds, ...] into vectors [rounds, vectors, width]."""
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
        return first_logits(self, objects)


def first_logits(speaker: Any, objects: Array) -> Array:
    """The first symbol's logits. This touches every parameter, which `init` needs."""
    silence = jnp.zeros((1, speaker.vocab_size))
    return speaker.step(speaker.start(speaker.encode(objects)), silence)[1]


class EncodingSpeaker(Speaker):
    """What the built-in speakers share: an `ObjectEncoder`, and a last layer.

    Attributes:
        pooling: "none" to attend over the object's parts, or how to make one vector of them, as
            in `ObjectEncoder`.
        layers: the number of recurrent or Transformer layers.
        one_hot: a promise that every part is one-hot, which allows a shortcut.
        attention_gate: 1 to attend or 0 not to, as a number that may be traced.
    """

    pooling: str = "none"
    layers: int = 1
    one_hot: bool = dataclasses.field(default=False, kw_only=True)
    attention_gate: Any = dataclasses.field(default=None, kw_only=True)
    hears_itself: ClassVar[bool] = True

    def setup(self) -> None:
        self.encoder = ObjectEncoder(self.width, self.pooling, self.one_hot)
        self.output = Dense(self.vocab_size)

    def encode(self, objects: Array) -> Factored:
        return self.encoder(objects)

    @nn.nowrap
    def for_one_hot(self) -> "EncodingSpeaker":
        """A copy for objects whose parts are one-hot, if those reach its encoder as they are."""
        return self.clone(one_hot=True) if offers(self, "for_one_hot", ["encode"]) else self

    def all_logits(self, encoded: Factored, earlier: Any) -> tuple[Array, Array]:
        """What `step` gives at every place, in one pass: logits and weights [rounds, length, ...].

        `earlier` has the symbols before the last, [rounds, length - 1, vocab].
        """
        raise NotImplementedError


def _after_silence(earlier: Array) -> Array:
    return jnp.pad(earlier, ((0, 0), (1, 0), (0, 0)))


class _LSTMCarry(NamedTuple):
    objects: Factored
    states: tuple[tuple[Any, Any], ...]  # The cell and hidden state of each layer.
    fed: Any  # With input feeding, the vector that the last symbol's logits came from.


class LSTMSpeaker(EncodingSpeaker):
    """An LSTM decoder with the bilinear attention of Luong et al. (2015).

    Attributes:
        learned_start: whether the first input is a learned embedding, or else zero.
        input_feeding: whether the output of each symbol's attention joins the next input.
        bounded_start: whether the first cell state goes through tanh.
        empty_start: whether it is zero instead, so that the object enters only through attention.
    """

    has_gate: ClassVar[bool] = True
    learned_start: bool = True
    input_feeding: bool = dataclasses.field(default=False, kw_only=True)
    bounded_start: bool = dataclasses.field(default=False, kw_only=True)
    empty_start: bool = dataclasses.field(default=False, kw_only=True)

    def setup(self) -> None:
        super().setup()
        self.embed = Embed(self.width, self.learned_start)
        self.first_cell = Linear(self.width, self.width)
        self.cells = stack(self, "lstm", self.layers, lambda: LSTMCell(self.width, self.width))
        self.norm = LayerNorm()
        self.bilinear = Linear(self.width, self.width, use_bias=False)
        self.combine = Linear(2 * self.width, self.width, use_bias=False)

    def start(self, encoded: Factored) -> _LSTMCarry:
        zeros = np.zeros((1, self.width), np.float32)
        if self.empty_start:
            cell = jnp.zeros((encoded.shape[0], self.width))
        else:
            cell = self.first_cell(encoded.mean())[:, 0]
        state = jnp.tanh(cell) if self.bounded_start else cell, zeros
        return _LSTMCarry(encoded, (state,) * self.layers, zeros if self.input_feeding else None)

    def step(self, carry: _LSTMCarry, symbol: Array) -> tuple[_LSTMCarry, Array, Array]:
        states = self._next_states(carry.states, self._inputs(symbol[:, None])[:, 0], carry.fed)
        attended, weights = self._attend(states[-1][1], carry.objects)
        fed = attended if self.input_feeding else None
        return _LSTMCarry(carry.objects, states, fed), self.output(attended), weights

    def all_logits(self, encoded: Factored, earlier: Array) -> tuple[Array, Array]:
        module, variables = self.unbind()

        def step(carry: Any, inputs: Factored) -> tuple[Any, Array]:
            before, fed = carry
            states: Any = module.apply(variables, before, inputs, fed, method="_next_states")
            if self.input_feeding:
                fed, _ = module.apply(variables, states[-1][1], encoded, method="_attend")
            return (states, fed), states[-1][1]

        # The first input is the same in every round, so it takes one row.
        silence = self._inputs(jnp.zeros((1, 1, self.vocab_size)))[0]
        carry, first = step(self.start(encoded)[1:], silence)
        x = self._inputs(earlier.swapaxes(0, 1))
        _, later = over_places(
            lambda carry, parts: step(carry, x.replace(parts=parts)), carry, x.parts
        )
        attended, weights = self._attend(jnp.concatenate([first[None], later]), encoded)
        return self.output(attended).swapaxes(0, 1), weights.swapaxes(0, 1)

    def _inputs(self, symbols: Array) -> Factored:
        return self.cells[0].projected(self.embed(symbols))

    def _next_states(
        self, earlier: Any, inputs: Factored, fed: Array | None
    ) -> tuple[tuple[Array, Array], ...]:
        """Each layer's next cell and hidden state. The last one's hidden state is normalised."""
        states = [self.cells[0](earlier[0], inputs, fed)]
        for lstm, state in zip(self.cells[1:], earlier[1:], strict=True):
            states.append(lstm(state, lstm.projected(Factored(states[-1][1]))))
        cell, hidden = states.pop()
        return *states, (cell, self.norm(hidden))

    def _attend(self, hidden: Array, objects: Factored) -> tuple[Array, Array]:
        """The output of attention, and its weights, for hidden states [..., rounds, width]."""
        probe = hidden @ objects.probe(self.bilinear.kernel)
        scores = jnp.sum(probe[..., None, :] * objects.parts, axis=-1)
        weights = nn.softmax(gated(scores, self.attention_gate))
        of_read, of_hidden = jnp.split(self.combine.kernel, 2)
        read = objects.weigh(weights).parts @ objects.times(of_read)
        return jnp.tanh(read + hidden @ of_hidden), weights


class _TransformerCarry(NamedTuple):
    objects: Factored
    inputs: tuple[Array, ...]  # Each layer's, [rounds, length, ...]. The first's are symbols.
    place: Any


class TransformerSpeaker(EncodingSpeaker):
    """A Transformer decoder. The attention that it reports is its last layer's.

    Attributes:
        learned_start: whether the first input is a learned embedding, or else zero.
        heads: the heads in its attention over the object. Its self-attention has one.
        positions: whether to add sinusoidal positional encodings.
    """

    has_gate: ClassVar[bool] = True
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
        return _TransformerCarry(encoded, (jnp.zeros((1, 1, 1)),) * self.layers, 0)

    def step(
        self, carry: _TransformerCarry, symbol: Array
    ) -> tuple[_TransformerCarry, Array, Array]:
        x, inputs, place, places = symbol, [], carry.place, jnp.arange(self.message_length)
        for layer, earlier in enumerate(carry.inputs):
            inputs.append(jnp.where(places[:, None] == place, x[:, None], earlier))
            every = Factored(inputs[-1]) if layer else self.embed(inputs[-1])
            # In a compiled loop the place is traced, so later places are hidden and not cut off.
            known = isinstance(place, int)
            prefix, visible = (every[:, : place + 1], None) if known else (every, places <= place)
            x, weights = self._layer(layer, prefix[:, place], prefix, visible, carry.objects)
        return _TransformerCarry(carry.objects, tuple(inputs), place + 1), self.output(x), weights

    def all_logits(self, encoded: Factored, earlier: Array) -> tuple[Array, Array]:
        x, causal = self.embed(_after_silence(earlier)), np.tri(self.message_length, dtype=bool)
        for layer in range(self.layers):
            output, weights = self._layer(layer, x, x[:, None], causal, encoded[:, None])
            x = Factored(output)
        return self.output(output), jnp.broadcast_to(weights, (*x.shape[:2], encoded.shape[1]))

    def _layer(
        self, layer: int, inputs: Factored, prefix: Factored, visible: Any, objects: Factored
    ) -> tuple[Array, Array]:
        x, _ = self.over_message[layer](inputs, prefix, visible)
        x, weights = self.over_object[layer](Factored(x), objects, gate=self.attention_gate)
        return self.forwards[layer](x), weights
