"""The settings that say where the objects come from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from emjax.authoring.groups.splits import Sampling
from emjax.datasets.dataset import DataFolder
from emjax.readers.features import FeatureArray
from emjax.readers.labels import Labels
from emjax.readers.objects import Objects
from emjax.readers.reading import TableReading
from emjax.support.settings import setting


def _on_a_grid(s: Any) -> bool:
    return not s.objects and not (isinstance(s, Features) and s.features)


def _file(help: str, restore: Callable[..., Any]) -> Any:
    return setting("", help, sweepable=False, optional=True, restore=restore)


@dataclass(frozen=True, kw_only=True)
class Symbols(Sampling, TableReading, section="The game"):
    """Symbolic objects: a grid of attributes and values, or a user's table."""

    objects: str = setting(
        "",
        "A file of your own objects: a table or JSON with a named column for each attribute, an "
        "array, or lines of integers. Without it, the objects are every combination of values.",
        sweepable=False,
        optional=True,
        restore=Objects.of,
    )
    attributes: int = setting(
        2, "The number of attributes that an object has.", least=1, most=64, applies=_on_a_grid
    )
    values: int = setting(
        8, "The number of values that each attribute can take.", least=2, applies=_on_a_grid
    )


@dataclass(frozen=True, kw_only=True)
class Features(Sampling, TableReading, section="The game"):
    """Objects that are a user's own vectors."""

    features: str = _file(
        "Your objects, as [objects, features], [objects, parts, features] or pictures [objects, "
        "height, width, channels]: a .npy, .npz, safetensors, PyTorch or CSV file, or a dataset "
        "from data_prep. FILE:NAMES picks some of a file's arrays or columns.",
        FeatureArray.stored,
    )
    listener_features: str = _file(
        "What the listener has of the same objects, in the same order, if that differs from "
        "--features.",
        FeatureArray.stored,
    )
    labels: str = _file(
        "A table with a header, and a row for each object of --features. Its columns are the "
        "attributes of the meanings, which the agents never see.",
        Labels.stored,
    )


@dataclass(frozen=True, kw_only=True)
class ExportedData(DataFolder, section="The dataset"):
    """Which of the datasets from `data_prep` has the objects."""

    data_seed: int = setting(0, "The seed with which the dataset was exported.")
