"""Baselines, which lower the variance of REINFORCE."""

import jax.numpy as jnp
import optax
from flax import struct
from jax import Array


class Baseline(struct.PyTreeNode):
    kind: str = struct.field(pytree_node=False)
    decay: float

    def __call__(self, reward: Array, average: Array) -> tuple[Array, Array]:
        """The advantage of each reward [rounds], and the next moving average."""
        mean = reward.mean()
        # The average from before this batch does not depend on its samples, so adds no bias.
        baselines = {"none": jnp.float32(0), "batch_mean": mean, "moving_average": average}
        return reward - baselines[self.kind], optax.incremental_update(
            mean, average, 1 - self.decay
        )
