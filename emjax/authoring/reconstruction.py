"""The base of the experiments in which the listener rebuilds the speaker's object."""

from dataclasses import dataclass
from typing import Any

from emjax import games
from emjax.agents.listeners import Reconstructor
from emjax.analysis import dictionary_arrays
from emjax.authoring import groups, measures, parts, splitting
from emjax.authoring.groups.splits import is_drawn
from emjax.authoring.one_round import EXTRAS, STEPS_TAKEN, OneRound, check_concatenation
from emjax.games.evaluation.surveys import LOSS_PARTS
from emjax.job import ResultColumns
from emjax.support.errors import Error


@dataclass(frozen=True, kw_only=True)
class Reconstruction(groups.HeldOutShare, groups.SpeakerAttention, OneRound):
    """The listener names every attribute of the speaker's object.

    A subclass gives its `meanings`, and its `game` unless the agents see them one-hot.
    """

    columns = ResultColumns(
        results=(
            *(
                "generation",
                "train_acc",
                "holdout_acc",
                "holdout_acc_discrete",
                "holdout_acc_exact",
            ),
            *(*measures.OF_ALL_MEANINGS, *EXTRAS, *STEPS_TAKEN, *LOSS_PARTS),
        ),
        headline={
            "train_acc": "train",
            "holdout_acc": "held out",
            "holdout_acc_exact": "exact",
            "topsim": "TopSim",
        },
        extras=EXTRAS,
        held_out="holdout_acc",
        metrics=measures.OF_ALL_MEANINGS,
    ).adding(**dictionary_arrays.RESULTS)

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
        return Reconstructor(parts.listener(self), self.object_source().sizes)

    def rules(self) -> games.Rules:
        source = self.object_source()
        return games.Reconstruction(
            self.game(), source.sizes, holdout=splitting.holdout_of(self, source)
        )

    def check(self) -> None:
        super().check()
        source = self.object_source()
        held = round(self.holdout_fraction * source.count)
        has_effect = is_drawn(source.sampling.holdout) and not source.has_own_split
        if not 0 < held < source.count and self.holdout_fraction and has_effect:
            raise Error(
                f"--holdout_fraction={self.holdout_fraction:g} holds out {held} of the "
                f"{source.count} objects from {source.origin}. Each side needs one."
            )
        check_concatenation(self, "--attention=none")
