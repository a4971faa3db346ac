"""Time a training step of each image game at the papers' full size, with a run on each device.

The data is noise of the real shape, so no dataset is needed, but about 20 GiB of memory is.
"""

from typing import Any

import numpy as np
import psutil

import emjax
from benchmarks.speed import EmjaxSide
from emjax import command
from emjax.datasets.dataset import allocate
from emjax.sweep import tables
from emjax.sweep.files import readable
from emjax.sweep.progress import say

WORKLOADS = {
    "fashion": emjax.Fashion(),
    "fashion --attention=none": emjax.Fashion(attention="none"),
    "fashion --sampling=per_round": emjax.Fashion(sampling="per_round"),
    "ilm_shapes": emjax.ILMShapes(generations=1),
}


def _noise(shape: Any) -> np.ndarray:
    array = allocate(shape)
    array[:] = np.random.default_rng(0).uniform(0, 2, shape.shape[1:]).astype(shape.dtype)
    return array


def _time(point: Any, runs: int) -> list[str]:
    import jax

    side = EmjaxSide(point, runs, lambda: jax.tree.map(_noise, point.shapes_of_data()), warm_up=1)
    seconds = runs / side.rate(8.0)
    return [f"{seconds:.2f}", readable(psutil.Process().memory_info().rss)]


def benchmark() -> str:
    import jax

    from emjax.sweep.placement import start_jax

    start_jax()
    rows, runs = [], jax.local_device_count()
    for name, point in WORKLOADS.items():
        say(f"Timing {name}")
        rows.append([name, *_time(point, runs)])
    return tables.render(["workload", f"seconds a step of {runs} runs", "memory afterwards"], rows)


if __name__ == "__main__":
    command.run(__doc__, {}, benchmark)
