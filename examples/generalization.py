"""Does a language have to be compositional to generalise? (Chaabouni et al., 2020)

Agents learn to rebuild objects, in spaces of several sizes. The largest is played on several
channels, which gives a range of languages. A fresh listener then learns each finished language.

python examples/generalization.py
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from jax import Array

import emjax
from emjax import extend, terms


def mastered(results: emjax.Results) -> emjax.Results:
    """The study compares only pairs that know their training objects, as --stop_at defines that."""
    results = results.where(status="ok")
    if any(row.get("reached") is not None for row in results.rows):
        results = results.where(reached=1)
    if not results.rows:
        raise emjax.Error("No pair has mastered its training objects. Try more --steps.")
    return results


def by_size(axes: Any, results: emjax.Results) -> None:
    """The share of held-out objects that are rebuilt whole, against the number of objects.
    Pairs that did not reach --stop_at are left out."""
    rows = mastered(results).rows
    axes.scatter(*([row[name] for row in rows] for name in ("space", "holdout_acc_exact")), 14)
    axes.set(xlabel="Objects in the space", ylabel="Held-out objects rebuilt", xscale="log")
    sizes = sorted({row["space"] for row in rows})
    axes.set_xticks(sizes, sizes)
    axes.minorticks_off()


def by_compositionality(column: str, axes: Any, results: emjax.Results) -> None:
    """Each point is a run in the largest space. posdis measures how compositional it is.
    Pairs that did not reach --stop_at are left out."""
    results = mastered(results)
    largest = max(row["space"] for row in results.rows)
    emjax.plot(results.where(space=largest), column, "posdis", axes)


REDUCED = {
    "cases": [
        {"values": [4, 8, 16, 25]},
        {"values": 25, "vocab_size": 100, "message_length": 2},
        {"values": 25, "vocab_size": 32, "message_length": 3},
        {"values": 25, "vocab_size": 10, "message_length": 6},
    ],
    "samples": 4,
    "batch_size": 64,
    "learning_rate": 0.005,
    "entropy_weight": 0.4,
    "entropy_cooling_steps": 6000,
    "steps": 12_000,
    "stop_at": 0.998,
    "seeds": 2,
}
# The study tries each space on the channels that have room for it. These three have room for all.
CHANNELS = {"vocab_size": [10, 50, 100], "message_length": [6, 8]}
SPACES = {2: [4, 5, 10, 16, 25, 50, 100], 3: [5, 10], 4: [2, 4, 5]}  # Values, by attributes.
PAPER = {
    "cases": [{"attributes": count, "values": values} for count, values in SPACES.items()],
    **CHANNELS,
    "arch": "lstm",  # Unlike emjax's GRU speaker, it hears its own symbols.
    "listener_arch": "gru",
    "width": 500,
    "batch_size": 5120,
    "learning_rate": 1e-3,
    "entropy_weight": 0.5,
    "baseline": "moving_average",
    "steps": 300_000,
    "teaching_steps": 2000,
}


@dataclass(frozen=True, kw_only=True)
class Generalization(emjax.ReconstructionGame):
    """The reconstruction game, with a tenth of the objects held out."""

    presets: ClassVar = {"reduced": REDUCED, "paper": PAPER}

    holdout_fraction = 0.1
    vocab_size = 16
    message_length: int = 4
    link: str = "rl"
    samples = 1
    speaker_reward = "accuracy"
    entropy_cooling_steps: int = 0
    batch_size = 256
    baseline: str = "batch_mean"
    entropy_weight: float = 0.24
    learning_rate = 0.01
    steps = 6000
    teaching_steps = 200

    def terms(self) -> dict[str, Any]:
        """As in the study, the reward and the entropy are means, over attributes and symbols."""

        def reward(played: emjax.Interaction) -> Array:
            return -played.loss / played.right.shape[1]

        if self.link != "rl":
            return super().terms()
        for_each_symbol = self.entropy_weight / self.message_length
        return {
            "listener_loss": terms.listener_loss,
            "policy_loss": terms.Reinforce(self.baseline, self.baseline_decay, reward=reward),
            "bonus": terms.EntropyBonus(for_each_symbol, self.entropy_cooling_steps),
        }

    def metrics(self) -> dict[str, Any]:
        return super().metrics() | {"space": lambda language: len(language.meanings)}

    def figures(self) -> dict[str, Any]:
        return {
            "generalization_by_size": by_size,
            "generalization_by_posdis": partial(by_compositionality, "holdout_acc_exact"),
            "teaching_by_posdis": partial(by_compositionality, "ease_of_teaching"),
        }


if __name__ == "__main__":
    extend.main(Generalization, preset="reduced", compare="holdout_acc_exact")
