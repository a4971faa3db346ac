"""The arithmetic of a convolution's bias, ReLU and batch norm, and its faster order on a CPU."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

_EPSILON = 1e-5  # of PyTorch's batch norm


def _plain(
    x: Array,
    bias: Array,
    scale: Array,
    shift: Array,
    moments: Array | None,
    *,
    spread: Callable[[Array], Array] = lambda by_channel: by_channel,
    average: Callable[[Array], Array] = lambda x: x.mean(axis=(0, 1, 2)),
) -> tuple[Array, Array]:
    x = jax.nn.relu(x + spread(bias))
    mean = average(x) if moments is None else moments[0]
    x -= spread(mean)
    variance = average(x * x) if moments is None else moments[1]
    normalized = x * spread(scale * lax.rsqrt(variance + _EPSILON)) + spread(shift)
    return normalized, jnp.stack([mean, variance])


def _on_cpu(x: Array, *by_channel: Any) -> tuple[Array, Array]:
    """Sums over a few channels are slow on a CPU, so each image is one long row.

    Sums run down the rows first. The barriers stop XLA from joining the two stages again.
    """
    pixels = x.shape[1] * x.shape[2]

    def spread(by_channel: Array) -> Array:
        return lax.optimization_barrier(jnp.tile(by_channel, pixels))

    def average(rows: Array) -> Array:
        return lax.optimization_barrier(rows.mean(axis=0)).reshape(pixels, -1).mean(axis=0)

    rows, moments = _plain(x.reshape(len(x), -1), *by_channel, spread=spread, average=average)
    return rows.reshape(x.shape), moments


def rectify_and_normalize(
    x: Array, bias: Array, scale: Array, shift: Array, moments: Array | None
) -> tuple[Array, Array]:
    """Batch norm of `relu(x + bias)`, for x [n, height, width, channels].

    `moments` has the mean and the variance of each channel, or is None to use the batch's own.
    Those that were used are returned too.
    """
    return lax.platform_dependent(x, bias, scale, shift, moments, cpu=_on_cpu, default=_plain)
