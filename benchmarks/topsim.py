"""Time TopSim on random languages of 5 attributes of 10 values, and 6 symbols out of 4."""

import time

import numpy as np

from emjax import command, metrics
from emjax.sweep import tables


def benchmark() -> str:
    rng, rows = np.random.default_rng(0), []
    for distance, n in (("hamming", 100_000), ("edit", 10_000)):
        meanings, messages = rng.integers(10, size=(n, 5)), rng.integers(4, size=(n, 6))
        began = time.perf_counter()
        metrics.topsim(meanings, messages, message_distance=distance)
        rows.append([distance, f"{n:,}", f"{time.perf_counter() - began:.1f} s"])
    return tables.render(["message distance", "messages", "time"], rows)


if __name__ == "__main__":
    command.run(__doc__, {}, benchmark)
