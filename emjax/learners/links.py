"""How messages travel in training, and so how a speaker learns."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import Array

from emjax import channels


class Link(struct.PyTreeNode):
    """Under "rl" the speaker learns by REINFORCE. Other kinds pass it the listener's gradient."""

    kind: str = struct.field(pytree_node=False)
    temperature: float
    final_temperature: float
    cooling_steps: int  # 0 keeps the first temperature
    noise: float | None  # None draws none
    length_cost: float

    def temperature_at(self, step: Any) -> Array:
        """It changes by the same factor each step, and then stays."""
        progress = jnp.minimum(step, self.cooling_steps) / jnp.maximum(self.cooling_steps, 1)
        return self.temperature * (self.final_temperature / self.temperature) ** progress

    def channel(self, key: Array, shape: tuple[int, int, int], step: Any) -> channels.Channel:
        if self.kind == "softmax":
            return channels.soft
        if self.kind == "rl":
            return channels.sampled(key, shape)
        straight = self.kind == "straight_through"
        return channels.gumbel(key, shape, self.temperature_at(step), straight)
