"""The referential game on a user's own features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import emjax
from emjax import games
from emjax.authoring import toolkit as extend
from emjax.authoring.toolkit import groups, sources

_DISTRACTORS = {"random": games.Shared(), "hard": games.Shared(hard=True), "batch": games.InBatch()}


@dataclass(frozen=True, kw_only=True)
class _Rounds(extend.Settings, section="The game"):
    """What the listener must find, and among what."""

    target: str = extend.choice(
        "object labels",
        "What the listener must find: the speaker's own object, or another with the same labels.",
    )
    distractors: str = extend.choice(
        "random batch hard",
        "The other candidates: random objects; all the other targets of the batch, which makes "
        "--batch_size candidates; or hard ones, whose features are closest to the target's.",
    )


@dataclass(frozen=True, kw_only=True)
class ReferentialGame(_Rounds, groups.Features, extend.Referential):
    """Train a listener to pick the speaker's object from among candidates, on your own features.

    Unless you choose another --link, it trains by --link=rl with --samples=4 and rates to suit,
    which it prints. The defaults of the training flags below are those of --link=gumbel.
    """

    name = "referential"
    columns = replace(
        extend.Referential.columns,
        results=(*extend.Referential.columns.results, "chance", "train_chance"),
        headline={
            "train_acc": "TrainAcc",
            "gen_acc": "GenAcc",
            "chance": "chance",
            "topsim": "TopSim",
        },
        select_by=None,
    ).with_frequencies()

    candidates: int = extend.adjusted(applies=lambda s: s.distractors != "batch")

    # Tried on seeds 100 and 101, with Fashion-MNIST's pixels.
    arch: str = "gru"
    message_length: int = 4
    link: str = "gumbel"
    batch_size: int = 128
    learning_rate: float = 2e-3
    entropy_weight: float = 0.0
    baseline: str = "standardized"
    kl_weight: float = 0.0
    steps: int = 5000
    eval_rounds: int = 2048

    def object_source(self) -> sources.Source:
        return sources.of_features(self, with_positions=self.distractors == "hard")

    def rules(self) -> games.Rules:
        rules: Any = super().rules()
        return replace(
            rules,
            candidates=self.batch_size if self.distractors == "batch" else self.candidates,
            distractors=_DISTRACTORS[self.distractors],
            by_meaning=self.target == "labels",
        )

    def check(self) -> None:
        super().check()
        if self.target == "labels" and not self.object_source().has_labels:
            raise emjax.Error("--target=labels needs --labels.")
        if self.distractors == "batch" and not 2 <= self.batch_size <= 8192:
            raise emjax.Error(
                f"--distractors=batch needs a --batch_size from 2 to 8192, not {self.batch_size}."
            )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return sources.with_features(cls, given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        tuned = {"learning_rate": 4e-3, "entropy_weight": 0.1}
        learning = extend.estimator_defaults(cls, ReferentialGame, given, **tuned)
        return learning | extend.candidates_for(cls, given["features"].shape[0], given)
