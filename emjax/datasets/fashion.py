"""Pairs of Fashion-MNIST items, as a backbone's patch features (Ri et al., 2023, §3.2)."""

import itertools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import ShapeDtypeStruct
from PIL import Image

from emjax.datasets.dataset import Dataset, Example
from emjax.support.errors import Error
from emjax.support.host_memory import allocate
from emjax.support.settings import Settings, choice, setting

__all__ = [
    "CLASSES",
    "COMPOSITIONAL",
    "GRID",
    "PAIRS",
    "SMALL",
    "FashionData",
    "FashionSettings",
    "draw",
]

CLASSES = (
    *("T-shirt", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
PAIRS = tuple(itertools.combinations(range(len(CLASSES)), 2))
"""The object types. Example i of the dataset shows `PAIRS[i % 45]`."""

CANVAS, ITEM, ORIGINAL, GRID = 224, 48, 28, 7  # sides, in pixels and in patches
CHANNELS = {"convnext_tiny": 768, "resnet18": 512, "resnet18_layer3": 256, "resnet18_layer2_3": 384}
SMALL = {"backbone": "resnet18", "images_per_type": 100}
COMPOSITIONAL = {
    "backbone": "resnet18_layer2_3",
    "images_per_type": 800,
    "smoothing": 0.5,
    "whitened_channels": 128,
}


class Arrays(NamedTuple):
    meanings: Any  # [types, classes], 1 where the type has an item of that class
    features: Any  # [images, types, patches, channels], float16


@dataclass(frozen=True, kw_only=True)
class Backbone(Settings, section="The dataset"):
    """The network that turned a dataset's images into features."""

    backbone: str = choice(
        " ".join(CHANNELS),
        "The pretrained network that encodes the images. resnet18_layer3 stops before the last "
        "stage of ResNet-18, and resnet18_layer2_3 joins the stage before to that.",
    )
    weights_id: str = setting(
        "hub",
        "The weights that the backbone had when the dataset was exported: hub, or the first 8 "
        "digits of the SHA-256 of a --weights file.",
    )


@dataclass(frozen=True, kw_only=True)
class FashionSettings(Backbone, section="The dataset"):
    """The settings that decide the content of a Fashion-MNIST dataset."""

    images_per_type: int = setting(
        3000, "The number of images of each pair of classes, in the dataset.", least=2, most=10**6
    )
    smoothing: float = setting(
        0.0,
        "Each patch's features become a mean with those of its neighbours, in which a patch beside "
        "it has this weight and its own is 1. That helps because an item is larger than a patch.",
        most=1,
        static=True,
    )
    whitened_channels: int = setting(
        0,
        "Keeps only so many principal components of the backbone's channels, each with a variance "
        "of 1. With 0, the features stay as the backbone gives them.",
    )


@dataclass(frozen=True, kw_only=True)
class FashionData(FashionSettings, Dataset):
    name = "fashion"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch("hub|[0-9a-f]{8}", self.weights_id):
            raise Error(f"--weights_id={self.weights_id} is neither hub nor 8 hexadecimal digits.")
        if self.whitened_channels > (most := CHANNELS[self.backbone]):
            raise Error(
                f"--whitened_channels={self.whitened_channels} is more than the {most} channels of "
                f"--backbone={self.backbone}."
            )

    @property
    def config(self) -> str:
        smoothed = f"_smoothed{self.smoothing}" if self.smoothing else ""
        whitened = f"_whitened{self.whitened_channels}" if self.whitened_channels else ""
        features = self.backbone + smoothed + whitened
        return f"{features}_{self.weights_id}_{self.images_per_type}_seed{self.seed}"

    @property
    def splits(self) -> dict[str, int]:
        # Each run holds out types of its own.
        return {"train": self.images_per_type * len(PAIRS)}

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return GRID, GRID, self.whitened_channels or CHANNELS[self.backbone]

    def label_values(self) -> dict[str, list[str]]:
        return {"first": list(CLASSES), "second": list(CLASSES)}

    def labels_of(self, example: Example) -> Any:
        return example["classes"]

    def picture_of(self, example: Example) -> np.ndarray:
        return draw(example["items"], example["boxes"])

    def flags(self) -> dict[str, Any]:
        flags = super().flags()
        if flags.pop("weights_id") != "hub":
            flags["weights"] = f"YOUR_FILE_WITH_SHA256_{self.weights_id}"
        return flags

    def features(self) -> Any:
        from tensorflow_datasets import features

        items = 2, ORIGINAL, ORIGINAL
        return features.FeaturesDict(
            {
                "features": features.Tensor(
                    shape=self.feature_shape, dtype=np.float16, encoding="bytes"
                ),
                "classes": features.Tensor(shape=(2,), dtype=np.int32),
                "boxes": features.Tensor(shape=(2, 4), dtype=np.int32),
                "items": features.Tensor(shape=items, dtype=np.uint8, encoding="bytes"),
            }
        )

    def shapes_of_data(self) -> Arrays:
        shape = self.images_per_type, len(PAIRS), GRID * GRID, self.feature_shape[-1]
        meanings = ShapeDtypeStruct((len(PAIRS), len(CLASSES)), np.int32)
        return Arrays(meanings, ShapeDtypeStruct(shape, np.float16))

    def read(self) -> Arrays:
        features = allocate(self.shapes_of_data().features)
        for index, example in enumerate(self.examples()):
            features[divmod(index, len(PAIRS))] = example["features"].reshape(GRID * GRID, -1)
        return Arrays(self.meanings(), features)

    def meanings(self) -> np.ndarray:
        return np.eye(len(CLASSES), dtype=np.int32)[np.array(PAIRS)].max(axis=1)


def draw(items: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """An example's grey image. A box is (top, left, bottom, right), as slices take them."""
    canvas = np.zeros((CANVAS, CANVAS), np.uint8)
    for item, (top, left, bottom, right) in zip(items, boxes, strict=True):
        resized = Image.fromarray(item).resize((ITEM, ITEM), Image.Resampling.BILINEAR)
        canvas[top:bottom, left:right] = np.asarray(resized)
    return canvas
