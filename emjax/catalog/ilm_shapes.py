"""Neural iterated learning on rendered scenes (Perkins, 2021, §3.4 and §5.2)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from emjax.agents.listeners import Reconstructor
from emjax.agents.perception import Perception
from emjax.catalog import parts
from emjax.catalog.exported import DatasetFlags, Exported
from emjax.catalog.flags import reinforces
from emjax.catalog.reconstruction import Reconstructing
from emjax.datasets.shapes import COLORS, ROLES, SHAPES, SMALL, ShapesData
from emjax.errors import Error
from emjax.games.scenes import Scenes
from emjax.games.views import Game
from emjax.learners.protocol import Language
from emjax.readers.objects import Legend
from emjax.settings import choice, like, setting
from emjax.terms import ReinforceChoice

_TABLE_4 = {"method": ["ilm", "equal_steps"], "seeds": 5}
_SMALL = SMALL | {
    "method": ["ilm", "equal_steps"],
    "seeds": 2,
    "channels": 4,
    "batch_size": 16,
    "steps": 1500,
    "supervised_steps": 1000,
    "eval_every": 500,
    # The paper's choices of these three need far more steps.
    "listener_loss": "cross_entropy",
    "baseline": "standardized",
    "dropout": 0,
}


def _listener_samples(s: "ILMShapes") -> bool:
    return reinforces(s) and s.listener_loss == "reinforce"


@dataclass(frozen=True, kw_only=True)
class ILMShapes(DatasetFlags, Reconstructing):
    """Pass a language down generations of convolutional agents, on rendered scenes."""

    name = "ilm_shapes"
    _source: ClassVar[Exported] = Exported(ShapesData)
    _fixed_parts = ("meanings", "arrays", "game", "split")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper_1": _TABLE_4 | {"shapes": 1, "steps": 100_000},
        "paper_2": _TABLE_4 | {"shapes": 2},
        "paper_3": _TABLE_4 | {"shapes": 3},
        "small": _SMALL,
    }

    shapes: int = like(ShapesData, "shapes")
    size: int = like(ShapesData, "size")
    train_examples: int = like(ShapesData, "train_examples")
    holdout_examples: int = like(ShapesData, "holdout_examples")
    distractors: str = like(ShapesData, "distractors")

    channels: int = setting(
        8,
        "The channels in the first layer of the convolutional network that both agents see "
        "through. Its last layer has 8 times as many.",
        least=1,
        most=1024,
    )
    listener_loss: str = choice(
        "reinforce cross_entropy",
        "How the listener learns while the agents play, with --link=rl. With other links it "
        "learns by cross-entropy.",
        applies=reinforces,
    )
    listener_entropy_weight: float = setting(
        0.001, "The weight of the listener's entropy bonus.", applies=_listener_samples
    )

    link: str = like(Reconstructing, "link", default="rl")
    generations: int = like(Reconstructing, "generations", default=3)
    vocab_size: int = like(Reconstructing, "vocab_size", default=100)
    dropout: float = like(Reconstructing, "dropout", default=0.5)
    batch_size: int = like(Reconstructing, "batch_size", default=32)
    steps: int = like(Reconstructing, "steps", default=200_000)
    supervised_steps: int = like(Reconstructing, "supervised_steps", default=200_000)
    eval_every: int = like(Reconstructing, "eval_every", default=1000)

    def check(self) -> None:
        if self._populous:
            raise Error(
                "--speakers and --listeners must be 1 on scenes, where a speaker and its listener "
                "share one perception."
            )
        super().check()

    def game(self) -> Game:
        """The agents see the dataset's images, and no view of the meanings."""
        return Game()

    def listener(self) -> Any:
        return Reconstructor(parts.listener(self), (Perception(self.channels).width,))

    def terms(self) -> dict[str, Any]:
        if not _listener_samples(self):
            return super().terms()
        reward = self.baseline, self.baseline_decay, self.length_cost
        choosing = ReinforceChoice(*reward, entropy_weight=self.listener_entropy_weight)
        return super().terms() | {"listener_loss": choosing}

    def _rules(self, views: Game) -> Scenes:
        return Scenes(
            views,
            (len(COLORS),) * self.shapes,
            holdout=self.holdout_examples,
            perception=Perception(self.channels),
            samples=_listener_samples(self),
            at_once=self.batch_size,
        )

    def legend(self) -> Legend:
        return Legend(list(SHAPES[: self.shapes]), [list(COLORS)] * self.shapes)

    def _annotate(self, trials: dict[str, Any], language: Language) -> dict[str, Any]:
        numbers = trials["object"] - self.train_examples
        examples = self._source.dataset(self).select("holdout", numbers)
        images = np.array([[example[role] for role in ROLES] for example in examples])
        return super()._annotate(trials, language) | {"images": images}
