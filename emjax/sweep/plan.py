"""Sorts a sweep's runs into groups that share a compilation, and spreads those over the devices."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from emjax.job import Job
from emjax.support.errors import Error
from emjax.support.files import readable
from emjax.sweep.compilation import Compilation, compilations_of, largest
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.machine import Machine, Placement
from emjax.sweep.memory import Footprint


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """Runs that train in step, in one process, and share a checkpoint.

    Attributes:
        number: its place among the groups of the sweep, from 0.
        compilations: one for each run. They are all the same, unless an earlier command made the
            group from runs that can no longer share one.
    """

    number: int
    runs: list[Run]
    compilations: list[Compilation]
    footprint: Footprint
    placement: Placement = Placement(1, 1)  # noqa: RUF009

    @property
    def work(self) -> int:
        return len(self.runs) * self.compilations[0].work

    @property
    def rounds(self) -> int:
        """The waves that each of its devices computes one after another."""
        return math.ceil(len(self.runs) / self.placement.size)

    @property
    def bytes(self) -> int:
        """The memory that it needs."""
        footprint, width = self.footprint, self.placement.width
        each = footprint.on_device(self.rounds * width, width)
        return footprint.data + self.placement.devices * each


def plan(sweep: Sweep, machine: Machine, stored: list[list[Run]]) -> list[Group]:
    """The `stored` groups of an earlier command, then new ones for the runs that they lack."""
    if not machine.has_bfloat16 and "bfloat16" in sweep.axes["precision"]:
        raise Error(
            "--precision=bfloat16 needs a GPU of NVIDIA's Ampere generation or later, and this one "
            "is older. Use --precision=float32."
        )
    compilations = compilations_of(sweep.jobs)
    for job, compilation in zip(sweep.jobs, compilations, strict=True):
        _check_fits(job, _footprint([compilation], machine), machine)

    known = {run for runs in stored for run in runs}
    missing = defaultdict(list)
    for run in sweep.runs:
        if run not in known:
            missing[compilations[run.setting]].append(run)
    members = list(stored)
    hosts = _hosts_for({x: len(runs) * x.work for x, runs in missing.items()}, machine.processes)
    for compilation, runs in missing.items():
        size = machine.group_size(_footprint([compilation], machine))
        count = min(
            len(runs), hosts[compilation] * math.ceil(len(runs) / (hosts[compilation] * size))
        )
        members += [[runs[i] for i in part] for part in np.array_split(range(len(runs)), count)]

    groups = []
    for number, runs in enumerate(members):
        own = [compilations[run.setting] for run in runs]
        groups.append(Group(number, runs, own, _footprint(own, machine)))
    return spread(groups, machine)


def _hosts_for(work: dict[Compilation, int], processes: int) -> dict[Compilation, int]:
    """How many hosts each compilation's runs are divided between, so that every host has some."""
    hosts = dict.fromkeys(work, 1)
    while 0 < sum(hosts.values()) < processes:
        hosts[max(work, key=lambda compilation: work[compilation] / hosts[compilation])] += 1
    return hosts


def spread(groups: Sequence[Group], machine: Machine) -> list[Group]:
    """The `groups`, each placed on the host and the chips that have the least work so far.

    In a host, the groups of one compilation take turns on the same chips, and so share their code.
    """
    sizes = defaultdict(list)
    for group in groups:
        sizes[group.compilations[0]].append(len(group.runs))
    loads, placed = np.zeros((machine.processes, machine.devices)), {}
    firsts: dict[tuple[Compilation, int, int], int] = {}  # By the host, and the number of chips.
    together = sum(map(sum, list(sizes.values())[: loads.size]))  # Runs that train side by side.
    for group in sorted(groups, key=lambda group: -group.work):
        alike = sizes[compilation := group.compilations[0]]
        # Groups that differ by one run get waves of one width, which are compiled once.
        runs = len(group.runs) + (len(group.runs) + 1 in alike)
        placement = _placement(group, runs, loads.size * sum(alike) // together, machine)
        # Any core of a CPU takes any wave.
        width = machine.devices if machine.is_cpu else placement.devices
        windows = np.lib.stride_tricks.sliding_window_view(loads, width, axis=1).max(axis=-1)
        host, first = map(int, np.unravel_index(windows.argmin(), windows.shape))
        first = firsts.setdefault((compilation, host, width), first)
        loads[host, first : first + width] = windows[host, first] + group.work / width
        placed[group] = dataclasses.replace(placement, host=host, first=first)
    return [dataclasses.replace(group, placement=placed[group]) for group in groups]


def _placement(group: Group, runs: int, share: int, machine: Machine) -> Placement:
    """On the group's `share` of the accelerators, or on as many as it needs for one wave each."""
    fewest = machine.devices if machine.is_cpu else min(max(share, 1), machine.devices)
    for devices in range(fewest, machine.devices):
        if (found := machine.place(runs, group.footprint, devices)) and found.size >= runs:
            return found
    for size in (runs, len(group.runs)):
        if found := machine.place(size, group.footprint):
            return found
    raise Error(
        f"The work directory keeps {len(group.runs)} runs together, which do not fit in "
        f"{readable(machine.memory)}. Free some memory, or raise --memory_gb."
    )


def _footprint(compilations: Iterable[Compilation], machine: Machine) -> Footprint:
    footprint = largest(compilation.footprint for compilation in set(compilations))
    if machine.is_cpu:
        return footprint
    # Each accelerator has a memory of its own, and so its own copy of the data.
    return footprint._replace(shared=footprint.shared + footprint.data, data=0)


def _check_fits(job: Job, footprint: Footprint, machine: Machine) -> None:
    if machine.place(1, footprint) is None:
        enlarged = [
            f"--{name}={value}"
            for name, spec in job.settings.specs.items()
            if type(value := job.settings[name]) is int and spec.sweepable and value > spec.default
        ]
        advice = f"Lower {' or '.join(enlarged)}" if enlarged else "Free some"
        there_is = f"there is {readable(machine.memory)}"
        if not machine.is_cpu:
            there_is = f"a device has {readable(machine.memory // machine.devices)}"
        raise Error(
            f"One run and its data need about {readable(footprint.alone)} of memory, and "
            f"{there_is}. {advice}, or raise --memory_gb."
        )
