"""The devices at hand, and how many runs fit on them.

A group of runs is cut into waves. A wave is one call of a compiled function. On accelerators it is
one program over all the group's devices, each of which has a `vmap` over `width` runs.

A CPU gains nothing from `vmap`, so there the width is 1. Each core counts as a device, and takes
the next wave when it is free. The compiled code then does not depend on the grid, and neither does
a run's rounding.
"""

import dataclasses
import math

import jax
from jax.sharding import Mesh

from emjax.support import files
from emjax.sweep import memory
from emjax.sweep.hosts import Hosts
from emjax.sweep.memory import Footprint
from emjax.sweep.meshes import mesh_of
from emjax.sweep.startup import cpu_cores, has_chosen_cpu_devices, start_jax

_WIDEST = 1024
_CPU_GROUP = 32  # runs: small enough that the first results of a long sweep come early
_CALLS_A_CPU_DEVICE = 32  # The most that XLA lets one run at the same time.


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a group trains.

    Attributes:
        devices: how many accelerators or cores compute it at once.
        width: the runs that each of those computes together.
        host: the index of its process.
        first: the index of the first of its accelerators, among that process's.
    """

    devices: int
    width: int
    host: int = 0
    first: int = 0

    @property
    def size(self) -> int:
        """The runs that are computed at once."""
        return self.devices * self.width

    @property
    def chips(self) -> range:
        return range(self.first, self.first + self.devices)


@dataclasses.dataclass(frozen=True)
class Machine:
    """The devices of a process, and their memory. Every process has as many, and as much."""

    platform: str
    devices: int
    memory: int  # bytes, over a process's devices
    vectorize: int  # the width, or 0 to choose
    processes: int = 1
    has_bfloat16: bool = True

    @classmethod
    def find(cls, memory_gb: float, vectorize: int, hosts: Hosts) -> "Machine":
        start_jax()
        devices = jax.local_devices()
        budget = int(memory_gb * files.GIB) or min(hosts.gather(memory.free(devices)))
        # NVIDIA's cards have multiplied in bfloat16 since Ampere. AMD's have no such number.
        generations = [str(getattr(x, "compute_capability", "")).split(".")[0] for x in devices]
        old = any(x.isdigit() and int(x) < 8 for x in generations)
        has_bfloat16 = not any(hosts.gather(old))
        platform, count = devices[0].platform, len(devices)
        if platform == "cpu" and hosts.processes == 1 and not has_chosen_cpu_devices():
            count = cpu_cores()  # JAX began with one device, before emjax could ask for more.
        return cls(platform, count, budget, vectorize, hosts.processes, has_bfloat16)

    @property
    def is_cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def takes_strides(self) -> bool:
        """Whether a compiled loop of unknown length waits for the host at each trip."""
        return self.platform == "gpu"

    @property
    def widest(self) -> int:
        return self.vectorize or (1 if self.is_cpu else _WIDEST)

    def meshes(self, placement: Placement) -> list[Mesh]:
        """The meshes that a group's waves are dealt to in turn.

        Calls from several threads to one CPU device run side by side, and need one compilation.
        """
        if not self.is_cpu:
            return [mesh_of([jax.local_devices()[chip] for chip in placement.chips])]
        needed = math.ceil(placement.devices / _CALLS_A_CPU_DEVICE)
        return [mesh_of([device]) for device in jax.local_devices()[:needed]]

    def calls_at_once(self, placement: Placement) -> int:
        """How many of a group's waves are computed at the same time."""
        return placement.devices if self.is_cpu else 1

    def place(self, runs: int, footprint: Footprint, most: int = 0) -> Placement | None:
        """The fastest placement that fits, on at `most` so many devices if that is given."""
        devices = min(most or self.devices, runs)
        width = min(self.widest, math.ceil(runs / devices))
        while True:
            waves = math.ceil(runs / (devices * width))  # on each device
            width = math.ceil(runs / (devices * waves))
            used = min(devices, math.ceil(runs / width))
            # A CPU's devices share one memory, so there a large run can have an idle core's part.
            room = (self.memory - footprint.data) // (used if self.is_cpu else self.devices)
            if footprint.on_device(waves * width, width) <= room:
                return Placement(used, width)
            if width > 1:
                width = math.ceil(width / 2)
            elif self.is_cpu and devices > 1:
                devices -= 1
            else:
                return None

    def smaller(self, placement: Placement) -> Placement | None:
        """A placement that computes on fewer runs at once, if that could free any memory."""
        if placement.width > 1:
            return dataclasses.replace(placement, width=math.ceil(placement.width / 2))
        if self.is_cpu and placement.devices > 1:
            return dataclasses.replace(placement, devices=math.ceil(placement.devices / 2))
        return None

    def group_size(self, footprint: Footprint) -> int:
        """The most runs that a process holds in one group. At least 1."""
        free = self.memory - footprint.data
        room = free // self.devices - footprint.shared
        width = min(self.widest, room // (footprint.held + footprint.working))
        if width < 1:
            return max(free // footprint.on_device(1, 1), 1) if self.is_cpu else 1
        fitting = (room - width * footprint.working) // (width * footprint.held)
        wanted = math.ceil(_CPU_GROUP / (self.devices * width))
        return self.devices * width * min(fitting, wanted)
