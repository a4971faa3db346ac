"""The moments that batch norm needs, and their faster order on a CPU."""

import math

import jax.numpy as jnp
from jax import Array, lax


def _plain(x: Array) -> Array:
    return jnp.stack([x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))])


def _on_cpu(x: Array) -> Array:
    """Sums over a few channels are slow on a CPU, so each image is one long row.

    Sums run down the rows first. The barriers stop XLA from joining the two stages again.
    """
    rows, pixels = x.reshape(len(x), -1), x.shape[1] * x.shape[2]

    def average(rows: Array) -> Array:
        fewer = rows.reshape(math.gcd(len(x), 8), -1, rows.shape[1]).mean(axis=0)
        row = lax.optimization_barrier(lax.optimization_barrier(fewer).mean(axis=0))
        return row.reshape(pixels, -1).mean(axis=0)

    mean = average(rows)
    # The deviations sum to 0, so the variance has no gradient through the mean.
    centre = lax.optimization_barrier(jnp.tile(lax.stop_gradient(mean), pixels))
    return jnp.stack([mean, average(jnp.square(rows - centre))])


def moments_of(x: Array) -> Array:
    """The mean and the variance of each channel of x [n, height, width, channels]."""
    return lax.platform_dependent(x, cpu=_on_cpu, default=_plain)
