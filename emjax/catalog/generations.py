"""What the neural experiments of Perkins (2021) share: a chain of students, and its control."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from emjax import metrics
from emjax.catalog.training import Training
from emjax.settings import choice, like, setting

if TYPE_CHECKING:
    from emjax.learners.end_to_end import EndToEnd
    from emjax.learners.imitation import Imitation
    from emjax.learners.protocol import Language, Phase


def plays(s: Generations) -> bool:
    return s.method != "naive"


def imitates(s: Generations) -> bool:
    return s.method != "equal_steps"


def reinforces(s: Generations) -> bool:
    return plays(s) and s.link == "rl"


@dataclass(frozen=True, kw_only=True)
class Generations(Training):
    """A subclass gives the parts of a student, and its data."""

    headline: ClassVar = {
        "train_acc": "train",
        "holdout_acc": "held out",
        "holdout_acc_discrete": "discrete",
        "holdout_acc_exact": "exact",
        "topsim": "TopSim",
        "uniqueness": "uniqueness",
    }
    results = ("generation", *headline, "speaker_steps", "listener_steps", "end_to_end_steps")

    method: str = choice(
        "ilm equal_steps",
        "equal_steps is a control: one agent with the whole chain's end-to-end steps.",
    )
    link: str = choice(
        "softmax rl", "Send distributions, or samples trained by REINFORCE.", applies=plays
    )
    generations: int = setting(
        5, "Generations. May be raised later.", least=1, most=10_000, sweepable=False, raisable=True
    )
    dropout: float = setting(0.0, "Dropout on the speaker's embedded meaning.", most=0.99)

    lesson_fraction: float = setting(
        0.4,
        "The share of the training meanings that a teacher names for its student.",
        least=1e-6,
        most=1,
        applies=imitates,
    )
    duplicates: str = choice(
        "keep remove", "Whether a lesson may give two meanings one message.", applies=imitates
    )
    supervised_steps: int = setting(
        2000, "The most steps in which each network imitates.", least=1, applies=imitates
    )
    supervised_threshold: float = setting(
        0.0,
        "A batch accuracy that ends imitation early. 0 means none.",
        most=1,
        applies=lambda s: s.method == "ilm",
    )
    steps: int = setting(
        100_000,
        "The most end-to-end steps in a generation. May be raised while there is only one.",
        least=1,
        sweepable=False,
        raisable=True,
        applies=plays,
    )
    threshold: float = setting(
        0.0,
        "A batch accuracy that ends end-to-end training early. 0 means none.",
        most=1,
        applies=lambda s: s.method == "ilm",
    )

    vocab_size: int = like(Training, "vocab_size", default=4, most=4096)
    message_length: int = like(Training, "message_length", default=6)
    width: int = like(Training, "width", default=50, least=1)
    batch_size: int = like(Training, "batch_size", default=100)
    optimizer: str = like(Training, "optimizer", default="rmsprop")
    learning_rate: float = like(Training, "learning_rate", default=1e-3)
    entropy_weight: float = like(Training, "entropy_weight", default=0.01, applies=reinforces)
    baseline: str = like(Training, "baseline", default="moving_average", applies=reinforces)
    baseline_decay: float = like(
        Training,
        "baseline_decay",
        applies=lambda s: reinforces(s) and s.baseline == "moving_average",
    )

    def _parts(self, reader: Any) -> dict[str, Any]:
        """A student's `game`, `task`, `perception`, and `listener` built on `reader`."""
        raise NotImplementedError

    def _student(self, threshold: float) -> dict[str, Any]:
        from emjax.agents import gru

        return {
            "speaker": gru.GRUSpeaker(self.vocab_size, self.message_length, self.width, "linear"),
            "dropout": self.dropout or None,
            "threshold": threshold or math.inf,
            **self._parts(gru.GRUListener(self.width, discrete=self.link == "rl")),
            **self._pair(),
        }

    def learner(self) -> EndToEnd:
        from emjax.learners.end_to_end import EndToEnd

        return EndToEnd(**self._student(self.threshold), **self._reinforcement(), link=self.link)

    def imitation(self) -> Imitation:
        from emjax.learners.imitation import Imitation

        return Imitation(
            **self._student(self.supervised_threshold),
            role="speaker",
            lesson_fraction=self.lesson_fraction,
            remove_duplicates=self.duplicates == "remove",
        )

    def phases(self) -> list[Phase]:
        from emjax.learners import iterated

        play = self.learner(), self.steps
        if self.method == "equal_steps":
            return iterated.equal_steps(*play, self.generations)
        return iterated.iterated(self.imitation(), self.supervised_steps, *play, self.generations)

    def measure(self, language: Language) -> dict[str, float]:
        meanings, messages, holdout, _ = language
        return {
            "topsim": metrics.topsim(meanings[holdout], messages[holdout], "hamming", "hamming"),
            "uniqueness": metrics.uniqueness(messages[holdout]),
        }
