"""Times a workload's training steps in turns with its rivals in PyTorch."""

import contextlib
import statistics
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from benchmarks.sides import EmjaxSide, TorchSide
from emjax.support.terminal import count, say
from emjax.sweep.startup import cpu_cores

RUNS_ON_AN_ACCELERATOR = (1, 8, 64, 512, 4096)
_MOST_IN_PYTORCH = 512  # runs under its vmap


def _torch_device() -> str:
    import torch

    return "cuda" if jax.default_backend() == "gpu" and torch.cuda.is_available() else "cpu"


def compare(
    point: Any,
    rivals: Mapping[str, tuple[Any, str]],
    sizes: Sequence[tuple[int, int]],
    turns: int,
    seconds: float,
) -> Iterator[dict[str, Any]]:
    """A row for each size and each rival, or for each size alone if there are no rivals.

    Args:
        point: the experiment, with its settings.
        rivals: for each label, the settings and the style of a `TorchSide`.
        sizes: each is a number of runs and a value of --vectorize.
        turns, seconds: how many timings each side has, and about how long one lasts.
    """
    with contextlib.ExitStack() as stack:
        theirs, runs = {}, min(max(runs for runs, _ in sizes), _MOST_IN_PYTORCH)
        for label, rival in rivals.items():
            say(f"Starting PyTorch: {label}")
            device = _torch_device()
            side = TorchSide(*rival, runs, 1 if device == "cuda" else cpu_cores(), device)
            apart = device == "cpu" and jax.default_backend() != "cpu"
            theirs[label + ", CPU" * apart] = stack.enter_context(contextlib.closing(side))
        say("Compiling")
        with ThreadPoolExecutor(cpu_cores()) as threads:  # No compiler runs during a timing.
            own_sides = list(threads.map(lambda size: EmjaxSide(point, *size), sizes))

        for (seeds, _), ours in zip(sizes, own_sides, strict=True):
            say(f"Timing {count(seeds, 'run')}")
            sides: list[Any] = [ours, *theirs.values()]
            ours.rate(seconds / 10)  # This tells it how many steps fill a turn.
            own, *others = zip(
                *([x.rate(seconds) for x in sides] for _ in range(turns)), strict=True
            )
            row = {"runs": seeds, "vectorize": ours.width, "emjax": statistics.median(own)}
            if not theirs:
                yield row
            for label, rates in zip(theirs, others, strict=True):
                ratios = [a / b for a, b in zip(own, rates, strict=True)]
                yield row | {
                    "rival": label,
                    "pytorch": statistics.median(rates),
                    "ratio": statistics.median(ratios),
                    "ratio_range": [min(ratios), max(ratios)],
                }
