"""What the reconstruction experiments share: the agents and defaults of Perkins (2021)."""

from dataclasses import dataclass
from typing import Any, ClassVar

from emjax.agents.listeners import Reconstructor
from emjax.catalog import measures, parts
from emjax.catalog.flags import reinforces
from emjax.catalog.signalling import STEPS_TAKEN, Signalling
from emjax.settings import choice, like, setting
from emjax.terms import ReinforceChoice


@dataclass(frozen=True, kw_only=True)
class Reconstructing(Signalling):
    """An experiment in which the listener turns a message back into what the speaker saw."""

    headline: ClassVar = {
        "train_acc": "train",
        "holdout_acc": "held out",
        "holdout_acc_discrete": "discrete",
        "holdout_acc_exact": "exact",
        "topsim": "TopSim",
        "uniqueness": "uniqueness",
    }
    results = ("generation", *headline, *Signalling.extras, *STEPS_TAKEN)
    held_out = "holdout_acc"
    _measures = measures.OF_HELD_OUT_MEANINGS

    arch: str = like(Signalling, "arch", default="gru")
    width: int = like(Signalling, "width", default=50)
    vocab_size: int = like(Signalling, "vocab_size", default=4, most=4096)
    message_length: int = like(Signalling, "message_length", default=6)
    link: str = like(Signalling, "link", default="softmax")
    batch_size: int = like(Signalling, "batch_size", default=100)
    optimizer: str = like(Signalling, "optimizer", default="rmsprop")
    learning_rate: float = like(Signalling, "learning_rate", default=1e-3)
    entropy_weight: float = like(Signalling, "entropy_weight", default=0.01)
    baseline: str = like(Signalling, "baseline", default="moving_average")
    kl_weight: float = like(Signalling, "kl_weight", default=0.0)
    steps: int = like(Signalling, "steps", default=100_000)
    generations: int = like(Signalling, "generations", default=5)
    method: str = like(Signalling, "method", applies=lambda s: True)

    @property
    def imitates(self) -> bool:
        return self.method != "equal_steps"

    def speaker(self) -> Any:
        return parts.speaker(self, "linear")

    def listener(self) -> Any:
        return Reconstructor(parts.listener(self), self._source.sizes(self))


def _listener_samples(s: "PerkinsGame") -> bool:
    return reinforces(s) and s.listener_loss == "reinforce"


@dataclass(frozen=True, kw_only=True)
class PerkinsGame(Reconstructing):
    """One of the paper's two games, in which the listener may learn by REINFORCE too."""

    listener_loss: str = choice(
        "reinforce cross_entropy",
        "How the listener learns while the agents play, with --link=rl. reinforce has it sample "
        "its answer, and cross_entropy tells it the right one, as the other links do.",
        applies=reinforces,
    )
    listener_entropy_weight: float = setting(
        0.001, "The weight of the listener's entropy bonus.", applies=_listener_samples
    )

    _listener_samples = property(_listener_samples)

    def terms(self) -> dict[str, Any]:
        if not self._listener_samples:
            return super().terms()
        reward = self.baseline, self.baseline_decay, self.length_cost
        choosing = ReinforceChoice(*reward, entropy_weight=self.listener_entropy_weight)
        return super().terms() | {"listener_loss": choosing}
