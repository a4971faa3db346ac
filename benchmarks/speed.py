"""Time emjax's training steps beside the same models in eager PyTorch, both on every core.

The two take turns, so that a machine whose speed drifts treats them alike. Compilation starts
from an empty cache and is reported apart.
"""

import importlib.util
import multiprocessing
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import emjax
from emjax import command
from emjax.settings import Settings, setting
from emjax.sweep import tables
from emjax.sweep.experiment import Experiment
from emjax.sweep.grid import Sweep
from emjax.sweep.progress import say

WORKLOADS: dict[str, Experiment] = {
    "onehot, LSTM": emjax.OneHot(arch="lstm"),
    "onehot, Transformer": emjax.OneHot(arch="transformer"),
    "ilm_symbolic, SOFTMAX": emjax.ILMSymbolic(link="softmax", generations=1),
    "ilm_symbolic, RL": emjax.ILMSymbolic(link="rl", generations=1),
}


@dataclass(frozen=True, kw_only=True)
class Benchmark(Settings):
    seeds: int = setting(32, "Runs that emjax trains together.", least=1)
    turns: int = setting(5, "Timings of each side.", least=1)
    seconds: float = setting(4.0, "About how long one timing lasts.", least=0.01)


def _torch_worker(point: Any, pipe: Connection) -> None:
    """One run on one thread. For each duration that it is sent, answers with steps a second."""
    import torch

    from benchmarks import torch_onehot, torch_symbolic

    torch.set_num_threads(1)
    model: Any = torch_onehot if isinstance(point, emjax.OneHot) else torch_symbolic
    game = model.Game(point)
    while True:
        seconds, steps, began = pipe.recv(), 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            game.step()
            steps += 1
        pipe.send(steps / elapsed)


class TorchSide:
    """A process a core: how PyTorch's users run many seeds."""

    def __init__(self, point: Experiment, cores: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipes = [context.Pipe() for _ in range(cores)]
        self._workers = [
            context.Process(target=_torch_worker, args=(point, theirs), daemon=True)
            for _, theirs in self._pipes
        ]
        for worker, (_, theirs) in zip(self._workers, self._pipes, strict=True):
            worker.start()
            theirs.close()  # so that a worker's death ends the wait for its answer

    def rate(self, seconds: float) -> float:
        for ours, _ in self._pipes:
            ours.send(seconds)
        return sum(ours.recv() for ours, _ in self._pipes)

    def close(self) -> None:
        for worker in self._workers:
            worker.terminate()
            worker.join()


class EmjaxSide:
    """The engine's own groups, placement and compiled step."""

    def __init__(
        self, point: Experiment, seeds: int, load: Callable[[], Any], warm_up: int = 10
    ) -> None:
        from emjax.sweep.engine import Cohort
        from emjax.sweep.placement import Machine
        from emjax.sweep.plan import plan

        began = time.perf_counter()
        sweep = Sweep((point,), range(seeds))
        groups = plan(sweep, Machine.find(memory_gb=0, vectorize=0), stored=[])
        data = load()  # after the plan, which counts it against the free memory
        self._cohorts = [Cohort(sweep, group, data) for group in groups]
        self._seeds, self._step = seeds, 0
        for cohort in self._cohorts:
            cohort.begin(phase=0)
        self._timed(1)
        self.compile_seconds = time.perf_counter() - began
        self._rate = self._timed(warm_up)

    def _timed(self, steps: int) -> float:
        self._step += steps
        began = time.perf_counter()
        for cohort in self._cohorts:
            cohort.advance(self._step)
        return steps * self._seeds / (time.perf_counter() - began)

    def rate(self, seconds: float) -> float:
        self._rate = self._timed(max(1, round(seconds * self._rate / self._seeds)))
        # A run that has diverged stops computing, which would flatter the rate.
        if any((cohort.state().steps != self._step).any() for cohort in self._cohorts):
            raise emjax.Error("A run stopped early, so the timing is void.")
        return self._rate


def _compare(point: Experiment, options: Benchmark, cores: int) -> list[str]:
    ours, theirs = EmjaxSide(point, options.seeds, point.data), TorchSide(point, cores)
    try:
        theirs.rate(min(options.seconds, 1.0))  # warm-up
        turns = [
            (ours.rate(options.seconds), theirs.rate(options.seconds)) for _ in range(options.turns)
        ]
    finally:
        theirs.close()
    ratios = [a / b for a, b in turns]
    return [
        *(f"{statistics.median(rates):,.0f}" for rates in zip(*turns, strict=True)),
        f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})",
        f"{ours.compile_seconds:.0f} s",
    ]


def benchmark(**given: Any) -> str:
    options = Benchmark(**given)
    if importlib.util.find_spec("torch") is None:
        raise emjax.Error("The benchmark needs PyTorch: pip install -e '.[benchmark]'.")
    import jax

    from emjax.sweep.placement import cpu_cores, start_jax

    jax.config.update("jax_enable_compilation_cache", False)
    start_jax()
    rows = []
    for name, point in WORKLOADS.items():
        say(f"Timing {name}")
        rows.append([name, *_compare(point, options, cpu_cores())])
    return (
        f"Run-steps a second, the median of {tables.count(options.turns, 'turn')}. emjax: "
        f"{options.seeds} runs on {jax.local_device_count()} {jax.default_backend()} devices. "
        f"PyTorch: {cpu_cores()} processes on the CPU.\n\n"
    ) + tables.render(["workload", "emjax", "PyTorch", "ratio (range)", "emjax compiles in"], rows)


if __name__ == "__main__":
    command.run(__doc__, Benchmark.specs(), benchmark)
