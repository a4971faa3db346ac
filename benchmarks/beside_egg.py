"""Times EGG on the reconstruction game of its basic_games, beside the same game in emjax.

Each seed trains until it rebuilds nine tenths of the objects. A time is that of whole commands,
with their imports and their compiling. EGG must be installed.
"""

import csv
import importlib.util
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.egg_game import EMBEDDING, EggGame
from emjax import Error
from emjax.support import command
from emjax.support.settings import Spec

GAME = EggGame()
SEEDS = Spec(8, "The seeds that each side trains.", least=1)


def egg_arguments(folder: Path) -> list[str]:
    """EGG evaluates after an epoch, so the objects repeat until one has `eval_every` steps."""
    grid = itertools.product(range(GAME.values), repeat=GAME.attributes)
    lines = [" ".join(map(str, row)) + "\n" for row in grid]
    epoch = itertools.islice(itertools.cycle(lines), GAME.eval_every * GAME.batch_size)
    (folder / "train.txt").write_text("".join(epoch))
    (folder / "all.txt").write_text("".join(lines))
    flags = {
        "mode": "rf",
        "train_data": folder / "train.txt",
        "validation_data": folder / "all.txt",
        "n_attributes": GAME.attributes,
        "n_values": GAME.values,
        "vocab_size": GAME.vocab_size,
        "max_len": GAME.message_length,
        "batch_size": GAME.batch_size,
        "lr": GAME.learning_rate,
        "sender_entropy_coeff": GAME.entropy_weight,
        "n_epochs": GAME.steps // GAME.eval_every,
    }
    for agent in ("sender", "receiver"):
        sizes = {"cell": "gru", "hidden": GAME.width, "embedding": EMBEDDING}
        flags |= {f"{agent}_{name}": value for name, value in sizes.items()}
    return ["--no_cuda", *(f"--{name}={value}" for name, value in flags.items())]


def egg_run(arguments: list[str], seed: int) -> int | None:
    """The steps in which one single-threaded process reaches the goal, if it does."""
    program = [sys.executable, "-m", "egg.zoo.basic_games.play", f"--random_seed={seed}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([*program, *arguments], stdout=subprocess.PIPE, env=environment) as egg:
        for line in egg.stdout or ():
            logged = json.loads(line) if line.startswith(b"{") else {}
            if logged.get("mode") == "test" and logged["acc"] >= GAME.stop_at - 1e-6:
                egg.terminate()
                return int(logged["epoch"]) * GAME.eval_every
    if egg.returncode:
        raise Error("EGG failed. Its message is above.")
    return None


def egg_steps(folder: Path, seeds: int) -> list[int]:
    arguments = egg_arguments(folder)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as cores:
        return [x for x in cores.map(lambda seed: egg_run(arguments, seed), range(seeds)) if x]


def emjax_steps(folder: Path, seeds: int) -> list[int]:
    """It starts with no compiled code."""
    program = [sys.executable, "-m", "benchmarks.egg_game", f"--seeds={seeds}"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
    subprocess.run(
        [*program, f"--workdir={folder / 'run'}"], env=environment, check=True, capture_output=True
    )
    rows = csv.DictReader((folder / "run" / "results.csv").read_text("utf-8").splitlines())
    return [int(float(row["steps_to_reach"])) for row in rows if float(row["reached"])]


def measure(seeds: str = "8") -> str:
    count = SEEDS.parse("seeds", seeds)
    if importlib.util.find_spec("egg") is None:
        raise Error("Install EGG first: pip install git+https://github.com/facebookresearch/EGG")
    lines, seconds = [], []
    for name, train in (("EGG", egg_steps), ("emjax", emjax_steps)):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            steps = train(Path(folder), count)
            seconds.append(time.perf_counter() - start)
        lines.append(
            f"{name}: {seconds[-1]:.0f} s. {len(steps)} of {count} seeds reach the goal"
            + (f", in a median of {statistics.median(steps):,.0f} steps." if steps else ".")
        )
    return "\n".join([*lines, f"EGG takes {seconds[0] / seconds[1]:.2f} times as long."])


if __name__ == "__main__":
    command.run(__doc__, {"seeds": SEEDS}, measure)
