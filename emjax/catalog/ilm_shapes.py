"""Neural iterated learning on rendered scenes (Perkins, 2021, §3.4 and §5.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from emjax.agents.listeners import Reconstructor
from emjax.agents.perception import Perception
from emjax.catalog import exported, parts
from emjax.catalog.reconstruction import PerkinsGame, listener_samples
from emjax.catalog.sources import Source, Trials
from emjax.datasets.dataset import Dataset
from emjax.datasets.shapes import COARSE, COLORS, ROLES, SHAPES, SMALL, ShapesData
from emjax.errors import Error
from emjax.games.scenes import Scenes
from emjax.games.splits import Last
from emjax.games.views import Game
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


class _Scenes(exported.Exported[ShapesData]):
    decides = ("meanings", "arrays", "game", "split")

    def legend(self) -> Legend:
        return Legend(list(SHAPES[: self.dataset.shapes]), [list(COLORS)] * self.dataset.shapes)

    def views(self) -> Game:
        """The agents see the dataset's images, and no view of the meanings."""
        return Game()

    def illustrated(self, trials: Trials, has_own_views: bool) -> Trials:
        examples = self.dataset.select("holdout", trials["object"] - self.dataset.train_examples)
        return trials | {"images": np.array([[x[role] for role in ROLES] for x in examples])}


@dataclass(frozen=True, kw_only=True)
class ILMShapes(PerkinsGame):
    """Pass a language down generations of convolutional agents, on rendered scenes."""

    name = "ilm_shapes"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper_1": _TABLE_4 | {"shapes": 1, "steps": 100_000},
        "paper_2": _TABLE_4 | {"shapes": 2},
        "paper_3": _TABLE_4 | {"shapes": 3},
        "small": _SMALL,
        "coarse": _COARSE,
    }

    data_dir: str = like(Dataset, "data_dir")
    data_seed: int = like(Dataset, "seed")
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

    link: str = "rl"
    generations: int = 3
    vocab_size: int = 100
    dropout: float = 0.5
    batch_size: int = 32
    steps: int = 200_000
    supervised_steps: int = 200_000
    eval_every: int = 1000

    def check(self) -> None:
        if self._populous:
            raise Error(
                "--speakers and --listeners must be 1 on scenes, where a speaker and its listener "
                "share one perception."
            )
        super().check()

    def object_source(self) -> Source:
        return _Scenes(exported.dataset_of(ShapesData, self))

    def listener(self) -> Any:
        return Reconstructor(parts.listener(self), (Perception(self.channels).width,))

    def agents(self) -> dict[str, Any]:
        return super().agents() | {"perception": Perception(self.channels)}

    def rules(self) -> Scenes:
        return Scenes(
            self.game(),
            self._source.sizes,
            holdout=Last(self.holdout_examples),
            samples=listener_samples(self),
            at_once=self.batch_size,
            lessons_have_every_role=self.lesson_images == "all",
        )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return exported.with_dataset(ShapesData, cls.specs(), given)

    @classmethod
    def check_data(cls, points: Sequence[Any]) -> None:
        exported.check_built(exported.dataset_of(ShapesData, point) for point in points)
