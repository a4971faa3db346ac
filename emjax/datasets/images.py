"""A user's own pictures, as a backbone's features."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from emjax.datasets.dataset import Dataset, Example
from emjax.datasets.fashion import CHANNELS, GRID, Backbone
from emjax.support.errors import Error
from emjax.support.settings import choice, setting

THUMBNAIL = 112  # the side of the picture that is kept for the report, in pixels


@dataclass(frozen=True, kw_only=True)
class ImagesData(Backbone, Dataset):
    name = "images"

    title: str = setting("", "The dataset's name. By default it is the folder's.")
    parts: str = choice(
        "grid pooled",
        "A grid of 7 x 7 parts for each image, which agents can attend over, or their mean, which "
        "trains far faster.",
    )
    images: int = setting(1, "How many images there are.", least=1)
    label_columns: int = setting(0, "How many labels each has.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.title):
            raise Error(f"--title={self.title} must be up to 64 plain letters, digits, _ and -.")

    @property
    def config(self) -> str:
        return f"{self.title}_{self.backbone}_{self.weights_id}_{self.parts}"

    @property
    def splits(self) -> dict[str, int]:
        return {"train": self.images}  # Each run holds out images of its own.

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return (*(GRID, GRID) * (self.parts == "grid"), CHANNELS[self.backbone])

    def flags(self) -> dict[str, Any]:
        flags = super().flags()
        kept = {
            name: flags[name]
            for name in ("data_dir", "title", "backbone", "parts")
            if name in flags
        }
        weights = {"weights": "YOUR_FILE"} if self.weights_id != "hub" else {}
        return {"source_dir": "YOUR_FOLDER"} | kept | weights

    def features(self) -> Any:
        from tensorflow_datasets import features

        found = {
            "features": features.Tensor(
                shape=self.feature_shape, dtype=np.float16, encoding="bytes"
            ),
            "thumbnail": features.Image(shape=(THUMBNAIL, THUMBNAIL, 3), encoding_format="jpeg"),
            "file": features.Text(),
        }
        if self.label_columns:
            found["labels"] = features.Tensor(shape=(self.label_columns,), dtype=np.int32)
        return features.FeaturesDict(found)

    def label_values(self) -> dict[str, list[str]]:
        """For each column of labels, the values that an example's numbers stand for."""
        return dict((self.metadata() or {})["sources"]["labels"])

    def labels_of(self, example: Example) -> Any:
        return example.get("labels", ())

    def picture_of(self, example: Example) -> np.ndarray:
        return example["thumbnail"]
