"""Opens an exported dataset of features by its folder, for a game on a user's own data."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from emjax.datasets.dataset import METADATA, VERSION, Dataset
from emjax.datasets.fashion import FashionData
from emjax.datasets.images import ImagesData
from emjax.support import paths
from emjax.support.errors import Error

FeatureDataset = ImagesData | FashionData

_KINDS = {f"emjax_{kind.name}": kind for kind in (ImagesData, FashionData)}


def find(given: Any, flag: str = "") -> FeatureDataset | None:
    """The dataset with this folder, or with this name in the usual folder. None for a file."""
    if not isinstance(given, str | os.PathLike):
        return None
    path = paths.checked(given, flag)
    if not os.path.exists(path) and path.parts[:1] and path.parts[0] in _KINDS:
        path = Dataset().root / os.fspath(given).removesuffix(f":{VERSION}")
    if not os.path.isdir(path):
        return None
    folder = Path(os.path.abspath(path if path.name == VERSION else path / VERSION))
    try:
        settings = json.loads((folder / METADATA).read_bytes())["settings"]
        dataset = _KINDS[folder.parents[1].name](data_dir=str(folder.parents[2]), **settings)
        if dataset.path == folder:
            return dataset
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise Error(
        f"{given} is a folder, but not a finished dataset from data_prep.images or "
        "data_prep.fashion. To make one, give it to data_prep.images as --source_dir."
    )


def contents(
    dataset: FeatureDataset,
) -> tuple[tuple[int, ...], Iterator[np.ndarray], dict[str, list[str]]]:
    """The features' shape, their rows in turn, and columns of labels that fill as those pass."""
    values, (*grid, channels) = dataset.label_values(), dataset.feature_shape
    columns: dict[str, list[str]] = {name: [] for name in values}

    def rows() -> Iterator[np.ndarray]:
        for example in dataset.examples():
            for name, code in zip(values, dataset.labels_of(example), strict=True):
                columns[name].append(values[name][code])
            yield example["features"][None]

    return (dataset.splits["train"], *[math.prod(grid)] * bool(grid), channels), rows(), columns


def pictures(dataset: FeatureDataset, rows: np.ndarray) -> np.ndarray:
    return np.stack([dataset.picture_of(x) for x in dataset.select("train", rows.tolist())])
