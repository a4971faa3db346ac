"""What a whole sweep takes, besides its steps: starting, evaluating, saving, and growing."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from emjax.support.terminal import say


def _observe(settings: dict[str, Any]) -> dict[str, float]:
    """Runs a `onehot` sweep in this process, with a stopwatch on the engine's steps."""
    import emjax
    from emjax.sweep.devices import RunsOnDevices

    process, advance, calls = psutil.Process(), RunsOnDevices.advance, []

    def timed(self: RunsOnDevices, until: int) -> None:
        began = time.time()
        advance(self, until)
        calls.append((began, time.time(), process.memory_info().rss))

    RunsOnDevices.advance = timed  # type: ignore[method-assign]
    emjax.train(emjax.OneHot, **settings)
    return {
        "first_step": calls[0][1],
        "seconds": time.time() - calls[0][1],
        "in_steps": sum(ended - began for began, ended, _ in calls[1:]),
        "memory": max(memory for *_, memory in calls),
    }


def observed(cache: Path, **settings: Any) -> dict[str, float]:
    """The times and the memory of a sweep in a new process, with this compilation `cache`."""
    say(f"Timing a sweep: {settings}")
    variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    with tempfile.TemporaryDirectory() as workdir:
        given = json.dumps(settings | {"workdir": workdir})
        command, began = [sys.executable, "-m", "benchmarks.whole", given], time.time()
        done = subprocess.run(command, env=variables, capture_output=True, check=True)
    found = json.loads(done.stdout)
    return found | {"start": found["first_step"] - began}


def measure(steps: int) -> dict[str, float]:
    """`steps` is the default sweep's budget. The two that test scaling have a fifth of its work."""
    with tempfile.TemporaryDirectory() as folder:
        sweep = partial(observed, Path(folder))
        unit = max(2, steps // 10)
        cold, small = sweep(seeds=2, steps=2), sweep(seeds=2, steps=unit)
        runs, longer = sweep(seeds=20, steps=unit), sweep(seeds=2, steps=10 * unit)
        default = sweep(steps=steps)

    began = time.time()
    subprocess.check_output([sys.executable, "-m", "experiments.onehot", "--help"])
    return {
        "seconds for --help": time.time() - began,
        "seconds to the first step, cold": cold["start"],
        "seconds to the first step, warm": small["start"],
        "percent of a default sweep outside its steps": 100
        * (1 - default["in_steps"] / default["seconds"]),
        "times as long with 10 times the runs": runs["seconds"] / small["seconds"],
        "times as long with 10 times the steps": longer["seconds"] / small["seconds"],
        "times the memory with 10 times the steps": longer["memory"] / small["memory"],
    }


if __name__ == "__main__":
    print(json.dumps(_observe(json.loads(sys.argv[1]))))
