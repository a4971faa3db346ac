"""Time the referential game's step on 10,000 and 100,000 objects of 512 features.

The step is one run's, in a compiled loop. Memory is the most that the whole command holds, with
four seeds, from reading the file to writing the report.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import emjax
from emjax.support import command
from emjax.support.settings import Spec
from emjax.support.terminal import render

_FEATURES = 512
_VARIANTS: dict[str, dict[str, Any]] = {
    "random": {},
    "hard": {"distractors": "hard"},
    "batch of 1,024": {"distractors": "batch", "batch_size": 1024},
    "labels, Zipf": {"target": "labels", "frequencies": "zipf"},
}
_FLAGS = {
    "objects": Spec("10000,100000", "The numbers of objects."),
    "steps": Spec(200, "Steps in each timing, of which the best of three counts.", least=1),
}


def _step(path: Path, objects: int, steps: int, settings: dict[str, Any]) -> str:
    labels = np.arange(objects) % 50
    learner, data = emjax.build(
        emjax.ReferentialGame, features=path, labels=labels, link="gumbel", **settings
    )

    @jax.jit
    def train(state: Any, data: Any) -> Any:
        keys = jax.random.split(jax.random.key(1), steps)
        return jax.lax.scan(lambda state, key: learner.step(key, state, data), state, keys)[0]

    state, seconds = jax.jit(learner.init)(jax.random.key(0), data), []
    for _ in range(4):
        began = time.perf_counter()
        jax.block_until_ready(train(state, data))
        seconds.append(time.perf_counter() - began)
    return f"{1000 * min(seconds[1:]) / steps:.1f} ms"


def _memory(path: Path, steps: int) -> str:
    flags = [f"--features={path}", f"--workdir={path}.run", "--seeds=4", f"--steps={steps}"]
    # A child starts as a copy of its parent, so a small process in between does the measuring.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
        "capture_output=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    sweep = [sys.executable, "-m", "experiments.referential", "--link=gumbel", *flags]
    uncached = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    peak = int(subprocess.check_output([sys.executable, "-c", measure, *sweep], env=uncached))
    return f"{peak / (2**20 if sys.platform == 'darwin' else 2**10):,.0f} MiB"


def benchmark(
    objects: str = _FLAGS["objects"].default, steps: Any = _FLAGS["steps"].default
) -> str:
    rows, steps = [], _FLAGS["steps"].parse("steps", steps)
    with tempfile.TemporaryDirectory() as folder:
        for size in Spec(0, "", least=1000).parse_list("objects", objects):
            path = Path(folder, f"{size}.npy")
            np.save(path, np.random.default_rng(0).standard_normal((size, _FEATURES), np.float32))
            times = [_step(path, size, steps, settings) for settings in _VARIANTS.values()]
            data = f"{size * _FEATURES * 4 / 2**20:,.0f} MiB"
            rows.append([f"{size:,}", *times, data, _memory(path, steps)])
    return render(["objects", *_VARIANTS, "data", "memory"], rows)


if __name__ == "__main__":
    command.run(__doc__, _FLAGS, benchmark)
