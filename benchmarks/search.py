"""Time a batch of a search's trials as the cases of one sweep, and as a sweep for each.

Both ways start with compiled code in the cache, as every batch but a search's first does.
"""

import tempfile
import time
from typing import Any

import numpy as np

import emjax

GAME: dict[str, Any] = {"arch": "gru", "width": 32, "values": 10, "baseline": "batch_mean"}
GAME |= {"validation_fraction": 0.25, "seeds": 1, "steps": 1000}
TRIALS = 12


def seconds_for(batches: list[list[dict[str, float]]]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        for number, cases in enumerate(batches):
            emjax.train(emjax.OneHot, cases=cases, **GAME, workdir=f"{folder}/{number}")
        return time.perf_counter() - began


def main() -> None:
    drawn = 10 ** np.random.default_rng(0).uniform((-4, -2), (-2, -0.5), (TRIALS, 2))
    cases = [{"learning_rate": rate, "entropy_weight": weight} for rate, weight in drawn.tolist()]
    seconds_for([cases[:2]])
    together, apart = seconds_for([cases]), seconds_for([[case] for case in cases])
    print(f"{TRIALS} trials take {together:.1f} s as one sweep, and {apart:.1f} s one at a time.")


if __name__ == "__main__":
    main()
