"""One set of weights both speaks and listens. With --speakers=4, four such agents play each other.

python examples/symmetric.py --speakers=1,4 --seeds=4
"""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import extend


class Both(extend.Speaker):
    """It sees an object, and reads a symbol, in the same way in either role."""

    def setup(self) -> None:
        self.see, self.embed = nn.Dense(self.width), nn.Dense(self.width, use_bias=False)
        self.cell, self.output = nn.GRUCell(self.width), nn.Dense(self.vocab_size)

    def encode(self, objects: Array) -> Array:
        return self.see(objects.sum(axis=-2, keepdims=True))

    def start(self, encoded: Array) -> Array:
        return encoded[:, 0]

    def step(self, carry: Array, symbol: Array) -> tuple[Array, Array, None]:
        carry, hidden = self.cell(carry, self.embed(symbol))
        return carry, self.output(hidden), None

    def __call__(self, message: Array, candidates: Array) -> Array:  # type: ignore[override]
        """As the listener, it reads a whole message, and scores each candidate."""
        carry = jnp.zeros((len(message), self.width))
        for symbol in message.swapaxes(0, 1):
            carry, _, _ = self.step(carry, symbol)
        return jnp.einsum("rw,rcw->rc", carry, self.encode(candidates)[:, :, 0])


@dataclass(frozen=True, kw_only=True)
class Symmetric(emjax.OneHot):
    """The one-hot game, in which one agent has both roles. Its two gradients add up."""

    baseline = "batch_mean"
    entropy_weight = 0.03
    kl_weight = 0
    batch_size = 128
    learning_rate = 3e-3
    steps = 4000

    def agents(self) -> dict[str, Both]:
        return {"both": Both(self.vocab_size, self.message_length, self.width)}

    def roles(self) -> dict[str, str]:
        return {"speaker": "both", "listener": "both"}


if __name__ == "__main__":
    extend.main(Symmetric)
