"""The CPU seconds that each estimator of the speaker's gradient takes to master three games.

Each gets the same grid of rates and entropy weights on two seeds, and its entropy weight cools
over its budget. The setting that was soonest there is then run on fresh seeds. The seconds are
those of the steps alone, on one core.
"""

import math
import statistics
import tempfile
from typing import Any

import emjax
from benchmarks.sides import EmjaxSide
from emjax.support import command
from emjax.support.settings import Spec
from emjax.support.terminal import render
from emjax.sweep.grid import Row

_SHARED = {"arch": "gru", "width": 32, "batch_size": 64, "stop_at": 0.9, "eval_every": 50}
_SHARED |= {"kl_weight": 0, "samples": 1, "baseline": "batch_mean"}
_GAMES: dict[str, tuple[Any, dict[str, Any]]] = {
    "Choosing among 8 x 8": (emjax.OneHot, {"attention": "none"}),
    "Naming 5 x 5 x 5": (
        emjax.ReconstructionGame,
        {"attributes": 3, "values": 5, "vocab_size": 6, "message_length": 3},
    ),
    "Naming 100": (
        emjax.ReconstructionGame,
        {"attributes": 1, "values": 100, "vocab_size": 16, "message_length": 2},
    ),
}
# A cheaper step has a larger budget.
_ESTIMATORS: dict[str, dict[str, Any]] = {
    "REINFORCE": {"link": "rl", "speaker_reward": "accuracy", "steps": 5000},
    "4 samples": {"link": "rl", "speaker_reward": "log_likelihood", "samples": 4, "steps": 2500},
    "Exact": {"link": "exact", "speaker_reward": "log_likelihood", "steps": 1500},
    "Gumbel-softmax": {"link": "gumbel", "temperature": 1.0, "cooling_steps": 0, "steps": 5000},
}
_GRID = {"learning_rate": [0.003, 0.01, 0.03], "entropy_weight": [0.02, 0.1, 0.3]}
_TUNING_SEED = 100
_SEEDS = Spec(5, "The fresh seeds for each cell.", least=1)


def _trained(experiment: Any, **settings: Any) -> list[Row]:
    with tempfile.TemporaryDirectory() as workdir:
        return emjax.train(experiment, **settings, workdir=workdir).rows


def _steps(row: Row) -> float:
    return row["steps_to_reach"] if row["reached"] else math.inf


def _cell(experiment: Any, settings: dict[str, Any], seeds: int) -> str:
    settings = settings | {"entropy_cooling_steps": settings["steps"]}
    tried = _trained(experiment, **settings, **_GRID, seeds=2, first_seed=_TUNING_SEED)

    def lateness(choice: Row) -> tuple[float, float]:
        own = [row for row in tried if choice.items() <= row.items()]
        return sum(map(_steps, own)), -sum(x["train_acc"] for x in own if x["status"] == "ok")

    settings |= min(({name: row[name] for name in _GRID} for row in tried), key=lateness)
    rows = _trained(experiment, **settings, seeds=seeds)
    side = EmjaxSide(experiment(**experiment.fitted_defaults(settings) | settings), 1, 1)
    side.rate(0.1)  # This tells it how many steps fill a turn.
    rate = statistics.median(side.rate(0.5) for _ in range(3))
    seconds = statistics.median(map(_steps, rows)) / rate
    time = f"{seconds:.1f}" if math.isfinite(seconds) else f"over {settings['steps'] / rate:.1f}"
    return f"{time} ({sum(row['reached'] for row in rows)} of {seeds})"


def measure(seeds: str = "5") -> str:
    """Each cell has the median over the seeds, and how many got there within the budget."""
    count = _SEEDS.parse("seeds", seeds)
    rows = [
        [name, *(_cell(kind, _SHARED | game | own, count) for kind, game in _GAMES.values())]
        for name, own in _ESTIMATORS.items()
    ]
    return render(["Estimator", *_GAMES], rows)


if __name__ == "__main__":
    command.run(__doc__, {"seeds": _SEEDS}, measure)
