"""How long training will take, measured on the real compiled steps."""

import contextlib
import dataclasses
import time
from collections import defaultdict
from typing import NamedTuple

import jax
import numpy as np

from emjax.support.terminal import say
from emjax.sweep.compilation import Compilation
from emjax.sweep.devices import Devices, RunsOnDevices
from emjax.sweep.grid import Sweep
from emjax.sweep.machine import Machine
from emjax.sweep.plan import Group

_SAMPLE_SECONDS = 0.4
_PATIENCE = 20  # seconds, after which no further compilation is begun


class Forecast(NamedTuple):
    seconds: float
    timed: int  # Compilations. The others are scaled from those by the work in their steps.
    compilations: int


def forecast(sweep: Sweep, groups: list[Group], machine: Machine) -> Forecast:
    """The time of all training steps, if no run stops early. No dataset is read."""
    firsts = {group.compilations[0]: group for group in reversed(groups)}
    a_wave: dict[Compilation, float] = {}
    began = time.monotonic()
    with contextlib.closing(Devices(machine)) as devices:
        for number, group in enumerate(sorted(firsts.values(), key=lambda x: x.number), 1):
            if time.monotonic() - began < _PATIENCE:
                say(f"Timing compilation {number} of {len(firsts)}. The real sweep will reuse it.")
                a_wave[group.compilations[0]] = _a_wave(sweep, group, devices)
    rate = sum(a_wave.values()) / sum(x.work * firsts[x].placement.width for x in a_wave)

    busy: dict[tuple[int, int], float] = defaultdict(float)  # By host and chip.
    longest = 0.0
    for group in groups:
        compilation, placement = group.compilations[0], group.placement
        seconds = a_wave.get(compilation, rate * compilation.work * placement.width)
        longest = max(longest, seconds * group.rounds)
        if machine.is_cpu:  # Its cores share out the waves of all its groups.
            cores = placement.devices if placement.size < len(group.runs) else machine.devices
            busy[placement.host, 0] += seconds * len(group.runs) / placement.width / cores
        else:
            for chip in placement.chips:
                busy[placement.host, chip] += seconds * group.rounds
    return Forecast(max(longest, *busy.values()), len(a_wave), len(firsts))


def _a_wave(sweep: Sweep, group: Group, devices: Devices) -> float:
    """The seconds that a wave of the group takes over all its phases, with its devices all busy."""
    job, functions = sweep.jobs[group.runs[0].setting], group.compilations[0].functions
    data = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype) if isinstance(x, jax.ShapeDtypeStruct) else x,
        job.inputs.shapes(),
    )
    size = group.placement.size
    some = dataclasses.replace(
        group, runs=group.runs[:size], compilations=group.compilations[:size]
    )
    runs = RunsOnDevices(sweep, some, (job.inputs.key(), data), devices)
    a_step = {}
    for index in range(max(map(functions.index, functions)) + 1):
        devices.compile(some, index, ["advance", "enter"])
        runs.begin(index)
        a_step[functions[index]] = _a_step(runs)
    return sum(phase.steps * a_step[own] for phase, own in zip(job.phases, functions, strict=True))


def _a_step(runs: RunsOnDevices) -> float:
    runs.advance(step := 1)  # this waits for the compiler
    while True:
        began = time.perf_counter()
        runs.advance(4 * step - 2)
        seconds, reached = time.perf_counter() - began, int(runs.state().steps.max())
        if seconds > _SAMPLE_SECONDS or reached < 4 * step - 2:
            return seconds / max(1, reached - step)
        step = reached
