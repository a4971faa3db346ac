"""The convolutional network that an image agent's speaker and listener share (Perkins, 2021)."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array, lax

from emjax.agents.convolution import Weights, layer
from emjax.agents.normalization import moments_of

_POOLED = (0, 3, 5, 7)
_MOMENTUM, _EPSILON = 0.1, 1e-5  # of PyTorch's batch norm


class _Activations(NamedTuple):
    """The array `values * scale + shift`. The next layer computes that as it reads the values."""

    values: Array
    scale: Array
    shift: Array


class _Block(nn.Module):
    """A convolution, a ReLU, perhaps a max pool, and batch norm."""

    channels: int
    pooled: bool
    starts_as_in_pytorch = True

    @nn.compact
    def __call__(self, x: _Activations, training: bool) -> _Activations:
        size, inputs = (self.channels,), len(x.scale)
        kernel = self.param("kernel", nn.linear.default_kernel_init, (3, 3, inputs, *size))
        bias, shift = (self.param(name, nn.initializers.zeros, size) for name in ("bias", "shift"))
        scale = self.param("scale", nn.initializers.ones, size)
        running = self.variable(
            "batch_stats", "moments", lambda: jnp.stack([jnp.zeros(size), jnp.ones(size)])
        )
        values = layer(x.values, Weights(x.scale, x.shift, kernel, bias), self.pooled)
        mean, variance = moments = moments_of(values) if training else running.value
        if training:
            running.value = optax.incremental_update(moments, running.value, _MOMENTUM)
        factor = scale * lax.rsqrt(variance + _EPSILON)
        return _Activations(values, factor, shift - mean * factor)


class Perception(nn.Module):
    """Images [..., height, width, 3] -> vectors [..., width], with each channel's maximum.

    Attributes:
        channels: those of the first two layers. Each later pair has twice as many.
        layers: how many of the paper's eight it has, from the first.
    """

    channels: int
    layers: int = 8

    @property
    def width(self) -> int:
        return self.channels << (self.layers - 1) // 2

    @nn.compact
    def __call__(self, images: Array, training: bool | None = None) -> Array:
        """By default it is `training` whenever its running statistics may change."""
        if training is None:
            training = self.is_mutable_collection("batch_stats") and not self.is_initializing()
        colours = images.shape[-1]
        found = _Activations(
            images.reshape(-1, *images.shape[-3:]), jnp.ones(colours), jnp.zeros(colours)
        )
        for number in range(self.layers):
            block = _Block(self.channels << number // 2, number in _POOLED, name=f"block{number}")
            found = block(found, training)
        x = found.values * found.scale + found.shift
        # Not x.max(). Its gradient looks for the values that equal the maximum, and XLA computes
        # batch norm again for that, rounded differently, so that many gradients are lost.
        x = x.reshape(len(x), -1, self.width)
        x = jnp.take_along_axis(x, x.argmax(axis=1, keepdims=True), axis=1)
        return x.reshape(*images.shape[:-3], self.width)
