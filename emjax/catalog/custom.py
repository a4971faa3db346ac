"""The experiments that a user's own game builds on."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

from emjax import games
from emjax.catalog import dictionaries, hooks, measures, parts, sampling
from emjax.catalog.discrimination import Discriminating
from emjax.catalog.limits import MOST_ROUNDS
from emjax.catalog.reconstruction import Reconstructing
from emjax.catalog.signalling import STEPS_TAKEN, Signalling
from emjax.errors import Error
from emjax.settings import choice, like, setting

RESULTS_OF_RECONSTRUCTION = (
    *("generation", "train_acc", "holdout_acc", "holdout_acc_discrete", "holdout_acc_exact"),
    *measures.OF_ALL_MEANINGS,
    *Signalling.extras,
    *STEPS_TAKEN,
)


@dataclass(frozen=True, kw_only=True)
class Referential(Discriminating):
    """The listener picks the speaker's object from among candidates.

    A subclass gives its `meanings`, and its `game` unless the agents see them one-hot.
    """

    results = (*Discriminating.results, *dictionaries.RESULTS)
    extras: ClassVar = Discriminating.extras | dictionaries.RESULTS

    eval_rounds: int = setting(
        1500,
        "The fewest rounds that an evaluation plays on the training objects, and again on the "
        "held-out ones.",
        least=1,
        most=MOST_ROUNDS,
    )

    def _rules(self, views: games.Game) -> games.Discrimination:
        return dataclasses.replace(super()._rules(views), eval_rounds=self.eval_rounds)


@dataclass(frozen=True, kw_only=True)
class Reconstruction(Reconstructing):
    """The listener names every attribute of the speaker's object.

    A subclass gives its `meanings`, and its `game` unless the agents see them one-hot.
    """

    headline: ClassVar = {
        "train_acc": "train",
        "holdout_acc": "held out",
        "holdout_acc_exact": "exact",
        "topsim": "TopSim",
    }
    results = (*RESULTS_OF_RECONSTRUCTION, *dictionaries.RESULTS)
    extras: ClassVar = Reconstructing.extras | dictionaries.RESULTS
    _measures = measures.OF_ALL_MEANINGS

    attention: str = choice("none speaker", "Whether the speaker attends to an object's parts.")
    holdout_fraction: float = like(Discriminating, "holdout_fraction")

    width: int = like(Signalling, "width")
    vocab_size: int = like(Signalling, "vocab_size")
    message_length: int = like(Signalling, "message_length", default=4)
    link: str = like(Signalling, "link", default="gumbel")
    batch_size: int = like(Signalling, "batch_size", default=64)
    optimizer: str = like(Signalling, "optimizer")
    learning_rate: float = like(Signalling, "learning_rate", default=2e-3)
    steps: int = like(Signalling, "steps", default=5000)
    generations: int = like(Signalling, "generations")
    method: str = like(Signalling, "method")

    @property
    def imitates(self) -> bool:
        return self.generations > 1 and self.method == "ilm"

    def speaker(self) -> Any:
        return parts.speaker(self, "none" if self.attention == "speaker" else "concat")

    def _rules(self, views: games.Game) -> games.Reconstruction:
        return games.Reconstruction(views, self._source.sizes(self), holdout=self.holdout_fraction)

    @property
    def _holdout_count(self) -> int:
        return round(self.holdout_fraction * self._source.count(self))

    def check(self) -> None:
        super().check()
        objects, held = self._source.count(self), self._holdout_count
        is_drawn = sampling.draws_holdout(self) and not hooks.is_overridden(self, "split")
        if not 0 < held < objects and self.holdout_fraction and is_drawn:
            raise Error(
                f"--holdout_fraction={self.holdout_fraction:g} holds out {held} of the {objects} "
                f"objects from {self._source.origin(self)}. Each side needs one."
            )
        count, _ = self._view_shapes()["speaker"]
        if (
            self.attention == "none"
            and self.width < count
            and "speaker" not in self.replaced_parts()
        ):
            raise Error(f"--attention=none needs a --width of at least {count}, one a part.")
