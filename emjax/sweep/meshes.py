"""A mesh is the devices that one call computes on. Each has its own runs, and all the data."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_RUNS = "runs"


def mesh_of(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), (_RUNS,))


def platform_of(mesh: Mesh) -> str:
    return str(mesh.devices[0].platform)


def by_run(mesh: Mesh) -> Any:
    """The sharding of arrays [runs, ...]."""
    return _sharding(mesh, PartitionSpec(_RUNS))


def everywhere(mesh: Mesh) -> Any:
    """The sharding of arrays that all runs share."""
    return _sharding(mesh, PartitionSpec())


def _sharding(mesh: Mesh, spec: PartitionSpec) -> Any:
    if mesh.size == 1:
        return jax.sharding.make_single_device_sharding(mesh.devices[0])
    return NamedSharding(mesh, spec)


def on_each_device(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    """`function(contexts, states, *shared)`, which each device computes for its own runs.

    No device hears from another. Every result must have a first axis, along which they are joined.
    """
    if mesh.size == 1:
        return function

    def on_mesh(contexts: Any, states: Any, *shared: Any) -> Any:
        own, whole = PartitionSpec(_RUNS), PartitionSpec()
        specs = own, own, *[whole] * len(shared)
        # JAX's check would refuse a loop whose carry starts alike on all devices.
        each = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=own, check_vma=False)
        return each(contexts, states, *shared)

    return on_mesh
