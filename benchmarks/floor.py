"""The arithmetic floor: how fast steps would run if they were all large matrix products."""

import contextlib
import functools
import itertools
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from emjax.authoring.assembly import assemble
from emjax.sweep.compilation import Compilation
from emjax.sweep.devices import Devices
from emjax.sweep.hosts import Hosts
from emjax.sweep.machine import Machine, Placement


def flops_of_a_step(point: Any) -> float:
    """As XLA counts them before it optimises, and with no CPU's widened convolutions."""
    job = assemble(point)
    learner, state = job.learner, Compilation(job).functions[0].shape.learner
    traced = jax.jit(learner.step).trace(jax.random.key(0), state, job.inputs.shapes())
    costs: Any = traced.lower(lowering_platforms=("tpu",)).cost_analysis()
    return float(costs["flops"])


def matrix_rate() -> float:
    """FLOPs a second in float32, over all devices at once: the best of some sizes and tries."""
    machine, rates = Machine.find(0, 0, Hosts()), []
    placement = Placement(count := machine.devices, 1)

    @jax.jit
    def powers(matrix: Any) -> Any:
        return jax.lax.fori_loop(
            0, 20, lambda _, x: jnp.dot(x, matrix, precision="highest"), matrix
        )

    def powers_of(matrices: list[jax.Array], index: int) -> jax.Array:
        return powers(matrices[index])

    with contextlib.closing(Devices(machine)) as devices:
        for n in (256, 512) if machine.is_cpu else (4096,):
            available = itertools.cycle(x for m in machine.meshes(placement) for x in m.devices)
            matrix = np.full((n, n), 1 / n, np.float32)
            matrices = [
                jax.device_put(matrix, device) for device in itertools.islice(available, count)
            ]
            for _ in range(10):
                began = time.perf_counter()
                devices.map(functools.partial(powers_of, matrices), range(count), count)
                rates.append(count * 20 * 2 * n**3 / (time.perf_counter() - began))
    return max(rates)
