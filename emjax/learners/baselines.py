"""Baselines, which lower the variance of REINFORCE."""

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
        advantages = {
            "none": reward,
            "batch_mean": reward - mean,
            "moving_average": reward - average,
            "standardized": (reward - mean) / (reward.std() + 1e-8),
        }
        return advantages[self.kind], optax.incremental_update(mean, average, 1 - self.decay)
