"""How long training will take, measured on the real compiled steps."""

import dataclasses
import time
from collections import defaultdict
from typing import NamedTuple

import jax
import numpy as np

from emjax.sweep.cohort import Cohort
from emjax.sweep.grid import Sweep
from emjax.sweep.hosts import Hosts
from emjax.sweep.plan import Family, Group
from emjax.sweep.progress import say

_SAMPLE_SECONDS = 0.4
_PATIENCE = 20  # seconds, after which no further compilation is begun


class Forecast(NamedTuple):
    seconds: float
    timed: int  # families. The others are scaled from those by the memory that a step works on
    families: int


def forecast(sweep: Sweep, groups: list[Group], hosts: Hosts) -> Forecast:
    """The time of all training steps, if no run stops early. No dataset is read."""
    families: dict[Family, list[Group]] = defaultdict(list)
    for group in groups:
        families[group.family].append(group)
    began, seconds, timed_work, work, timed = time.monotonic(), 0.0, 0, 0, 0
    for family, own in families.items():
        steps = sum(phase.steps for phase in sweep.points[own[0].runs[0].setting].phases())
        runs = sum(group.waves * group.placement.size for group in own)
        work += steps * runs * family.footprint.working
        if hosts.most(time.monotonic() - began)[0] < _PATIENCE:
            timed += 1
            say(f"Timing compilation {timed} of {len(families)}. The real sweep will reuse it.")
            seconds += _a_wave(sweep, own[0], hosts) * runs / own[0].placement.size
            timed_work = work
    return Forecast(seconds * work / timed_work, timed, len(families))


def _a_wave(sweep: Sweep, group: Group, hosts: Hosts) -> float:
    """The seconds that the group's first wave takes over all its phases."""
    point, programs = sweep.points[group.runs[0].setting], group.family.programs
    data = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype) if isinstance(x, jax.ShapeDtypeStruct) else x,
        point.shapes_of_data(),
    )
    cohort = Cohort(
        sweep, dataclasses.replace(group, runs=group.runs[: group.placement.size]), data
    )
    a_step = {}
    for index in range(max(map(programs.index, programs)) + 1):
        cohort.begin(index)
        a_step[programs[index]] = _a_step(cohort, hosts)
    return sum(
        p.steps * a_step[program] for p, program in zip(point.phases(), programs, strict=True)
    )


def _a_step(cohort: Cohort, hosts: Hosts) -> float:
    cohort.advance(step := 1)  # this compiles
    while True:
        began = time.perf_counter()
        cohort.advance(4 * step - 2)
        (seconds,) = hosts.most(time.perf_counter() - began)
        reached = int(cohort.state().steps.max())
        if seconds > _SAMPLE_SECONDS or reached < 4 * step - 2:
            return seconds / max(1, reached - step)
        step = reached
