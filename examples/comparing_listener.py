"""A new listener, which judges each candidate by how it differs from the others in its round.

python examples/comparing_listener.py --contrast=0,1 --seeds=4
"""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import extend


class ComparingListener(nn.Module):
    width: int
    contrast: float

    @nn.compact
    def __call__(self, message: Array, candidates: Array) -> Array:
        """Scores candidates [rounds, k, parts, features] for a message [rounds, length, vocab]."""
        rounds, count = candidates.shape[:2]
        heard = nn.Dense(self.width)(message.reshape(rounds, -1))
        heard = nn.Dropout(0.1)(heard)  # emjax turns it on in training, and off in testing.
        seen = nn.Dense(self.width)(candidates.reshape(rounds, count, -1))
        seen = jnp.tanh(seen - self.contrast * seen.mean(axis=1, keepdims=True))
        return jnp.einsum("rw,rkw->rk", heard, seen)


@dataclass(frozen=True, kw_only=True)
class Comparing(emjax.OneHot):
    """The one-hot game with a listener that compares. --arch chooses the speaker alone."""

    contrast: float = extend.setting(1.0, "How much of the candidates' mean is taken from each.")

    arch = "gru"
    baseline = "batch_mean"
    learning_rate = 2e-3
    steps = 3000

    def listener(self) -> ComparingListener:
        return ComparingListener(self.width, self.contrast)


if __name__ == "__main__":
    extend.main(Comparing)
