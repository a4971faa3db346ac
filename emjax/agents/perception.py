"""The convolutional network that an image agent's speaker and listener share (Perkins, 2021)."""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from emjax.agents.convolution import convolve
from emjax.agents.normalization import rectify_and_normalize

_POOLED = (0, 3, 5, 7)
_MOMENTUM = 0.1  # of PyTorch's batch norm


def _max_pool(x: Array) -> Array:
    """2x2. On a CPU its gradient is cheaper than that of `nn.max_pool`."""
    n, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(n, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


class _Block(nn.Module):
    """A convolution, a ReLU, perhaps a max pool, and batch norm."""

    channels: int
    pooled: bool
    starts_as_in_pytorch = True

    @nn.compact
    def __call__(self, x: Array, training: bool) -> Array:
        size = (self.channels,)
        kernel = self.param("kernel", nn.linear.default_kernel_init, (3, 3, x.shape[-1], *size))
        bias, shift = (self.param(name, nn.initializers.zeros, size) for name in ("bias", "shift"))
        scale = self.param("scale", nn.initializers.ones, size)
        running = self.variable(
            "batch_stats", "moments", lambda: jnp.stack([jnp.zeros(size), jnp.ones(size)])
        )
        x = convolve(x, kernel)
        if self.pooled:  # before the bias and the ReLU: the same result, from a quarter of the work
            x = _max_pool(x)
        known = None if training else running.value
        x, moments = rectify_and_normalize(x, bias, scale, shift, known)
        if training:
            running.value = optax.incremental_update(moments, running.value, _MOMENTUM)
        return x


class Perception(nn.Module):
    """Images [..., height, width, 3] -> vectors [..., 8 * channels]."""

    channels: int  # of the first two layers; each later pair has twice as many

    @property
    def width(self) -> int:
        return 8 * self.channels

    @nn.compact
    def __call__(self, images: Array, training: bool | None = None) -> Array:
        """By default it is `training` whenever its running statistics may change."""
        if training is None:
            training = self.is_mutable_collection("batch_stats") and not self.is_initializing()
        x = images.reshape(-1, *images.shape[-3:])
        for layer in range(8):
            block = _Block(self.channels << layer // 2, layer in _POOLED, name=f"block{layer}")
            x = block(x, training)
        # Not x.max(). Its gradient looks for the values that equal the maximum, and XLA computes
        # batch norm again for that, rounded differently, so that many gradients are lost.
        x = x.reshape(len(x), -1, self.width)
        x = jnp.take_along_axis(x, x.argmax(axis=1, keepdims=True), axis=1)
        return x.reshape(*images.shape[:-3], self.width)
