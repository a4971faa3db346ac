"""Sorts a sweep's runs into groups that share a compilation and fit in memory."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Hashable

import jax

from emjax.errors import Error
from emjax.sweep import memory
from emjax.sweep.experiment import Experiment
from emjax.sweep.files import readable
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.placement import Machine, Placement
from emjax.sweep.program import Program


def programs_of(point: Experiment) -> list[Program]:
    """A program for each phase. Phases of the same structure share theirs."""
    data = point.shapes_of_data()
    made: dict[Hashable, Program] = {}
    programs: list[Program] = []
    for phase in point.phases():
        previous = programs[-1].shape if programs else None
        shapes, structure = jax.tree.flatten(previous)
        key = (jax.tree.structure(phase.learner), phase.enter, structure, *shapes)
        if key not in made:
            made[key] = Program(phase, previous, data, point.precision)
        programs.append(made[key])
    return programs


@dataclasses.dataclass(frozen=True, eq=False)
class Family:
    """The settings that differ only in traced numbers, and so share their compilations."""

    programs: list[Program]
    footprint: memory.Footprint  # of the largest


@dataclasses.dataclass(frozen=True)
class Group:
    """Runs that train in step and share a checkpoint."""

    runs: list[Run]
    family: Family
    placement: Placement

    @property
    def waves(self) -> int:
        return math.ceil(len(self.runs) / self.placement.size)

    @property
    def bytes(self) -> int:
        """In each process."""
        footprint, width = self.family.footprint, self.placement.width
        return footprint.data + self.placement.devices * footprint.on_device(
            self.waves * width, width
        )


def plan(sweep: Sweep, machine: Machine, stored: list[list[Run]]) -> list[Group]:
    """The `stored` groups of an earlier command, then new ones for the runs that they lack."""
    by_key: dict[Hashable, Family] = {}
    families = []
    for point in sweep.points:
        if (key := _family_key(point)) not in by_key:
            by_key[key] = _family(point, machine)
        families.append(by_key[key])

    known = {run for runs in stored for run in runs}
    missing = defaultdict(list)
    for run in sweep.runs:
        if run not in known:
            missing[families[run.setting]].append(run)
    members = list(stored)
    for family, runs in missing.items():
        size = machine.group_size(family.footprint)
        members += [runs[start : start + size] for start in range(0, len(runs), size)]

    groups = []
    for runs in members:
        family = families[runs[0].setting]
        if (placement := machine.place(len(runs), family.footprint)) is None:
            raise Error(
                f"The work directory keeps {len(runs)} runs together, which do not fit in "
                f"{readable(machine.memory)}. Free some memory, or raise --memory_gb."
            )
        groups.append(Group(runs, family, placement))
    return groups


def _family_key(point: Experiment) -> Hashable:
    named = [value for value in vars(point).values() if not isinstance(value, float)]
    return *named, *((jax.tree.structure(p.learner), p.enter, p.steps) for p in point.phases())


def _family(point: Experiment, machine: Machine) -> Family:
    programs = programs_of(point)
    footprint = memory.Footprint(*map(max, zip(*(p.footprint for p in programs), strict=True)))
    if machine.platform != "cpu":  # each accelerator has a memory, and so a copy, of its own
        footprint = footprint._replace(shared=footprint.shared + footprint.data, data=0)
    if machine.place(1, footprint) is None:
        enlarged = [
            f"--{name}={value}"
            for name, spec in point.specs().items()
            if type(value := getattr(point, name)) is int
            and spec.sweepable
            and value > spec.default
        ]
        advice = f"Lower {' or '.join(enlarged)}" if enlarged else "Free some"
        raise Error(
            f"One run and its data need about {readable(footprint.alone)} of memory, and there is "
            f"{readable(machine.memory)}. {advice}, or raise --memory_gb."
        )
    return Family(programs, footprint)
