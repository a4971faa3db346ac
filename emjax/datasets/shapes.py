"""Rendered scenes of coloured shapes (Perkins, 2021, §5.2.1)."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import ShapeDtypeStruct

from emjax.datasets.dataset import Dataset
from emjax.support.host_memory import allocate
from emjax.support.settings import Settings, choice, setting

__all__ = ["COARSE", "COLORS", "ROLES", "SHAPES", "SMALL", "ShapesData", "ShapesSettings"]

SHAPES = ("cube", "sphere", "cylinder")
"""A dataset of n shapes shows the first n in every scene."""

COLORS = ("red", "green", "blue", "cyan", "magenta", "yellow", "black", "white")
ROLES = ("speaker", "target", "distractor_1", "distractor_2", "distractor_3", "distractor_4")
SMALL = {"size": 32}
COARSE = {"size": 16, "shapes": 1}


class Arrays(NamedTuple):
    """The training examples, then the held-out ones."""

    meanings: Any  # [examples, shapes]: the colour of each shape in the speaker's image
    images: Any  # [examples, roles, size, size, 3], uint8


@dataclass(frozen=True, kw_only=True)
class ShapesSettings(Settings, section="The dataset"):
    """The settings that decide the content of a dataset of scenes."""

    shapes: int = setting(2, "Shapes in a scene.", least=1, most=len(SHAPES))
    size: int = setting(128, "The side of an image, in pixels.", least=16, most=1024)
    train_examples: int = setting(
        4096, "The number of training examples in the dataset.", least=1, most=10**7
    )
    holdout_examples: int = setting(
        512,
        "The number of held-out examples in the dataset. With 0, training has every shape in "
        "every colour.",
        most=10**7,
    )
    distractors: str = choice(
        "seen any",
        "Whether training distractors keep to the shape-colour pairs seen in training, or may "
        "show held-out ones.",
        applies=lambda s: s.shapes > 1 and s.holdout_examples > 0,
    )


@dataclass(frozen=True, kw_only=True)
class ShapesData(ShapesSettings, Dataset):
    name = "shapes"

    @property
    def config(self) -> str:
        examples = f"{self.train_examples}_{self.holdout_examples}"
        return f"{self.shapes}shapes_{self.size}px_{examples}_{self.distractors}_seed{self.seed}"

    @property
    def splits(self) -> dict[str, int]:
        sizes = {"train": self.train_examples, "holdout": self.holdout_examples}
        return {split: size for split, size in sizes.items() if size}

    @property
    def held_out_colors(self) -> list[int]:
        """For each shape, the colour that training never gives it. A lone shape has none."""
        order = np.random.default_rng(self.seed).permutation(len(COLORS))
        return order[: self.shapes].tolist() if self.shapes > 1 and self.holdout_examples else []

    def colorings(self) -> tuple[np.ndarray, np.ndarray]:
        """Every colouring [n, shapes], and whether it shows a held-out pair."""
        every = np.array(list(itertools.product(range(len(COLORS)), repeat=self.shapes)))
        return every, (every == (self.held_out_colors or -1)).any(axis=1)

    def kinds_among(self, rows: np.ndarray) -> np.ndarray:
        """The colourings of their sides. With one shape, only the images are held out."""
        sides = np.unique(rows >= self.train_examples)
        every, held = self.colorings()
        return every[np.isin(held, sides)] if held.any() else sides[:, None]

    def features(self) -> Any:
        from tensorflow_datasets import features

        images = {role: features.Image(shape=(self.size, self.size, 3)) for role in ROLES}
        colors = features.Tensor(shape=(len(ROLES), self.shapes), dtype=np.int32)
        return features.FeaturesDict({**images, "colors": colors})

    def shapes_of_data(self) -> Arrays:
        n = sum(self.splits.values())
        images = ShapeDtypeStruct((n, len(ROLES), self.size, self.size, 3), np.uint8)
        return Arrays(ShapeDtypeStruct((n, self.shapes), np.int32), images)

    def read(self) -> Arrays:
        data = Arrays(*map(allocate, self.shapes_of_data()))
        for index, example in enumerate(self.examples()):
            data.meanings[index] = example["colors"][0]
            data.images[index] = [example[role] for role in ROLES]
        return data
