"""Neural iterated learning on rendered scenes (Perkins, 2021, §3.4 and §5.2)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import emjax
from emjax import agents, games
from emjax.authoring import toolkit as extend
from emjax.authoring.toolkit import groups, parts, sources
from emjax.datasets import shapes

_TABLE_4 = {"method": ["ilm", "equal_steps"], "seeds": 5}
_SMALL = shapes.SMALL | {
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
_COARSE = (_SMALL | shapes.COARSE) | {
    "vocab_size": 16,
    "message_length": 2,
    "entropy_weight": 0.05,
    "steps": 4000,
    "eval_every": 1000,
}
# Tuned on seeds 1000 to 1002. One layer can see a patch's colour and hardly its shape, so a colour
# looks the same on a shape that training never gave it.
_COMPOSITIONAL = shapes.SMALL | {
    "perception_layers": 1,
    "channels": 32,
    "arch": "linear",
    "link": "gumbel",
    "entropy_weight": 0,
    "dropout": 0,
    "optimizer": "adam",
    "learning_rate": 0.003,
    "schedule": "cosine",
    "batch_size": 16,
    "generations": 1,
    "steps": 4000,
    "seeds": 5,
}


class _Scenes(sources.Exported[shapes.ShapesData]):
    """An object is an example of the dataset, which has dealt its round already."""

    decides = ("meanings", "arrays", "game", "split")

    def meanings(self) -> None:
        """The meanings are not at hand, since they would take reading every image."""

    def for_splitting(self, validates: bool) -> emjax.Data:
        """Only a validation side depends on the meanings."""
        unread = np.zeros(self.shapes().meanings.shape, np.int32)
        return emjax.Data(self.dataset.meanings() if validates else unread)

    def legend(self) -> extend.Legend:
        count = self.dataset.shapes
        return extend.Legend(list(shapes.SHAPES[:count]), [list(shapes.COLORS)] * count)

    def views(self) -> games.Game:
        """The agents see the dataset's images, and no view of the meanings."""
        return games.Game()

    def illustrated(self, trials: dict[str, Any], has_own_views: bool) -> dict[str, Any]:
        """The trials are held-out examples, if there are any."""
        dataset = self.dataset
        side, first = ("holdout", dataset.train_examples) if trials["holdout"][0] else ("train", 0)
        examples = dataset.select(side, trials["object"] - first)
        return trials | {"images": np.array([[x[role] for role in shapes.ROLES] for x in examples])}


@dataclass(frozen=True, kw_only=True)
class _Seeing(extend.Settings, section="The agents"):
    """The network that the agents see through, and what a lesson shows it."""

    channels: int = extend.setting(
        8,
        "The channels in the first layer of the convolutional network that both agents see "
        "through. They double after every two layers.",
        least=1,
        most=1024,
    )
    perception_layers: int = extend.setting(
        8,
        "The layers of that network, which are the first of the paper's eight. With fewer, each "
        "feature depends on a smaller part of the image.",
        least=1,
        most=8,
    )
    lesson_images: str = extend.choice(
        "speaker all",
        "In iterated learning, which images a teacher names in a lesson: only the speaker's image "
        "of an example, or any of its six, which include the distractors.",
        applies=groups.imitates,
        needs="--method=ilm",
    )


def _perception(settings: _Seeing) -> agents.Perception:
    return agents.Perception(settings.channels, settings.perception_layers)


@dataclass(frozen=True, kw_only=True)
class ILMShapes(_Seeing, shapes.ShapesSettings, groups.ExportedData, extend.IteratedLearning):
    """Pass a language down generations of convolutional agents, on rendered scenes."""

    name = "ilm_shapes"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper_1": _TABLE_4 | {"shapes": 1, "steps": 100_000},
        "paper_2": _TABLE_4 | {"shapes": 2},
        "paper_3": _TABLE_4 | {"shapes": 3},
        "small": _SMALL,
        "coarse": _COARSE,
        "compositional": _COMPOSITIONAL,
    }

    link: str = "rl"
    generations: int = 3
    vocab_size: int = 100
    dropout: float = 0.5
    batch_size: int = 32
    steps: int = 200_000
    supervised_steps: int = 200_000
    eval_every: int = 1000

    def check(self) -> None:
        if groups.is_populous(self):
            raise emjax.Error(
                "--speakers and --listeners must be 1 on scenes, where a speaker and its listener "
                "share one perception."
            )
        super().check()

    def object_source(self) -> sources.Source:
        return _Scenes(sources.dataset_of(shapes.ShapesData, self))

    def listener(self) -> Any:
        return agents.Regressor(parts.listener(self), (1, _perception(self).width))

    def agents(self) -> dict[str, Any]:
        return super().agents() | {"perception": _perception(self)}

    def rules(self) -> games.Scenes:
        return games.Scenes(
            self.game(),
            self.object_source().sizes,
            holdout=games.Last(self.holdout_examples),
            samples=extend.listener_samples(self),
            at_once=self.batch_size,
            lessons_have_every_role=self.lesson_images == "all",
        )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return sources.with_dataset(shapes.ShapesData, cls, given)
