"""A new speaker: each place in the message has a query that picks what to talk about.

python examples/slot_speaker.py --sharpness=1,4 --baseline=batch_mean --seeds=4
"""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import extend

Carry = tuple[Array, int]  # the encoded objects, and the place in the message


class SlotSpeaker(extend.Speaker):
    sharpness: float = 1.0

    def setup(self) -> None:
        self.project = nn.Dense(self.width)
        self.queries = nn.Dense(self.message_length, use_bias=False)
        self.output = nn.Dense(self.vocab_size)

    def encode(self, objects: Array) -> Array:
        return nn.gelu(self.project(objects))

    def start(self, encoded: Array) -> Carry:
        return encoded, 0

    def step(self, carry: Carry, symbol: Array) -> tuple[Carry, Array, Array]:
        """It ignores `symbol`, the last thing that it said."""
        encoded, place = carry
        weights = nn.softmax(self.sharpness * self.queries(encoded)[..., place])
        read = jnp.sum(weights[..., None] * encoded, axis=1)
        return (encoded, place + 1), self.output(read), weights


@dataclass(frozen=True, kw_only=True)
class Slots(emjax.OneHot):
    """The one-hot game with a slot speaker. --arch chooses the listener alone."""

    sharpness: float = extend.setting(4.0, "What the attention scores are multiplied by.")

    def speaker(self) -> SlotSpeaker:
        return SlotSpeaker(self.vocab_size, self.message_length, self.width, self.sharpness)


if __name__ == "__main__":
    extend.main(Slots)
