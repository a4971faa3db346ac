"""The bases of the reconstruction experiments: a user's own, and those of Perkins (2021)."""

from dataclasses import dataclass
from typing import Any, ClassVar

from emjax import games
from emjax.agents.listeners import Reconstructor
from emjax.analysis import dictionary_arrays
from emjax.catalog import measures, parts, sampling
from emjax.catalog.flags import reinforces
from emjax.catalog.referential import Referential
from emjax.catalog.signalling import STEPS_TAKEN, Signalling
from emjax.errors import Error
from emjax.games.surveys import LOSS_PARTS
from emjax.settings import choice, like, setting
from emjax.terms import ReinforceChoice


@dataclass(frozen=True, kw_only=True)
class Reconstruction(Signalling):
    """The listener names every attribute of the speaker's object.

    A subclass gives its `meanings`, and its `game` unless the agents see them one-hot.
    """

    headline: ClassVar = {
        "train_acc": "train",
        "holdout_acc": "held out",
        "holdout_acc_exact": "exact",
        "topsim": "TopSim",
    }
    results = (
        *("generation", "train_acc", "holdout_acc", "holdout_acc_discrete", "holdout_acc_exact"),
        *measures.OF_ALL_MEANINGS,
        *Signalling.extras,
        *STEPS_TAKEN,
        *LOSS_PARTS,
        *dictionary_arrays.RESULTS,
    )
    extras: ClassVar = Signalling.extras | dictionary_arrays.RESULTS
    held_out = "holdout_acc"

    attention: str = choice("none speaker", "Whether the speaker attends to an object's parts.")
    holdout_fraction: float = like(Referential, "holdout_fraction")

    arch: str = "gru"
    message_length: int = 4
    link: str = "gumbel"
    batch_size: int = 64
    learning_rate: float = 2e-3
    entropy_weight: float = 0.01
    baseline: str = "moving_average"
    kl_weight: float = 0.0
    steps: int = 5000

    def speaker(self) -> Any:
        return parts.speaker(self, "none" if self.attention == "speaker" else "concat")

    def listener(self) -> Any:
        return Reconstructor(parts.listener(self), self._source.sizes)

    def rules(self) -> games.Rules:
        source = self._source
        holdout = source.sampling.of_size(self._held_out_count())
        return games.Reconstruction(self._part("game"), source.sizes, holdout=holdout)

    def check(self) -> None:
        super().check()
        source = self._source
        held = round(self.holdout_fraction * source.count)
        is_drawn = sampling.is_drawn(source.sampling.holdout) and not self._overrides("split")
        if not 0 < held < source.count and self.holdout_fraction and is_drawn:
            raise Error(
                f"--holdout_fraction={self.holdout_fraction:g} holds out {held} of the "
                f"{source.count} objects from {source.origin}. Each side needs one."
            )
        count, _ = self._view_shapes()["speaker"]
        has_own = self._overrides("speaker") or self._overrides("agents")
        if self.attention == "none" and self.width < count and not has_own:
            raise Error(f"--attention=none needs a --width of at least {count}, one a part.")


def listener_samples(s: "PerkinsGame") -> bool:
    return reinforces(s) and s.listener_loss == "reinforce"


@dataclass(frozen=True, kw_only=True)
class PerkinsGame(Signalling):
    """One of the paper's two games, in which the listener may learn by REINFORCE too."""

    headline: ClassVar = {
        "train_acc": "train",
        "holdout_acc": "held out",
        "holdout_acc_discrete": "discrete",
        "holdout_acc_exact": "exact",
        "topsim": "TopSim",
        "uniqueness": "uniqueness",
    }
    results = ("generation", *headline, *Signalling.extras, *STEPS_TAKEN, *LOSS_PARTS)
    held_out = "holdout_acc"

    listener_loss: str = choice(
        "reinforce cross_entropy",
        "How the listener learns while the agents play, with --link=rl. reinforce has it sample "
        "its answer, and cross_entropy tells it the right one, as the other links do.",
        applies=reinforces,
    )
    listener_entropy_weight: float = setting(
        0.001, "The weight of the listener's entropy bonus.", applies=listener_samples
    )
    vocab_size: int = like(Signalling, "vocab_size", default=4, most=4096)
    method: str = like(Signalling, "method", applies=lambda s: True)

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

    @property
    def imitates(self) -> bool:
        return self.method != "equal_steps"

    def speaker(self) -> Any:
        return parts.speaker(self, "linear")

    def terms(self) -> dict[str, Any]:
        if not listener_samples(self):
            return super().terms()
        reward = self.baseline, self.baseline_decay, self.length_cost
        choosing = ReinforceChoice(*reward, entropy_weight=self.listener_entropy_weight)
        return super().terms() | {"listener_loss": choosing}

    def metrics(self) -> dict[str, Any]:
        others = {n: x for n, x in super().metrics().items() if n not in measures.OF_ALL_MEANINGS}
        return measures.OF_HELD_OUT_MEANINGS | others
