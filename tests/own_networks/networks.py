"""NNX modules and experiments, as users would write them."""

from dataclasses import dataclass

import jax.numpy as jnp
from flax import nnx

import emjax
from emjax import extend


class Speaker(nnx.Module):
    def __init__(self, features, vocab_size, message_length, width, *, rngs):
        self.vocab_size, self.message_length = vocab_size, message_length
        self.project = nnx.Linear(features, width, rngs=rngs)
        self.norm, self.dropout = nnx.BatchNorm(width, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
        self.cell = nnx.GRUCell(vocab_size, width, rngs=rngs)
        self.output = nnx.Linear(width, vocab_size, rngs=rngs)

    def encode(self, objects):
        return self.dropout(self.norm(self.project(objects.sum(axis=1))))[:, None]

    def start(self, encoded):
        return encoded[:, 0]

    def step(self, carry, symbol):
        carry, hidden = self.cell(carry, jnp.broadcast_to(symbol, (len(carry), self.vocab_size)))
        return carry, self.output(hidden), None


class Listener(nnx.Module):
    def __init__(self, features, vocab_size, message_length, width, *, rngs):
        self.layers = nnx.List([nnx.Linear(message_length * vocab_size, width, rngs=rngs)])
        self.norm, self.dropout = nnx.BatchNorm(width, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
        self.project = nnx.Linear(features, width, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, message, candidates):
        heard = self.dropout(self.norm(self.layers[0](message.reshape(len(message), -1))))
        return jnp.einsum("rw,rcw->rc", heard, self.project(candidates.sum(axis=2)))


@dataclass(frozen=True, kw_only=True)
class InNNX(emjax.OneHot):
    form: str = extend.choice("bare bridge", "")

    values, candidates, vocab_size, width = 4, 4, 8, 32
    baseline, learning_rate, kl_weight, entropy_weight = "batch_mean", 5e-3, 0.0, 0.05

    def _made(self, kind):
        sizes = self.attributes * self.values, self.vocab_size, self.message_length, self.width
        if self.form == "bridge":
            return nnx.bridge.to_linen(kind, *sizes)
        return kind(*sizes, rngs=nnx.Rngs(0))

    def speaker(self):
        return self._made(Speaker)

    def listener(self):
        return self._made(Listener)
