"""Sorts a sweep's runs into groups that share a compilation and fit in memory."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable

import jax

from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.files import readable
from emjax.sweep.compilation import Compilation, compilations_of, largest
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.memory import Footprint
from emjax.sweep.placement import Machine, Placement


@dataclasses.dataclass(frozen=True)
class Group:
    """Runs that train in step and share a checkpoint.

    Attributes:
        compilations: one for each run. They are all the same, unless an earlier command made the
            group from runs that can no longer share one.
    """

    runs: list[Run]
    compilations: list[Compilation]
    placement: Placement

    @property
    def footprint(self) -> Footprint:
        return _footprint(self.compilations)

    @property
    def waves(self) -> int:
        return math.ceil(len(self.runs) / self.placement.size)

    @property
    def bytes(self) -> int:
        """The memory that it needs in each process."""
        footprint, width = self.footprint, self.placement.width
        return footprint.data + self.placement.devices * footprint.on_device(
            self.waves * width, width
        )


def plan(sweep: Sweep, machine: Machine, stored: list[list[Run]]) -> list[Group]:
    """The `stored` groups of an earlier command, then new ones for the runs that they lack."""
    compilations = compilations_of(sweep.points)
    for point, compilation in zip(sweep.points, compilations, strict=True):
        _check_fits(point, _footprint([compilation]), machine)

    known = {run for runs in stored for run in runs}
    missing = defaultdict(list)
    for run in sweep.runs:
        if run not in known:
            missing[compilations[run.setting]].append(run)
    members = list(stored)
    for compilation, runs in missing.items():
        size = machine.group_size(_footprint([compilation]))
        members += [runs[start : start + size] for start in range(0, len(runs), size)]

    groups = []
    for runs in members:
        own = [compilations[run.setting] for run in runs]
        if (placement := machine.place(len(runs), _footprint(own))) is None:
            raise Error(
                f"The work directory keeps {len(runs)} runs together, which do not fit in "
                f"{readable(machine.memory)}. Free some memory, or raise --memory_gb."
            )
        groups.append(Group(runs, own, placement))
    return groups


def _footprint(compilations: Iterable[Compilation]) -> Footprint:
    footprint = largest(compilation.footprint for compilation in set(compilations))
    if jax.default_backend() == "cpu":
        return footprint
    # Each accelerator has a memory of its own, and so its own copy of the data.
    return footprint._replace(shared=footprint.shared + footprint.data, data=0)


def _check_fits(point: Experiment, footprint: Footprint, machine: Machine) -> None:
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
