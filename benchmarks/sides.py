"""The contestants. Each has `rate(seconds)`, in run-steps a second."""

import itertools
import math
import multiprocessing
import os
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import jax
import numpy as np

import emjax
from emjax.authoring.assembly import assemble
from emjax.support.host_memory import allocate
from emjax.sweep.devices import Devices, RunsOnDevices
from emjax.sweep.grid import Sweep
from emjax.sweep.hosts import Hosts
from emjax.sweep.machine import Machine
from emjax.sweep.plan import plan


def data_for(point: Any) -> Any:
    """A game's own data, or noise in the shape of a dataset."""
    inputs = assemble(point).inputs
    if not isinstance(point, emjax.Fashion | emjax.ILMShapes):
        return inputs.read()
    shapes = inputs.shapes()
    ((name, shape),) = shapes.arrays.items()
    stimuli, rng = allocate(shape), np.random.default_rng(0)
    noise = rng.uniform(0, 256 if stimuli.dtype == np.uint8 else 2, (2, *stimuli.shape[1:]))
    stimuli[::2], stimuli[1::2] = noise.astype(stimuli.dtype)
    return emjax.Data(np.zeros(shapes.meanings.shape, np.int32), {name: stimuli})


def _torch_game(point: Any, style: str, runs: int) -> Any:
    import torch

    from benchmarks import torch_best, torch_fashion, torch_onehot, torch_shapes, torch_symbolic

    if style != "eager":
        return torch_best.Runs(point, runs, compiled="compile" in style)
    if isinstance(point, emjax.Fashion):
        return torch_fashion.Game(point, torch.tensor(data_for(point).arrays["features"]))
    if isinstance(point, emjax.ILMShapes):
        return torch_shapes.Game(point, torch.tensor(data_for(point).arrays["images"]))
    return (torch_onehot.Game if isinstance(point, emjax.OneHot) else torch_symbolic.Game)(point)


def _torch_worker(point: Any, style: str, runs: int, device: str, pipe: Connection) -> None:
    """On one thread. For each duration that it is sent, answers with run-steps a second."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # a pool of compilers would outlive it
    import torch

    torch.set_num_threads(1)
    if device != "cpu":  # the default device slows every call a little
        torch.set_default_device(device)
    game = _torch_game(point, style, runs)
    while True:
        seconds, steps, began = pipe.recv(), 0, time.perf_counter()
        while not steps or time.perf_counter() - began < seconds:
            game.step()
            steps += 1
        if device == "cuda":
            torch.cuda.synchronize()
        pipe.send(runs * steps / (time.perf_counter() - began))


class TorchSide:
    """A process a core, as PyTorch's users run many seeds. On a GPU, one process."""

    def __init__(self, point: Any, style: str, seeds: int, processes: int, device: str) -> None:
        context = multiprocessing.get_context("spawn")
        runs = math.ceil(seeds / processes) if "vmap" in style else 1
        self._pipes = [context.Pipe() for _ in range(processes)]
        self._workers = [
            context.Process(
                target=_torch_worker, args=(point, style, runs, device, theirs), daemon=True
            )
            for _, theirs in self._pipes
        ]
        for worker, (_, theirs) in zip(self._workers, self._pipes, strict=True):
            worker.start()
            theirs.close()  # so that a worker's death ends the wait for its answer
        self.rate(0)  # the first step compiles, or allocates

    def rate(self, seconds: float) -> float:
        try:
            for ours, _ in self._pipes:
                ours.send(seconds)
            return sum(ours.recv() for ours, _ in self._pipes)
        except (EOFError, OSError):
            raise emjax.Error(
                "A PyTorch process died. --rivals=eager leaves out the rest."
            ) from None

    def close(self) -> None:
        for worker in self._workers:
            worker.terminate()
            worker.join()


class EmjaxSide:
    """The engine's own groups, placement and compiled step."""

    def __init__(self, point: Any, seeds: int, vectorize: int = 0, phase: int = 0) -> None:
        sweep = Sweep((assemble(point),), range(seeds))
        machine = Machine.find(0, vectorize, Hosts())
        groups, devices = plan(sweep, machine, stored=[]), Devices(machine)
        self.width, data = groups[0].placement.width, data_for(point)
        self._groups = [RunsOnDevices(sweep, group, ("data", data), devices) for group in groups]
        self._seeds, self._step = seeds, 0
        for runs, index in itertools.product(self._groups, range(phase + 1)):
            runs.begin(index)
        self._timed(1)  # this compiles
        self._rate = self._timed(1)

    def _timed(self, steps: int) -> float:
        self._step += steps
        began = time.perf_counter()
        for runs in self._groups:
            runs.advance(self._step)
        return steps * self._seeds / (time.perf_counter() - began)

    def rate(self, seconds: float) -> float:
        self._rate = self._timed(max(1, round(seconds * self._rate / self._seeds)))
        # A run that has diverged stops computing, which would flatter the rate.
        if any((runs.state().steps != self._step).any() for runs in self._groups):
            raise emjax.Error("A run stopped early, so the timing is void.")
        return self._rate

    def evaluation_rate(self, seconds: float) -> float:
        """Evaluations of a run, a second."""
        return self._seeds * _calls_a_second(lambda: [x.evaluate() for x in self._groups], seconds)


class JitSide:
    """One run in a user's own loop, which calls `jax.jit(learner.step)` from Python."""

    def __init__(self, point: Any, phase: int = 0) -> None:
        phases, self._key = assemble(point).phases[: phase + 1], jax.random.key(0)
        self._data, self._state = jax.device_put(data_for(point)), None
        for each in phases:
            self._state = jax.jit(each.begin)(self._key, self._state, self._data)
        self._step = jax.jit(phases[-1].learner.step)
        self.rate(0)

    def rate(self, seconds: float) -> float:
        def step() -> None:
            self._state, _ = jax.block_until_ready(self._step(self._key, self._state, self._data))

        return _calls_a_second(step, seconds)


def _calls_a_second(call: Callable[[], object], seconds: float) -> float:
    calls, began = 0, time.perf_counter()
    while not calls or time.perf_counter() - began < seconds:
        call()
        calls += 1
    return calls / (time.perf_counter() - began)
