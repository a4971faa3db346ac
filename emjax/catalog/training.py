"""The settings that every neural experiment has. Each may change their defaults."""

from dataclasses import dataclass
from typing import Any

from emjax.settings import choice, setting
from emjax.sweep.experiment import Experiment


@dataclass(frozen=True, kw_only=True)
class Training(Experiment):
    vocab_size: int = setting(16, "Symbols in the vocabulary.", least=1, most=2**20)
    message_length: int = setting(2, "Symbols in a message.", least=1, most=128)
    width: int = setting(64, "The size of embeddings and hidden states.", least=2, most=2**20)
    init: str = choice("pytorch flax", "Whose default initial values the weights take.")

    batch_size: int = setting(48, "Rounds in a step.", least=1)
    optimizer: str = choice("adam rmsprop sgd", "The optimiser.")
    learning_rate: float = setting(1e-4, "The optimiser's learning rate.")
    entropy_weight: float = setting(0.1, "The weight of the speaker's entropy bonus.")
    baseline: str = choice(
        "none batch_mean moving_average standardized",
        "The baseline of REINFORCE. standardized also divides by the batch's deviation.",
    )
    baseline_decay: float = setting(
        0.99,
        "The decay of the moving_average baseline.",
        most=1,
        applies=lambda s: s.baseline == "moving_average",
    )

    def _pair(self) -> dict[str, Any]:
        """The fields of a `Pair` that come straight from these settings."""
        return {
            "batch_size": self.batch_size,
            "optimizer": self.optimizer,
            "init_like_pytorch": self.init == "pytorch",
            "learning_rate": self.learning_rate,
        }

    def _reinforcement(self) -> dict[str, Any]:
        from emjax.learners.baselines import Baseline

        baseline = Baseline(self.baseline, self.baseline_decay)
        return {"entropy_weight": self.entropy_weight, "baseline": baseline}
