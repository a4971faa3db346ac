"""The referential game on a user's own features."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from emjax.catalog import dictionaries, own_features, sampling
from emjax.catalog.discrimination import Discriminating, fitted_to
from emjax.catalog.limits import MOST_ROUNDS
from emjax.catalog.own_features import FeatureFlags, OwnFeatures
from emjax.catalog.sampling import SamplingFlags
from emjax.catalog.symbolic import TableFlags
from emjax.errors import Error
from emjax.games.retrieval import Retrieval
from emjax.games.views import Game
from emjax.learners.protocol import Language
from emjax.settings import choice, like, setting


@dataclass(frozen=True, kw_only=True)
class ReferentialGame(FeatureFlags, TableFlags, SamplingFlags, Discriminating):
    """Train a listener to pick the speaker's object from among candidates, on your own features."""

    name = "referential"
    results = (
        *Discriminating.results,
        "chance",
        "train_chance",
        *sampling.RESULTS,
        *dictionaries.RESULTS,
    )
    headline: ClassVar = {
        "train_acc": "TrainAcc",
        "gen_acc": "GenAcc",
        "chance": "chance",
        "topsim": "TopSim",
    }
    extras: ClassVar = Discriminating.extras | sampling.RESULTS | dictionaries.RESULTS
    select_by = None  # type: ignore[assignment]
    _source = OwnFeatures()
    _fixed_parts = ("meanings",)

    target: str = choice(
        "object labels",
        "What the listener must find: the speaker's own object, or another with the same labels.",
    )
    distractors: str = choice(
        "random batch hard",
        "The other candidates: random objects; all the other targets of the batch, which makes "
        "--batch_size candidates; or hard ones, whose features are closest to the target's.",
    )
    candidates: int = like(Discriminating, "candidates", applies=lambda s: s.distractors != "batch")
    holdout_fraction: float = like(
        Discriminating, "holdout_fraction", applies=sampling.draws_holdout
    )
    eval_rounds: int = setting(
        2048,
        "The fewest rounds that an evaluation plays on the training objects, and again on the "
        "held-out ones.",
        least=1,
        most=MOST_ROUNDS,
    )

    # Tried on seeds 100 and 101, with Fashion-MNIST's pixels.
    arch: str = like(Discriminating, "arch", default="gru")
    message_length: int = like(Discriminating, "message_length", default=4)
    link: str = like(Discriminating, "link", default="gumbel")
    batch_size: int = like(Discriminating, "batch_size", default=128)
    learning_rate: float = like(Discriminating, "learning_rate", default=2e-3)
    entropy_weight: float = like(Discriminating, "entropy_weight", default=0.0)
    baseline: str = like(Discriminating, "baseline", default="standardized")
    kl_weight: float = like(Discriminating, "kl_weight", default=0.0)
    steps: int = like(Discriminating, "steps", default=5000)

    def game(self) -> Game:
        return own_features.views_of(self)

    def metrics(self) -> dict[str, Any]:
        return super().metrics() | own_features.metrics_of(self)

    def _rules(self, views: Game) -> Retrieval:
        return Retrieval(
            views,
            holdout=sampling.holdout_of(self, self._holdout_count),
            candidates=self.batch_size if self.distractors == "batch" else self.candidates,
            eval_rounds=self.eval_rounds,
            distractors=self.distractors,
            by_meaning=self.target == "labels",
        )

    @property
    def _fewest(self) -> int:
        return 2 if self.distractors == "batch" else self.candidates

    def check(self) -> None:
        own_features.check(self)
        sampling.check(self, partial(own_features.labels_of, self))
        super().check()
        if self.target == "labels" and not own_features.labels_of(self):
            raise Error("--target=labels needs --labels.")
        if self.distractors == "batch" and not 2 <= self.batch_size <= 8192:
            raise Error(
                f"--distractors=batch needs a --batch_size from 2 to 8192, not {self.batch_size}."
            )

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return fitted_to(cls, given["features"].shape[0], given)

    def _parts_in_report(self, language: Language) -> int:
        return own_features.array_of(self, "speaker").with_parts[1]

    def _annotate(self, trials: dict[str, Any], language: Language) -> dict[str, Any]:
        return own_features.with_pictures(self, super()._annotate(trials, language))
