"""Neural iterated learning on rendered scenes (Perkins, 2021, §3.4 and §5.2)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from emjax.agents.listeners import Reconstructor
from emjax.agents.perception import Perception
from emjax.catalog import parts
from emjax.catalog.exported import DatasetFlags, Exported
from emjax.catalog.reconstruction import PerkinsGame
from emjax.datasets.shapes import COARSE, COLORS, ROLES, SHAPES, SMALL, ShapesData
from emjax.errors import Error
from emjax.games.scenes import Scenes
from emjax.games.views import Game
from emjax.learners.protocol import Language
from emjax.readers.objects import Legend
from emjax.settings import choice, like, setting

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
# Smaller images make a step cheaper, and REINFORCE needs fewer steps where there are fewer
# messages. So the first generation has learnt the game before it teaches.
_COARSE = (_SMALL | COARSE) | {
    "vocab_size": 16,
    "message_length": 2,
    "entropy_weight": 0.05,
    "steps": 4000,
    "eval_every": 1000,
}


@dataclass(frozen=True, kw_only=True)
class ILMShapes(DatasetFlags, PerkinsGame):
    """Pass a language down generations of convolutional agents, on rendered scenes."""

    name = "ilm_shapes"
    _source: ClassVar[Exported] = Exported(ShapesData)
    _fixed_parts = ("meanings", "arrays", "game", "split")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper_1": _TABLE_4 | {"shapes": 1, "steps": 100_000},
        "paper_2": _TABLE_4 | {"shapes": 2},
        "paper_3": _TABLE_4 | {"shapes": 3},
        "small": _SMALL,
        "coarse": _COARSE,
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
    lesson_images: str = choice(
        "speaker all",
        "In iterated learning, which images a teacher names in a lesson: only the speaker's image "
        "of an example, or any of its six, which include the distractors.",
        applies=lambda s: s.imitates,
        needs="--method=ilm",
    )

    link: str = like(PerkinsGame, "link", default="rl")
    generations: int = like(PerkinsGame, "generations", default=3)
    vocab_size: int = like(PerkinsGame, "vocab_size", default=100)
    dropout: float = like(PerkinsGame, "dropout", default=0.5)
    batch_size: int = like(PerkinsGame, "batch_size", default=32)
    steps: int = like(PerkinsGame, "steps", default=200_000)
    supervised_steps: int = like(PerkinsGame, "supervised_steps", default=200_000)
    eval_every: int = like(PerkinsGame, "eval_every", default=1000)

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

    def _rules(self, views: Game) -> Scenes:
        return Scenes(
            views,
            (len(COLORS),) * self.shapes,
            holdout=self.holdout_examples,
            perception=Perception(self.channels),
            samples=self._listener_samples,
            at_once=self.batch_size,
        )

    def _in_lessons(self, rules: Any) -> Scenes:
        return replace(rules, every_role=self.lesson_images == "all")

    def legend(self) -> Legend:
        return Legend(list(SHAPES[: self.shapes]), [list(COLORS)] * self.shapes)

    def _annotate(self, trials: dict[str, Any], language: Language) -> dict[str, Any]:
        numbers = trials["object"] - self.train_examples
        examples = self._source.dataset(self).select("holdout", numbers)
        images = np.array([[example[role] for role in ROLES] for example in examples])
        return super()._annotate(trials, language) | {"images": images}
