"""How long training will take, measured on the real compiled steps."""

import time
from collections import defaultdict
from typing import NamedTuple

import jax
import numpy as np

from emjax.sweep.compilation import Compilation
from emjax.sweep.devices import RunsOnDevices
from emjax.sweep.grid import Sweep
from emjax.sweep.hosts import Hosts
from emjax.sweep.plan import Group
from emjax.terminal import say

_SAMPLE_SECONDS = 0.4
_PATIENCE = 20  # seconds, after which no further compilation is begun


class Forecast(NamedTuple):
    seconds: float
    timed: int  # Compilations. The others are scaled from those by the memory that a step works on.
    compilations: int


def forecast(sweep: Sweep, groups: list[Group], hosts: Hosts) -> Forecast:
    """The time of all training steps, if no run stops early. No dataset is read."""
    compilations: dict[Compilation, list[Group]] = defaultdict(list)
    for group in groups:
        compilations[group.compilations[0]].append(group)
    began, seconds, timed_work, work, timed = time.monotonic(), 0.0, 0, 0, 0
    for compilation, own in compilations.items():
        steps = sum(phase.steps for phase in sweep.points[own[0].runs[0].setting].phases())
        runs = sum(group.waves * group.placement.size for group in own)
        work += steps * runs * compilation.footprint.working
        if hosts.most(time.monotonic() - began)[0] < _PATIENCE:
            timed += 1
            say(f"Timing compilation {timed} of {len(compilations)}. The real sweep will reuse it.")
            seconds += _a_wave(sweep, own[0], hosts) * runs / own[0].placement.size
            timed_work = work
    return Forecast(seconds * work / timed_work, timed, len(compilations))


def _a_wave(sweep: Sweep, group: Group, hosts: Hosts) -> float:
    """The seconds that the group's first wave takes over all its phases."""
    point, functions = sweep.points[group.runs[0].setting], group.compilations[0].functions
    data = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype) if isinstance(x, jax.ShapeDtypeStruct) else x,
        point.shapes_of_data(),
    )
    size = group.placement.size
    wave = Group(group.runs[:size], group.compilations[:size], group.placement)
    runs = RunsOnDevices(sweep, wave, data)
    a_step = {}
    for index in range(max(map(functions.index, functions)) + 1):
        runs.begin(index)
        a_step[functions[index]] = _a_step(runs, hosts)
    return sum(
        phase.steps * a_step[own] for phase, own in zip(point.phases(), functions, strict=True)
    )


def _a_step(runs: RunsOnDevices, hosts: Hosts) -> float:
    runs.advance(step := 1)  # this compiles
    while True:
        began = time.perf_counter()
        runs.advance(4 * step - 2)
        (seconds,) = hosts.most(time.perf_counter() - began)
        reached = int(runs.state().steps.max())
        if seconds > _SAMPLE_SECONDS or reached < 4 * step - 2:
            return seconds / max(1, reached - step)
        step = reached
