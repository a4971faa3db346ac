"""A layer of a convolutional network with few channels, and its faster order on a CPU."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

_BUSY = 32  # output channels that fill the matrix kernel's registers
_IMAGES_AT_ONCE = 8  # These fill a vector register in the kernel's gradient.
_CACHED = 2**20  # numbers, which a processor's cache holds
_KEPT = "kept for the gradient"


class Weights(NamedTuple):
    """A layer's. Its input is first scaled and shifted, which is the batch norm of the one before.

    Attributes:
        scale, shift: [inputs].
        kernel: [3, 3, inputs, outputs].
        bias: [outputs].
    """

    scale: Array
    shift: Array
    kernel: Array
    bias: Array


class _Ways(NamedTuple):
    """How the parts of a layer are computed. `by_channel(f, x, *vectors)` is `f(x, *vectors)`."""

    convolve: Callable[[Array, Array], Array]
    pool: Callable[[Array], Array]
    by_channel: Callable[..., Array]


def layer(x: Array, weights: Weights, pooled: bool) -> Array:
    """A 3x3 convolution of x [n, height, width, inputs], perhaps a 2x2 max pool, and a ReLU."""
    plain = _Ways(_convolved, _max_pool, lambda function, *arrays: function(*arrays))
    return lax.platform_dependent(
        x,
        weights,
        cpu=partial(_on_cpu, pooled=pooled),
        default=partial(_layer, pooled=pooled, ways=plain),
    )


def _layer(x: Array, weights: Weights, pooled: bool, ways: _Ways) -> Array:
    x = ways.by_channel(lambda x, scale, shift: x * scale + shift, x, weights.scale, weights.shift)
    x = ways.convolve(x, weights.kernel)
    if pooled:  # Before the bias and the ReLU, it gives the same result from a quarter of the work.
        x = ways.pool(x[:, : x.shape[1] // 2 * 2, : x.shape[2] // 2 * 2])
    return ways.by_channel(_rectified, x, weights.bias)


def _rectified(x: Array, bias: Array) -> Array:
    return jnp.where(checkpoint_name(x + bias <= 0, _KEPT), 0, x + bias)


def _convolved(x: Array, kernel: Array, stride: int = 1, padding: int = 1) -> Array:
    axes, margins = ("NHWC", "HWIO", "NHWC"), [(padding, padding)] * 2
    return lax.conv_general_dilated(x, kernel, (1, stride), margins, dimension_numbers=axes)


def _squares(x: Array) -> Array:
    n, height, width, channels = x.shape
    return x.reshape(n, height // 2, 2, width // 2, 2, channels)


def _max_pool(x: Array) -> Array:
    return _squares(x).max(axis=(2, 4))


# The rest is for a CPU. Its barriers stop XLA from joining two steps that are faster apart.

_apart = lax.optimization_barrier


def _on_cpu(x: Array, weights: Weights, pooled: bool) -> Array:
    """Large images go through a few at a time, so that all but the result stays in the cache."""
    ways = _Ways(_widely_convolved, _largest_corner, _along_rows)
    whole = partial(_layer, weights=weights, pooled=pooled, ways=ways)
    if math.prod(x.shape[:3]) * len(weights.bias) <= _CACHED:
        return whole(x)
    policy = jax.checkpoint_policies.save_only_these_names(_KEPT)
    groups = x.reshape(-1, math.gcd(len(x), _IMAGES_AT_ONCE), *x.shape[1:])
    found = lax.map(jax.checkpoint(whole, prevent_cse=False, policy=policy), groups)
    return found.reshape(len(x), *found.shape[2:])


def _along_rows(function: Callable[..., Array], x: Array, *vectors: Array) -> Array:
    """A few channels do not fill a vector register, and a whole row of pixels does."""
    tiled = (_apart(jnp.tile(vector, x.shape[2])) for vector in vectors)
    rows = _apart(x.reshape(-1, x.shape[2] * x.shape[3]))
    return _apart(function(rows, *tiled)).reshape(x.shape)


def _corners(x: Array) -> list[Array]:
    return [_squares(x)[:, :, row, :, column] for row in (0, 1) for column in (0, 1)]


@jax.custom_jvp
def _largest_corner(x: Array) -> Array:
    """A max pool whose gradient needs only a byte for each square: which corner was the largest."""
    a, b, c, d = _corners(x)
    return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))


@_largest_corner.defjvp
def _with_tangent(values: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    a, b, c, d = _corners(values[0])
    n, height, width, channels = a.shape
    is_lower = jnp.maximum(c, d) > jnp.maximum(a, b)
    largest = checkpoint_name(jnp.where(is_lower, 2 + jnp.int8(d > c), jnp.int8(b > a)), _KEPT)
    # Each pair of rows of pixels is compared with the corner that each of its numbers is in.
    wanted = _apart(jnp.repeat(_apart(largest), 2, axis=2)).reshape(n, height, 1, -1)
    corners = np.tile(np.arange(4, dtype=np.int8).reshape(2, 2).repeat(channels, axis=1), width)
    rows = _apart(tangents[0].reshape(n, height, 2, -1))
    chosen = _apart(jnp.where(wanted == corners, rows, 0).sum(axis=2))
    tangent = _apart(chosen.reshape(n, height, width, 2, channels).sum(axis=3))
    return _largest_corner(values[0]), tangent


def _wide(x: Array, kernel: Array) -> Array:
    """Neighbouring pixels' outputs are computed as the channels of one, from shifted kernels."""
    outputs = kernel.shape[-1]
    pixels = math.gcd(x.shape[2], max(1, _BUSY // outputs))
    shifted = jnp.concatenate(
        [jnp.pad(kernel, [(0, 0), (i, pixels - 1 - i), (0, 0), (0, 0)]) for i in range(pixels)], -1
    )
    if x.shape[1] * x.shape[2] > math.prod(shifted.shape[:2]):
        return _convolved(x, shifted, pixels).reshape(*x.shape[:3], outputs)
    # XLA would swap the kernel with an image that is no larger, which is far slower.
    padded = _apart(jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]))
    return _convolved(padded, shifted, pixels, padding=0).reshape(*x.shape[:3], outputs)


def _gradients(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """Both are convolutions in the one layout for which XLA has a fast kernel inside a loop."""

    def transposed(array: Array, *axes: int) -> Array:
        return _apart(_apart(array).transpose(axes))

    x, kernel = saved
    of_kernel = _convolved(transposed(x, 3, 1, 2, 0), transposed(cotangent, 1, 2, 0, 3))
    flipped = _apart(kernel[::-1, ::-1].swapaxes(2, 3))
    return _wide(cotangent, flipped), transposed(of_kernel, 1, 2, 0, 3)


_widely_convolved = jax.custom_vjp(_wide)
_widely_convolved.defvjp(lambda x, kernel: (_wide(x, kernel), (x, kernel)), _gradients)
