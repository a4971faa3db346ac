"""Puts runs on devices.

A group of runs is cut into waves. A wave is one call: `shard_map` over the devices, and on each a
`vmap` over `width` runs. A CPU gains nothing from `vmap`, so there the width is 1 and each core is
a device. The compiled code then does not depend on the grid, and neither does a run's rounding.
"""

import dataclasses
import functools
import math
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from emjax import files
from emjax.sweep import memory
from emjax.sweep.hosts import Hosts
from emjax.sweep.memory import Footprint
from emjax.sweep.startup import start_jax

_EACH, _SHARED = PartitionSpec("runs"), PartitionSpec()
_WIDEST = 1024
_CPU_GROUP = 32  # runs: small enough that the first results of a long sweep come early


@functools.cache
def _compiler_options() -> dict[str, Any]:
    """But for those that the user has chosen."""
    if jax.default_backend() != "cpu":
        return {}
    # LLVM's highest level takes a third longer, for code that is no faster.
    options: dict[str, Any] = {"xla_backend_optimization_level": 2}
    if jax.__version_info__ < (0, 12):  # YNNPACK has the fastest products, but slow reductions
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    chosen = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in options.items() if f"--{name}=" not in chosen}


@dataclasses.dataclass(frozen=True)
class Placement:
    devices: int  # of each process
    width: int
    processes: int = 1

    @property
    def size(self) -> int:
        """The runs in a wave."""
        return self.processes * self.devices * self.width

    def smaller(self) -> "Placement | None":
        """One that computes on fewer runs at once. Processes cannot agree on that in mid-step."""
        if self.processes > 1:
            return None
        if self.width > 1:
            return Placement(self.devices, math.ceil(self.width / 2))
        # Only a CPU's devices share their memory.
        fewer = self.devices > 1 and jax.default_backend() == "cpu"
        return Placement(math.ceil(self.devices / 2), 1) if fewer else None

    @property
    def _mesh(self) -> Mesh:
        processes = range(self.processes) if self.processes > 1 else [jax.process_index()]
        return Mesh(np.ravel([jax.local_devices(p)[: self.devices] for p in processes]), ("runs",))

    def _put(self, tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self._mesh, spec)
        if self.processes == 1:
            return jax.device_put(tree, sharding)
        # Every process has the whole tree. `device_put` would send it around to make sure.
        arrays = jax.tree.map(np.asarray, tree)
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), arrays
        )

    def share(self, tree: Any) -> Any:
        """`tree` on every device. CPU devices all read an aligned NumPy array in place."""
        return self._put(tree, _SHARED)

    def wave(self, tree: Any) -> Any:
        """Puts arrays [runs, ...] on the devices. Copies of the last run fill up the wave."""
        filled = jax.tree.map(lambda x: x[np.minimum(np.arange(self.size), len(x) - 1)], tree)
        return self._put(filled, _EACH)

    def join(self, waves: list[Any], runs: list[int]) -> Any:
        """Joins waves, which have so many real `runs` each, as NumPy arrays on every process."""
        if self.processes > 1:  # one at a time: collectives that overlap can deadlock
            gather = jax.jit(_unchanged, out_shardings=NamedSharding(self._mesh, _SHARED))
            waves = [jax.device_get(gather(wave)) for wave in waves]
        real = (take(x, slice(n)) for x, n in zip(jax.device_get(waves), runs, strict=True))
        return jax.tree.map(lambda *parts: np.concatenate(parts), *real)

    def compile(self, function: Callable[..., Any], donate: bool = False) -> Callable[..., Any]:
        """Lifts `function(context, state, *shared)` from a run to a wave."""

        def on_device(context: Any, state: Any, shared: tuple[Any, ...]) -> Any:
            if self.width > 1:
                return jax.vmap(lambda *run: function(*run, *shared))(context, state)
            return take(function(*take((context, state), 0), *shared), None)

        specs = (_EACH, _EACH, _SHARED)
        # The check refuses loops whose first carry is a constant.
        sharded = jax.shard_map(
            on_device, mesh=self._mesh, in_specs=specs, out_specs=_EACH, check_vma=False
        )
        jitted = jax.jit(
            sharded, donate_argnums=(1,) if donate else (), compiler_options=_compiler_options()
        )
        return lambda context, state, *shared: jitted(context, state, shared)


def _unchanged(tree: Any) -> Any:
    return tree


def take(tree: Any, index: Any) -> Any:
    """Indexes the first axis of every array."""
    return jax.tree.map(lambda x: x[index], tree)


@dataclasses.dataclass(frozen=True)
class Machine:
    """The devices at hand, and what fits on them. Each process has as many, and as much memory."""

    platform: str
    devices: int
    memory: int  # bytes, over a process's devices
    vectorize: int  # the width, or 0 to choose
    processes: int = 1

    @classmethod
    def find(cls, memory_gb: float, vectorize: int, hosts: Hosts) -> "Machine":
        start_jax()
        devices = jax.local_devices()
        budget = int(memory_gb * files.GIB) or -int(hosts.most(-memory.free(devices))[0])
        return cls(devices[0].platform, len(devices), budget, vectorize, hosts.processes)

    def place(self, runs: int, footprint: Footprint) -> Placement | None:
        """The fastest placement that fits, or None."""
        runs = math.ceil(runs / self.processes)
        cpu = self.platform == "cpu"
        widest = self.vectorize or (1 if cpu else _WIDEST)
        # XLA rounds differently when it compiles for one device, so a lone run takes two cores.
        fewest = 2 if cpu else 1
        devices = min(self.devices, max(runs, fewest))
        width = min(widest, math.ceil(runs / devices))
        while True:
            waves = math.ceil(runs / (devices * width))
            used = max(math.ceil(runs / (waves * width)), min(fewest, devices))
            # A CPU's devices share one memory, so there a large run can have an idle core's part.
            room = (self.memory - footprint.data) // (used if cpu else self.devices)
            if footprint.on_device(waves * width, width) <= room:
                return Placement(used, width, self.processes)
            if width > 1:
                width = math.ceil(width / 2)
            elif cpu and devices > 1:
                devices -= 1
            else:
                return None

    def group_size(self, footprint: Footprint) -> int:
        """How many runs to hold at once while keeping the devices busy. At least 1."""
        free = self.memory - footprint.data
        room = free // self.devices - footprint.shared
        width = self.vectorize or (1 if self.platform == "cpu" else _WIDEST)
        width = min(width, room // (footprint.held + footprint.working))
        if width < 1:
            alone = free // footprint.on_device(1, 1) if self.platform == "cpu" else 1
            return self.processes * max(alone, 1)
        fitting = (room - width * footprint.working) // (width * footprint.held)
        wanted = math.ceil(_CPU_GROUP / (self.devices * width))
        return self.processes * self.devices * width * min(fitting, wanted)
