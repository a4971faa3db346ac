"""What compiling costs a small sweep, and whether two shapes train as fast as one does."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import whole
from emjax.support.terminal import say

_ROOT = Path(__file__).parent.parent


def _start(checkout: Path, *flags: str, cache: Path | None = None) -> float:
    """The seconds of the whole command for one step, with this compilation `cache` or with none."""
    say(f"Timing a {'warm' if cache else 'cold'} start: {checkout.name} {' '.join(flags)}")
    variables = os.environ | {
        "JAX_ENABLE_COMPILATION_CACHE": str(bool(cache)),
        "JAX_COMPILATION_CACHE_DIR": str(cache or ""),
        "PYTHONPATH": str(checkout),
    }
    with tempfile.TemporaryDirectory() as workdir:
        command = [sys.executable, "-m", "experiments.onehot", "--seeds=2", "--steps=1", *flags]
        command, began = [*command, f"--workdir={workdir}"], time.monotonic()
        subprocess.run(command, cwd=checkout, env=variables, capture_output=True, check=True)
        return time.monotonic() - began


def _extract(commit: str, folder: Path) -> bool:
    """False if this is no clone, or one that lacks `commit`."""
    try:
        command = ["git", "archive", "--end-of-options", commit]
        archive = subprocess.run(command, cwd=_ROOT, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        say(f"git does not find --baseline={commit}, so the start is not compared with it.")
        return False
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return True


def measure(baseline: str, steps: int, turns: int) -> dict[str, float]:
    """Times and their ratios, each the median over `turns`. Two shapes train for `steps`."""

    def ratio(first: Callable[[], float], second: Callable[[], float]) -> float:
        return statistics.median(first() / second() for _ in range(turns))

    found = {}
    with tempfile.TemporaryDirectory() as folder:
        has_old = _extract(baseline, old := Path(folder, "baseline"))
        for kind, cache in {"cold": None, "warm": Path(folder, "cache")}.items():
            sides = [partial(_start, x, cache=cache) for x in (_ROOT, old)[: 1 + has_old]]
            # The first turn fills the cache.
            times = [[side() for side in sides] for _ in range(turns + bool(cache))][-turns:]
            found[f"seconds of a {kind} start"] = statistics.median(x[0] for x in times)
            if has_old:
                ratios = (ours / theirs for ours, theirs in times)
                found[f"a {kind} start, over that of {baseline}"] = statistics.median(ratios)
        for arch in ("lstm", "transformer"):
            long, short = (
                partial(_start, _ROOT, f"--arch={arch}", f"--message_length={n}") for n in (30, 2)
            )
            found[f"a cold start with 30 symbols, over 2: {arch}"] = ratio(long, short)

        def training(vocab_size: list[int], seeds: int, steps: int = steps) -> float:
            settings = {"vocab_size": vocab_size, "seeds": seeds, "steps": steps}
            return whole.observed(Path(folder, "cache"), **settings)["seconds"]

        training([16, 17], 1, steps=1)  # This fills the compilation cache.
        found["training two shapes, over two seeds of one"] = ratio(
            lambda: training([16, 17], 1), lambda: training([16], 2)
        )
    return found
