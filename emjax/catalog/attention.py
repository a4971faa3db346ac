"""What the games of "Emergent Communication with Attention" (Ri et al., 2023) share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from emjax import metrics
from emjax.catalog.generations import STEPS_TAKEN, Generations
from emjax.errors import Error
from emjax.settings import choice, setting

if TYPE_CHECKING:
    from emjax.agents.speakers import Speaker
    from emjax.learners.protocol import Language
    from emjax.learners.referential import Referential

_MOST_IN_TOPSIM = 10_000  # edit distance is needed for every pair

FIGURE_2 = {
    "arch": ["lstm", "transformer"],
    "attention": ["none", "speaker", "listener", "both"],
    "entropy_weight": [0.1, 0.01, 0.001],
    "seeds": 10,
}


@dataclass(frozen=True, kw_only=True)
class AttentionGame(Generations):
    """A subclass gives the `_game`, its `object_count`, and its data."""

    results = (
        *("generation", "train_acc", "gen_acc", "topsim", "posdis", "bosdis"),
        *Generations.extras,
        *STEPS_TAKEN,
    )
    headline: ClassVar = {"train_acc": "TrainAcc", "gen_acc": "GenAcc", "topsim": "TopSim"}
    held_out = discrete = select_by = "gen_acc"
    averaging: ClassVar[str] = "average"  # the pooling that --encoder=average stands for
    one_hot: ClassVar[bool] = False  # whether every part of an object is a one-hot vector

    attention: str = choice(
        "none speaker listener both", "Who attends to an object's parts.", default="both"
    )
    encoder: str = choice(
        "average concat",
        "How an agent without attention makes one vector of an object.",
        applies=lambda s: s.attention != "both",
    )
    heads: int = setting(
        1,
        "Heads in an attending Transformer speaker's attention over the object.",
        least=1,
        applies=lambda s: s.arch == "transformer" and s.attends("speaker"),
    )
    listener_attention: str = choice(
        "scaled unscaled",
        "Whether an attending listener divides its attention scores by the root of the width.",
        applies=lambda s: s.attends("listener"),
    )
    positions: str = choice(
        "sinusoidal none",
        "The Transformers' positional encodings.",
        applies=lambda s: "transformer" in (s.arch, s.listener_arch),
    )
    start_symbol: str = choice(
        "learned zero", "The speaker's first input.", applies=lambda s: s.arch != "gru"
    )

    holdout_fraction: float = setting(0.25, "The share of objects kept from training.", most=1)
    candidates: int = setting(16, "Objects that the listener chooses from.", least=2, most=4096)

    @property
    def object_count(self) -> int:
        raise NotImplementedError

    @property
    def _origin(self) -> str:
        return "the dataset"

    def _game(self) -> Any:
        raise NotImplementedError

    def _of_any_game(self) -> dict[str, Any]:
        return {"holdout": self.holdout_objects, "candidates": self.candidates}

    def attends(self, agent: str) -> bool:
        return self.attention in (agent, "both")

    @property
    def holdout_objects(self) -> int:
        return round(self.holdout_fraction * self.object_count)

    def check(self) -> None:
        super().check()
        sides = {
            "held-out": self.holdout_objects,
            "training": self.object_count - self.holdout_objects,
        }
        for side, size in sides.items():
            if self.candidates > size:
                raise Error(
                    f"--candidates={self.candidates} is more than the {size} {side} objects that "
                    f"--holdout_fraction={self.holdout_fraction:g} gives of the "
                    f"{self.object_count} from {self._origin}."
                )
        if self.width % self.heads:
            raise Error(f"--heads={self.heads} does not divide --width={self.width}.")

    def _pooling(self, agent: str) -> str:
        pooled = self.averaging if self.encoder == "average" else self.encoder
        return "none" if self.attends(agent) else pooled

    def speaker(self) -> Speaker:
        """Override this to play with a speaker of your own."""
        return self._new_speaker(
            self._pooling("speaker"),
            self.one_hot,
            learned_start=self.start_symbol == "learned",
            heads=self.heads,
            positions=self.positions != "none",
        )

    def pair(self) -> Referential:
        from emjax.learners.referential import Referential
        from emjax.learners.tasks import Choosing

        listener = self._new_listener(
            positions=self.positions != "none",
            pooling=self._pooling("listener"),
            scaled=self.listener_attention == "scaled",
            one_hot=self.one_hot,
        )
        parts = self._game(), self.speaker(), listener, Choosing()
        return Referential(*parts, dropout=None, **self._of_any_pair())

    def _annotate(self, trials: dict[str, Any], meanings: Any) -> dict[str, Any]:
        """The report takes an agent's parts for the attributes, so it needs as many of each."""
        kept = {
            name: x
            for name, x in trials.items()
            if not name.endswith("_attention") or x.shape[-1] in (1, meanings.shape[1])
        }
        return super()._annotate(kept, meanings)

    def measure(self, language: Language) -> dict[str, float]:
        meanings, messages, *_ = language
        sample = np.random.RandomState(0).permutation(len(meanings))[:_MOST_IN_TOPSIM]
        return super().measure(language) | {
            "topsim": metrics.topsim(meanings[sample], messages[sample], "cosine", "edit"),
            "posdis": metrics.posdis(meanings, messages),
            "bosdis": metrics.bosdis(meanings, messages),
        }
