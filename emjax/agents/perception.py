"""The convolutional network that an image agent's speaker and listener share (Perkins, 2021)."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

_POOLED = (0, 3, 5, 7)
_BatchNorm = partial(nn.BatchNorm, momentum=0.9, use_fast_variance=False)  # as in PyTorch


def _max_pool(x: Array) -> Array:
    """2x2. On a CPU its gradient is cheaper than that of `nn.max_pool`."""
    n, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(n, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


class Perception(nn.Module):
    """Images [..., height, width, 3] -> vectors [..., 8 * channels]."""

    channels: int  # of the first two layers; each later pair has twice as many

    @property
    def width(self) -> int:
        return 8 * self.channels

    @nn.compact
    def __call__(self, images: Array, training: bool = False) -> Array:
        x = images.reshape(-1, *images.shape[-3:])
        for layer in range(8):
            x = nn.Conv(self.channels << layer // 2, (3, 3), name=f"conv{layer}")(x)
            if layer in _POOLED:  # before the ReLU: the same result, from a quarter of the work
                x = _max_pool(x)
            x = _BatchNorm(not training, name=f"norm{layer}")(nn.relu(x))
        # Not x.max(). Its gradient looks for the values that equal the maximum, and XLA computes
        # batch norm again for that, rounded differently, so that many gradients are lost.
        x = x.reshape(len(x), -1, self.width)
        x = jnp.take_along_axis(x, x.argmax(axis=1, keepdims=True), axis=1)
        return x.reshape(*images.shape[:-3], self.width)
