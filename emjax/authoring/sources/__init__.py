"""Where the objects of a game come from: a grid, a user's files, or an exported dataset."""

from emjax.authoring.sources.base import Source
from emjax.authoring.sources.exported import Exported, dataset_of, with_dataset
from emjax.authoring.sources.own_features import of_features, with_features, with_table_or_features
from emjax.authoring.sources.symbolic import (
    Grid,
    ObjectTable,
    of_meanings,
    of_symbols,
    with_table,
    without_table,
)

__all__ = [
    "Exported",
    "Grid",
    "ObjectTable",
    "Source",
    "dataset_of",
    "of_features",
    "of_meanings",
    "of_symbols",
    "with_dataset",
    "with_features",
    "with_table",
    "with_table_or_features",
    "without_table",
]
