"""Dialects on a ring: agents who only meet their neighbours agree less with those further off.

python examples/dialects.py --seeds=4
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import emjax
from emjax import extend


def agreement_by_symbol(axes: Any, results: emjax.Results) -> None:
    """The share of symbols on which two speakers agree, by their distance. A line is a run."""
    for row in results.rows:
        size = row["speakers"]
        said = np.stack([results.language(row, speaker).messages for speaker in range(size)])
        distances = range(1, size // 2 + 1)
        shares = [np.mean(said == np.roll(said, distance, axis=0)) for distance in distances]
        axes.plot(distances, shares, marker="o", label=row["run"])
    axes.set(xlabel="Distance around the ring", ylabel="Symbols alike", ylim=(0, 1))


@dataclass(frozen=True, kw_only=True)
class Dialects(emjax.ReconstructionGame):
    """Sixteen members on a ring. The report has their agreement and accuracy against distance."""

    speakers = 16
    listeners = 16
    graph = "ring"
    values = 4
    arch = "linear"
    width = 16
    vocab_size = 8
    message_length = 2
    samples = 4
    batch_size = 16
    learning_rate = 0.02
    entropy_weight = 0.1
    steps = 1000

    def figures(self) -> dict[str, Any]:
        return {"agreement_by_symbol": agreement_by_symbol}


if __name__ == "__main__":
    extend.main(Dialects)
