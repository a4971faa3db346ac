"""A new channel, which sends bounded real vectors through Gaussian noise instead of symbols.

python examples/continuous_channel.py --deviation=0.1,2 --seeds=4
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import channels, extend


@dataclass(frozen=True)
class Gaussian(channels.Channel):
    """It has no `log_prob`, so the speaker learns from the listener's gradient."""

    deviation: float
    continuous = True

    def send(self, key: Array, logits: Array, step: Array) -> Array:
        return self.test(logits) + self.deviation * jax.random.normal(key, logits.shape)

    def test(self, logits: Array) -> Array:
        return jnp.tanh(logits)


@dataclass(frozen=True, kw_only=True)
class Continuous(emjax.OneHot):
    """The one-hot game on a continuous channel. --vocab_size is the length of each vector."""

    deviation: float = extend.setting(0.3, "The deviation of the noise in training.")

    arch = "gru"
    vocab_size = 4
    learning_rate = 2e-3
    steps = 2000

    def channel(self) -> Gaussian:
        return Gaussian(self.deviation)


if __name__ == "__main__":
    extend.main(Continuous)
