"""A 3x3 convolution for images with few channels, in the order that XLA's CPU kernels like."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

_BUSY = 32  # output channels that fill the matrix kernel's registers


def _plain(x: Array, kernel: Array, stride: int = 1) -> Array:
    axes = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, kernel, (1, stride), [(1, 1)] * 2, dimension_numbers=axes)


def _wide(x: Array, kernel: Array) -> Array:
    """Neighbouring pixels' outputs are computed as the channels of one, from shifted kernels."""
    outputs = kernel.shape[-1]
    pixels = math.gcd(x.shape[2], max(1, _BUSY // outputs))
    shifted = [
        jnp.pad(kernel, [(0, 0), (i, pixels - 1 - i), (0, 0), (0, 0)]) for i in range(pixels)
    ]
    return _plain(x, jnp.concatenate(shifted, axis=-1), pixels).reshape(*x.shape[:3], outputs)


def _gradients(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = saved
    n, height, width, channels = x.shape
    # The kernel's gradient is a convolution of x with its first and last axes swapped. XLA's own
    # transpose misses the cache on every number. Moving whole pixels, and then multiplying by
    # the identity, does not. The barriers stop XLA from joining the two again.
    rows, identity = lax.optimization_barrier((x.transpose(1, 2, 0, 3), jnp.eye(channels)))
    swapped = (identity @ rows.reshape(-1, channels).T).reshape(channels, height, width, n)
    of_kernel = _plain(swapped, cotangent.transpose(1, 2, 0, 3)).transpose(1, 2, 0, 3)
    return _wide(cotangent, kernel[::-1, ::-1].swapaxes(2, 3)), of_kernel


_on_cpu = jax.custom_vjp(_wide)
_on_cpu.defvjp(lambda x, kernel: (_wide(x, kernel), (x, kernel)), _gradients)


def convolve(x: Array, kernel: Array) -> Array:
    """[n, height, width, inputs] with [3, 3, inputs, outputs], padded to keep the size."""
    return lax.platform_dependent(x, kernel, cpu=_on_cpu, default=_plain)
