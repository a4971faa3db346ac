"""The arithmetic floor: how fast steps would run if they were all large matrix products."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from emjax.sweep.compilation import Compilation
from emjax.sweep.placement import Placement


def flops_of_a_step(point: Any) -> float:
    """As XLA counts them before it optimises, and with no CPU's widened convolutions."""
    learner, state = point.phases()[0].learner, Compilation(point).functions[0].shape.learner
    traced = jax.jit(learner.step).trace(jax.random.key(0), state, point.shapes_of_data())
    costs: Any = traced.lower(lowering_platforms=("tpu",)).cost_analysis()
    return float(costs["flops"])


def matrix_rate() -> float:
    """FLOPs a second in float32, over all devices at once: the best of some sizes and tries."""
    placement, rates = Placement(jax.local_device_count(), 1), []

    def powers(_: None, matrix: Any) -> Any:
        return jax.lax.fori_loop(
            0, 20, lambda _, x: jnp.dot(x, matrix, precision="highest"), matrix
        )

    multiply = placement.compile(powers)
    for n in (256, 512) if jax.default_backend() == "cpu" else (4096,):
        matrices = np.full((placement.size, n, n), 1 / n, np.float32)
        wave = placement.wave(matrices)
        for _ in range(10):
            began = time.perf_counter()
            multiply(None, wave).block_until_ready()
            rates.append(placement.size * 20 * 2 * n**3 / (time.perf_counter() - began))
    return max(rates)
