"""The arithmetic floor: how fast steps would run if they were all large matrix products."""

import contextlib
import functools
import itertools
import math
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from emjax.authoring.assembly import assemble
from emjax.sweep.compilation import Compilation
from emjax.sweep.devices import Devices
from emjax.sweep.hosts import Hosts
from emjax.sweep.machine import Machine, Placement


def _flops(jaxpr: Any) -> float:
    """Those of the matrix products and the convolutions. Of branches, the cheapest counts."""

    def of(equation: Any) -> float:
        name, params = equation.primitive.name, equation.params
        if name == "dot_general":
            left, ((summed, _), _) = equation.invars[0].aval, params["dimension_numbers"]
            terms = math.prod(left.shape[axis] for axis in summed)
        elif name == "conv_general_dilated":
            kernel = equation.invars[1].aval
            terms = kernel.size // kernel.shape[params["dimension_numbers"].rhs_spec[0]]
        else:
            inner = [_flops(x) for x in core.jaxprs_in_params(params)]
            return min(inner) if name == "cond" else sum(inner) * params.get("length", 1)
        return 2.0 * terms * equation.outvars[0].aval.size

    return sum(map(of, jaxpr.eqns))


def flops_of(point: Any, method: str = "step", phase: int = 0) -> float:
    """The arithmetic of a learner's `step` or `evaluate`, shortcuts included."""
    job = assemble(point)
    state = Compilation(job).functions[phase].shape.learner
    function = getattr(job.phases[phase].learner, method)
    closed = jax.make_jaxpr(function)(jax.random.key(0), state, job.inputs.shapes())
    return _flops(dce_jaxpr(closed.jaxpr, [True] * len(closed.jaxpr.outvars))[0])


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
