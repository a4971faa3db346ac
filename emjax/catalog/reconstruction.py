"""What the neural experiments of Perkins (2021) share: his agents, defaults and measures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from emjax import metrics
from emjax.catalog.generations import STEPS_TAKEN, Generations
from emjax.settings import like, setting

if TYPE_CHECKING:
    from emjax.learners.protocol import Language
    from emjax.learners.reconstruction import Reconstruction


@dataclass(frozen=True, kw_only=True)
class Reconstructing(Generations):
    headline: ClassVar = {
        "train_acc": "train",
        "holdout_acc": "held out",
        "holdout_acc_discrete": "discrete",
        "holdout_acc_exact": "exact",
        "topsim": "TopSim",
        "uniqueness": "uniqueness",
    }
    results = ("generation", *headline, *Generations.extras, *STEPS_TAKEN)
    held_out, discrete = "holdout_acc", "holdout_acc_discrete"

    dropout: float = setting(0.0, "Dropout on the speaker's embedded meaning.", most=0.99)

    arch: str = like(Generations, "arch", default="gru")
    width: int = like(Generations, "width", default=50)
    vocab_size: int = like(Generations, "vocab_size", default=4, most=4096)
    message_length: int = like(Generations, "message_length", default=6)
    link: str = like(Generations, "link", default="softmax")
    batch_size: int = like(Generations, "batch_size", default=100)
    optimizer: str = like(Generations, "optimizer", default="rmsprop")
    learning_rate: float = like(Generations, "learning_rate", default=1e-3)
    entropy_weight: float = like(Generations, "entropy_weight", default=0.01)
    baseline: str = like(Generations, "baseline", default="moving_average")
    kl_weight: float = like(Generations, "kl_weight", default=0.0)
    steps: int = like(Generations, "steps", default=100_000)
    generations: int = like(Generations, "generations", default=5)
    method: str = like(Generations, "method", applies=lambda s: True)

    @property
    def imitates(self) -> bool:
        return self.method != "equal_steps"

    def _pair(self, sizes: tuple[int, ...], attends: bool = False, **parts: Any) -> Reconstruction:
        """The listener's guess has `sizes`. `parts` are the game, the task and any perception."""
        from emjax.agents.listeners import Reconstructor
        from emjax.learners.reconstruction import Reconstruction

        return Reconstruction(
            speaker=self._new_speaker("none" if attends else "linear", one_hot=attends),
            listener=Reconstructor(self._new_listener(), sizes),
            dropout=self.dropout or None,
            **self._of_any_pair(),
            **parts,
        )

    def measure(self, language: Language) -> dict[str, float]:
        meanings, messages, holdout, _ = language
        return super().measure(language) | {
            "topsim": metrics.topsim(meanings[holdout], messages[holdout], "hamming", "hamming"),
            "uniqueness": metrics.uniqueness(messages[holdout]),
        }
