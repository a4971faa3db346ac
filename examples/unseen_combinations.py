"""A new split and a new metric: are the names of unseen objects new, or are they borrowed?

python examples/unseen_combinations.py --unseen=band,values --seeds=4
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array

import emjax
from emjax import extend


def novelty(language: emjax.Language) -> float:
    """The share of held-out meanings whose message names no training meaning."""
    known = set(map(tuple, language.messages[~language.holdout]))
    return float(np.mean([tuple(x) not in known for x in language.messages[language.holdout]]))


@dataclass(frozen=True, kw_only=True)
class UnseenCombinations(emjax.OneHot):
    """The one-hot game, with a systematic part of the objects held out."""

    unseen: str = extend.choice(
        ["band", "values"],
        "What is held out: a diagonal band of the grid, which leaves every value in training, or "
        "every object with certain values of the first attribute.",
    )

    arch = "gru"
    baseline = "batch_mean"
    learning_rate = 2e-3
    steps = 3000

    def split(self, key: Array) -> Array:
        """Each seed has its own `key`, and so its own band or values."""
        meanings = self.meanings()
        place = meanings.sum(axis=1) if self.unseen == "band" else meanings[:, 0]
        offset = jax.random.randint(key, (), 0, self.values)
        return (place + offset) % self.values < round(self.holdout_fraction * self.values)

    def metrics(self) -> dict[str, Any]:
        return super().metrics() | {"novelty": novelty}


if __name__ == "__main__":
    extend.main(UnseenCombinations)
