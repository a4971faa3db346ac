"""What the games of "Emergent Communication with Attention" (Ri et al., 2023) share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from emjax import metrics
from emjax.catalog.training import Training
from emjax.errors import Error
from emjax.settings import choice, setting

if TYPE_CHECKING:
    from emjax.learners.protocol import Language, Phase
    from emjax.learners.referential import Referential

_MOST_IN_TOPSIM = 10_000  # edit distance is needed for every pair

FIGURE_2 = {
    "arch": ["lstm", "transformer"],
    "attention": ["none", "speaker", "listener", "both"],
    "entropy_weight": [0.1, 0.01, 0.001],
    "seeds": 10,
}


@dataclass(frozen=True, kw_only=True)
class AttentionGame(Training):
    """A subclass gives the `game`, its `object_count`, and its data."""

    results = ("train_acc", "gen_acc", "topsim", "posdis", "bosdis")
    headline: ClassVar = {"train_acc": "TrainAcc", "gen_acc": "GenAcc", "topsim": "TopSim"}
    select_by = "gen_acc"
    averaging: ClassVar[str] = "average"  # the pooling that --encoder=average stands for
    one_hot: ClassVar[bool] = False  # whether every part of an object is a one-hot vector

    arch: str = choice("lstm transformer", "The agents' architecture.", default="transformer")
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
        applies=lambda s: s.arch == "transformer",
    )
    start_symbol: str = choice("learned zero", "The speaker's first input.")

    holdout_fraction: float = setting(0.25, "The share of objects kept from training.", most=1)
    candidates: int = setting(16, "Objects that the listener chooses from.", least=2, most=4096)
    steps: int = setting(
        15_000, "Training steps. May be raised later.", least=1, sweepable=False, raisable=True
    )
    kl_weight: float = setting(0.1, "The weight of the KL from the speaker to its moving average.")
    ema_decay: float = setting(
        0.99, "The decay of that moving average.", most=1, applies=lambda s: s.kl_weight > 0
    )

    @property
    def object_count(self) -> int:
        raise NotImplementedError

    @property
    def _origin(self) -> str:
        return "the dataset"

    def game(self) -> Any:
        raise NotImplementedError

    def attends(self, agent: str) -> bool:
        return self.attention in (agent, "both")

    @property
    def holdout_objects(self) -> int:
        return round(self.holdout_fraction * self.object_count)

    def check(self) -> None:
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
        if self.arch == "lstm" and self.width % 2:
            raise Error(f"--width={self.width} must be even: the LSTM listener reads both ways.")

    def learner(self) -> Referential:
        from emjax.agents import listeners, speakers
        from emjax.learners.referential import Referential

        def shared(agent: str) -> dict[str, Any]:
            pooled = self.averaging if self.encoder == "average" else self.encoder
            pooling = "none" if self.attends(agent) else pooled
            positions = {} if self.arch == "lstm" else {"positions": self.positions != "none"}
            return {"width": self.width, "pooling": pooling, "one_hot": self.one_hot, **positions}

        lstm = self.arch == "lstm"
        speaker: Any = speakers.LSTMSpeaker if lstm else speakers.TransformerSpeaker
        listener: Any = listeners.LSTMListener if lstm else listeners.TransformerListener
        return Referential(
            game=self.game(),
            speaker=speaker(
                self.vocab_size,
                self.message_length,
                learned_start=self.start_symbol == "learned",
                **shared("speaker"),
                **({} if lstm else {"heads": self.heads}),
            ),
            listener=listener(scaled=self.listener_attention == "scaled", **shared("listener")),
            kl_weight=self.kl_weight,
            ema_decay=self.ema_decay,
            **self._pair(),
            **self._reinforcement(),
        )

    def phases(self) -> list[Phase]:
        from emjax.learners.protocol import Phase

        return [Phase(self.learner(), self.steps)]

    def measure(self, language: Language) -> dict[str, float]:
        meanings, messages, *_ = language
        sample = np.random.RandomState(0).permutation(len(meanings))[:_MOST_IN_TOPSIM]
        return {
            "topsim": metrics.topsim(meanings[sample], messages[sample], "cosine", "edit"),
            "posdis": metrics.posdis(meanings, messages),
            "bosdis": metrics.bosdis(meanings, messages),
        }
