"""The referential game on a user's own features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from emjax.catalog import estimator, own_features, sampling
from emjax.catalog.own_features import FeatureFlags, OwnFeatures
from emjax.catalog.referential import Referential, fitted_to
from emjax.catalog.sampling import Sampling
from emjax.catalog.sources import Source
from emjax.catalog.symbolic import TableFlags
from emjax.errors import Error
from emjax.games.distractors import InBatch, Shared
from emjax.games.rules import Rules
from emjax.settings import choice, like

_DISTRACTORS = {"random": Shared(), "hard": Shared(hard=True), "batch": InBatch()}


@dataclass(frozen=True, kw_only=True)
class ReferentialGame(Referential):
    """Train a listener to pick the speaker's object from among candidates, on your own features.

    Unless you choose another --link, it trains by --link=rl with --samples=4 and rates to suit,
    which it prints. The defaults of the training flags below are those of --link=gumbel.
    """

    name = "referential"
    results = (*Referential.results, "chance", "train_chance", *sampling.RESULTS)
    headline: ClassVar = {
        "train_acc": "TrainAcc",
        "gen_acc": "GenAcc",
        "chance": "chance",
        "topsim": "TopSim",
    }
    extras: ClassVar = Referential.extras | sampling.RESULTS
    select_by = None

    features: str = like(FeatureFlags, "features")
    listener_features: str = like(FeatureFlags, "listener_features")
    labels: str = like(FeatureFlags, "labels")
    meaning: str = like(TableFlags, "meaning")
    ignore: str = like(TableFlags, "ignore")
    header: str = like(TableFlags, "header")
    decimal: str = like(TableFlags, "decimal")
    odd_values: str = like(TableFlags, "odd_values")
    letter_case: str = like(TableFlags, "letter_case")
    encoding: str = like(TableFlags, "encoding")
    holdout: str = like(Sampling, "holdout")
    frequencies: str = like(Sampling, "frequencies")
    zipf_exponent: float = like(Sampling, "zipf_exponent")
    target: str = choice(
        "object labels",
        "What the listener must find: the speaker's own object, or another with the same labels.",
    )
    distractors: str = choice(
        "random batch hard",
        "The other candidates: random objects; all the other targets of the batch, which makes "
        "--batch_size candidates; or hard ones, whose features are closest to the target's.",
    )
    candidates: int = like(Referential, "candidates", applies=lambda s: s.distractors != "batch")
    holdout_fraction: float = like(
        Referential, "holdout_fraction", applies=lambda s: sampling.is_drawn(s.holdout)
    )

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

    def object_source(self) -> Source:
        files, hard = (
            (self.features, self.listener_features, self.labels),
            self.distractors == "hard",
        )
        return OwnFeatures(*files, hard, origin="--features", sampling=Sampling.of(self))

    def rules(self) -> Rules:
        rules: Any = super().rules()
        return replace(
            rules,
            candidates=self.batch_size if self.distractors == "batch" else self.candidates,
            distractors=_DISTRACTORS[self.distractors],
            by_meaning=self.target == "labels",
        )

    def check(self) -> None:
        super().check()
        if self.target == "labels" and not self._source.has_labels:
            raise Error("--target=labels needs --labels.")
        if self.distractors == "batch" and not 2 <= self.batch_size <= 8192:
            raise Error(
                f"--distractors=batch needs a --batch_size from 2 to 8192, not {self.batch_size}."
            )

    def needs_trying_out(self) -> bool:
        return self.target == "labels" or super().needs_trying_out()

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return own_features.with_features(cls.specs(), given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        learning = estimator.defaults(cls, given, learning_rate=4e-3, entropy_weight=0.1)
        return learning | fitted_to(cls.specs(), given["features"].shape[0], given)

    @classmethod
    def reattach(cls, name: str, content: Any) -> Any:
        return own_features.reattached(name, content)
