"""Times whole calls, with all that they trace, read and write, and with a warm compilation cache.

The command, `train` and `run` stand beside PyTorch's steps alone, without its start. The floor of
`load` is reading a checkpoint with Orbax. That of `measure` is SciPy's Hamming distances between
all pairs of rows, and that of the report is saving as many figures with nothing in their axes.
"""

import contextlib
import io
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orbax.checkpoint as ocp
from scipy.spatial.distance import pdist

import emjax
from benchmarks.sides import TorchSide
from emjax.reporting import figures, style
from emjax.sweep.startup import cpu_cores

_MODEL: dict[str, Any] = {"arch": "lstm", "values": 9, "vocab_size": 12}
_SWEEPS = {"small": {"seeds": 2, "steps": 600}, "large": {"seeds": 12, "steps": 4000}}
_ROWS = {"small": 300, "large": 8000}  # Of the language that is measured.


class Timing(NamedTuple):
    """The `seconds` of one `way` to use a feature, and those of what it stands beside."""

    way: str
    seconds: float
    other: str
    of_other: float


def _empty_figures(count: int) -> None:
    with style.applied():
        for _ in range(count):
            figure = style.panels(1, 1, (4, 2.5))[0]
            for suffix in ("pdf", "png"):
                figures.rendered(figure, suffix)


def _read_checkpoint(workdir: Path) -> None:
    with ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.restore(max(workdir.glob("groups/0/checkpoints/*")))


def timings(size: str, folder: Path, turns: int, seconds: float) -> Iterator[Timing]:
    """`folder` is for the work directories, and `seconds` is how long PyTorch is timed."""
    sweep: dict[str, Any] = _SWEEPS[size]
    workdirs = (folder / str(number) for number in range(10**6))

    def timed(call: Callable[[], object]) -> float:
        def once() -> float:
            began = time.perf_counter()
            with contextlib.redirect_stderr(io.StringIO()):
                call()
            return time.perf_counter() - began

        return statistics.median(once() for _ in range(turns))

    def by_command(**changes: Any) -> None:
        settings = _MODEL | sweep | changes | {"workdir": next(workdirs)}
        flags = (f"--{name}={value}" for name, value in settings.items())
        command = [sys.executable, "-m", "experiments.onehot", *flags]
        subprocess.run(command, capture_output=True, check=True)

    point, cores = emjax.OneHot(**_MODEL), cpu_cores()
    with contextlib.closing(TorchSide(point, "eager", 1, cores, "cpu")) as rival:
        in_pytorch = "PyTorch", sweep["seeds"] * sweep["steps"] / rival.rate(turns * seconds)
    by_command(steps=1)  # These fill the cache.
    learner, data = emjax.build(emjax.OneHot, **_MODEL)
    emjax.run(learner, data, 1)

    def train() -> None:
        emjax.train(emjax.OneHot, workdir=next(workdirs), **_MODEL | sweep)

    yield Timing("the command", timed(by_command), *in_pytorch)
    yield Timing("train", timed(train), *in_pytorch)
    yield Timing("run", timed(lambda: emjax.run(learner, data, **sweep)), *in_pytorch)

    workdir = folder / "1"

    def load_and_speak() -> None:
        speaker, _ = emjax.load(workdir, seed=1)
        speaker(speaker.meanings)

    yield Timing("load", timed(load_and_speak), "floor", timed(lambda: _read_checkpoint(workdir)))
    rng = np.random.default_rng(0)
    meanings, messages = (rng.integers(12, size=(_ROWS[size], n)) for n in (4, 7))
    measuring = timed(lambda: emjax.measure(meanings, messages))
    yield Timing(
        "measure",
        measuring,
        "floor",
        timed(lambda: [pdist(x, "hamming") for x in (meanings, messages)]),
    )
    reporting = timed(lambda: emjax.report(workdir))
    count = len(list(workdir.glob("report/*.pdf")))
    yield Timing("the report", reporting, "floor", timed(lambda: _empty_figures(count)))
