"""How much memory a run needs, found without compiling, and how much there is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from jax.extend import core

from emjax.support import host_memory


class Footprint(NamedTuple):
    """Bytes."""

    state: int  # a run, all the time
    working: int  # a run, while a device computes on it
    shared: int  # a device, however many runs it has
    data: int = 0  # once, for devices that share one memory

    @property
    def held(self) -> int:
        """A run's state, with the two copies that saving or restoring it makes."""
        return 3 * self.state

    @property
    def alone(self) -> int:
        """All that a sweep of one run needs."""
        return self.data + self.on_device(1, 1)

    def on_device(self, held: int, computing: int) -> int:
        return self.shared + held * self.held + computing * self.working


def size(tree: Any) -> int:
    """The bytes in a tree of arrays or shapes."""
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


class Cost(NamedTuple):
    """Bytes of the values that a function computes."""

    peak: int  # The most at one time.
    work: int  # All of them. This stands for the function's time, very roughly.

    @classmethod
    def of(cls, jaxpr: core.Jaxpr) -> "Cost":
        return cls(_peak(jaxpr), _work(jaxpr))


def _work(jaxpr: core.Jaxpr) -> int:
    def of(equation: core.JaxprEqn) -> int:
        inner = sum(map(_work, core.jaxprs_in_params(equation.params)))
        trips = equation.params["length"] if equation.primitive.name == "scan" else 1
        return trips * inner or size([var.aval for var in equation.outvars])

    return sum(map(of, jaxpr.eqns))


def _peak(jaxpr: core.Jaxpr) -> int:
    """Holds each value until its last use. XLA fuses many away, so this errs on the high side."""
    needed = {var for var in jaxpr.outvars if isinstance(var, core.Var)}
    given = {*jaxpr.invars, *jaxpr.constvars}
    live, peak = size([var.aval for var in needed - given]), 0
    for equation in reversed(jaxpr.eqns):
        inputs = {var for var in equation.invars if isinstance(var, core.Var)} - given - needed
        needed |= inputs
        live += size([var.aval for var in inputs])
        inner = max(map(_peak, core.jaxprs_in_params(equation.params)), default=0)
        if equation.primitive.name.startswith(("gather", "scatter")):
            # XLA makes the indices again for each of the operand's axes, and then joins those.
            inner += 2 * equation.invars[0].aval.ndim * size(equation.invars[1].aval)  # type: ignore[attr-defined]
        peak = max(peak, live + inner)
        live -= size([var.aval for var in equation.outvars if var in needed])
    return peak


def ran_out(error: Exception) -> bool:
    words = ("resource_exhausted", "out of memory")
    return isinstance(error, MemoryError) or any(word in str(error).lower() for word in words)


def free(devices: Sequence[Any]) -> int:
    """The bytes that a sweep may take over all `devices`."""
    stats = devices[0].memory_stats() or {}
    if limit := stats.get("bytes_limit"):  # JAX has set aside the driver's share already.
        return int(0.95 * (limit - stats.get("bytes_in_use", 0)) * len(devices))
    return host_memory.available()
