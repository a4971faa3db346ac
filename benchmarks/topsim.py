"""Time the metrics, and `measure` as a whole, on random languages of 10,000 and 100,000 rows.

A language has 5 attributes of 10 values, and up to 6 symbols out of 4. Memory is the most that
Python and NumPy hold at once, in a call that is not timed.
"""

import contextlib
import io
import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

from emjax import metrics
from emjax.api.measuring import report
from emjax.support import command
from emjax.support.terminal import render

_ROWS = (10_000, 100_000)


def _jobs(rows: int, folder: Path) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    meanings, symbols = rng.integers(10, size=(rows, 5)), rng.integers(4, size=(rows, 6))
    messages = [row[: rng.integers(3, 7)] for row in symbols.tolist()]
    pairs = list(zip(meanings.tolist(), messages, strict=True))
    table = "meaning,message\n" + "".join(f'"{a}","tensor({b})"\n' for a, b in pairs)
    (folder / "a.csv").write_text(table)
    (folder / "a.jsonl").write_text(
        "\n".join(json.dumps({"meaning": a, "message": b}) for a, b in pairs)
    )
    np.savez(folder / "a.npz", meaning=meanings, message=symbols)

    jobs: dict[str, Callable[[], object]] = {
        "topsim, hamming": lambda: metrics.topsim(meanings, symbols, message_distance="hamming"),
        "posdis and bosdis": lambda: [
            f(meanings, messages) for f in (metrics.posdis, metrics.bosdis)
        ],
        "mutual_information": lambda: metrics.mutual_information(meanings, messages),
        "context_independence": lambda: metrics.context_independence(meanings, messages),
        "conflict_count": lambda: metrics.conflict_count(meanings, messages),
        "length_frequency": lambda: metrics.length_frequency(messages),
        "harris_segmentation": lambda: metrics.harris_segmentation(messages),
        "measure, CSV of printed tensors": lambda: report(str(folder / "a.csv"), topsim_rows=1000),
        "measure, JSON Lines": lambda: report(str(folder / "a.jsonl"), topsim_rows=1000),
        "measure, .npz": lambda: report(str(folder / "a.npz"), topsim_rows=1000),
    }
    if rows == _ROWS[0]:  # These visit every pair.
        vectors = rng.normal(size=(rows, 5))
        jobs["topsim, edit"] = lambda: metrics.topsim(meanings, messages)
        jobs["topsim, edit_over_mean"] = lambda: metrics.topsim(
            meanings, messages, "hamming", "edit_over_mean"
        )
        jobs["topsim, euclidean"] = lambda: metrics.topsim(vectors, messages, "euclidean")
        jobs["topsim, euclidean, pearson"] = lambda: metrics.topsim(
            vectors, messages, "euclidean", "edit", "pearson"
        )
    return jobs


def _cost(job: Callable[[], object]) -> str:
    with contextlib.redirect_stderr(io.StringIO()):
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        began = time.perf_counter()
        job()
    return f"{time.perf_counter() - began:.2f} s, {peak / 2**20:.0f} MiB"


def benchmark() -> str:
    with tempfile.TemporaryDirectory() as folder:
        few, many = ({k: _cost(job) for k, job in _jobs(n, Path(folder)).items()} for n in _ROWS)
    return render(
        ["", *(f"{n:,} rows" for n in _ROWS)], [[k, x, many.get(k)] for k, x in few.items()]
    )


if __name__ == "__main__":
    command.run(__doc__, {}, benchmark)
