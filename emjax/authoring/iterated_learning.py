"""The base of the experiments of Perkins (2021), whose listener may learn by REINFORCE too."""

from dataclasses import dataclass
from typing import Any

from emjax.authoring import measures, parts
from emjax.authoring.groups.conditions import reinforces
from emjax.authoring.one_round import EXTRAS, STEPS_TAKEN, OneRound
from emjax.games.evaluation.surveys import LOSS_PARTS
from emjax.job import ResultColumns
from emjax.support.settings import Settings, adjusted, choice, setting
from emjax.terms import ReinforceChoice

_HEADLINE = {
    "train_acc": "train",
    "holdout_acc": "held out",
    "holdout_acc_discrete": "discrete",
    "holdout_acc_exact": "exact",
    "topsim": "TopSim",
    "uniqueness": "uniqueness",
}


def listener_samples(s: Any) -> bool:
    """Whether the listener samples its answer, and learns by REINFORCE."""
    return reinforces(s) and s.listener_loss == "reinforce"


@dataclass(frozen=True, kw_only=True)
class _ListenerLoss(Settings, section="Training"):
    """How the listener learns."""

    listener_loss: str = choice(
        "reinforce cross_entropy",
        "How the listener learns while the agents play, with --link=rl. reinforce has it sample "
        "its answer, and cross_entropy tells it the right one, as the other links do.",
        applies=reinforces,
    )
    listener_entropy_weight: float = setting(
        0.001, "The weight of the listener's entropy bonus.", applies=listener_samples
    )


@dataclass(frozen=True, kw_only=True)
class IteratedLearning(_ListenerLoss, OneRound):
    """A chain of five generations, measured on held-out meanings. A subclass gives the game."""

    columns = ResultColumns(
        results=("generation", *_HEADLINE, *EXTRAS, *STEPS_TAKEN, *LOSS_PARTS),
        headline=_HEADLINE,
        extras=EXTRAS,
        held_out="holdout_acc",
        metrics=measures.OF_HELD_OUT_MEANINGS,
    )

    vocab_size: int = adjusted(default=4, most=4096)
    method: str = adjusted(applies=lambda s: True)

    arch: str = "gru"
    width: int = 50
    message_length: int = 6
    link: str = "softmax"
    batch_size: int = 100
    optimizer: str = "rmsprop"
    learning_rate: float = 1e-3
    entropy_weight: float = 0.01
    baseline: str = "moving_average"
    kl_weight: float = 0.0
    steps: int = 100_000
    generations: int = 5

    def speaker(self) -> Any:
        return parts.speaker(self, "linear")

    def terms(self) -> dict[str, Any]:
        if not listener_samples(self):
            return super().terms()
        reward = self.baseline, self.baseline_decay, self.length_cost
        choosing = ReinforceChoice(*reward, entropy_weight=self.listener_entropy_weight)
        return super().terms() | {"listener_loss": choosing}
