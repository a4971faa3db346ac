"""Objects that are described by features and labels, whose tables share one set of flags."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from emjax.readers import features, tables
from emjax.readers.columns import Columns, listed
from emjax.readers.features import FeatureArray
from emjax.readers.labels import read_labels
from emjax.readers.reading import Reading
from emjax.readers.roles import Wanted
from emjax.support.errors import Error
from emjax.support.user_file import File


def read_described(given: Mapping[str, Any], reading: Reading, wanted: Wanted) -> dict[str, Any]:
    """What the "features", and any "listener_features" and "labels", hold.

    Each is a path or is in memory. --ignore applies to every table that has such a column.
    --meaning chooses the labels, or where there are none the features.
    """
    opened: dict[str, Columns] = {}
    picked = dict.fromkeys(given, "")
    for flag, value in given.items():
        if isinstance(value, str | os.PathLike) and not isinstance(value, FeatureArray):
            file = File(value, reading.encoding, f"--{flag}")
            opened[flag] = tables.read(file, reading, names=[file.picked, *wanted.names])
            picked[flag] = file.picked
        elif flag == "labels":
            opened[flag] = tables.in_memory(flag, value)
    describing = "labels" if "labels" in given else "features"
    picked[describing] = picked[describing] or reading.meaning
    if reading.meaning and describing not in opened:
        raise Error("--meaning chooses the columns of --labels: give that too.")
    ignored = _shared(opened, reading.ignore)

    found = {}
    for flag in (flag for flag in ("features", "listener_features") if flag in given):
        if flag not in opened:
            is_read = isinstance(given[flag], FeatureArray)
            found[flag] = given[flag] if is_read else features.of_array(given[flag], flag)
            continue
        columns, others = opened[flag], ignored[flag]
        if "labels" in opened:  # A label is no feature.
            uses = [
                x for x in (*picked["labels"].split(","), *wanted.names) if x.strip("*0123456789")
            ]
            others = [*others, *(name for use in uses for name in columns.named(use))]
        chosen = columns.chosen(flag, picked[flag])
        found[flag] = features.of_columns(columns, chosen, others, reading.decimal, flag)
    objects = found["features"].shape[0]
    if (own := found.get("listener_features", found["features"]).shape[0]) != objects:
        raise Error(f"--listener_features has {own:,} objects, and --features has {objects:,}.")
    if "labels" in opened:
        flags = {"meaning": picked["labels"], "ignore": ",".join(ignored["labels"])}
        own_reading = dataclasses.replace(reading, **flags)
        found["labels"] = read_labels(opened["labels"], objects, own_reading, wanted)
    return found


def read_features(path: str | os.PathLike[str], usual: str = "") -> np.ndarray:
    """The array [objects, ...] that --features would take from a file.

    Args:
        path: the file. FILE:NAMES picks some of its columns or arrays.
        usual: a comma list of the columns to pick, if the path names none and the file has them.
    """
    file = File(path, flag="--features")
    columns = tables.read(file, Reading(), names=[file.picked or usual])
    picked = file.picked or (usual if all(map(columns.named, usual.split(","))) else "")
    found = features.of_columns(columns, columns.chosen("features", picked), [], "auto", "features")
    return found.values.reshape(found.shape)


def _shared(opened: Mapping[str, Columns], ignore: str) -> dict[str, list[str]]:
    """Each table's part of --ignore. A number is a column of the first that has no header."""
    found: dict[str, list[str]] = {flag: [] for flag in opened}
    for name in filter(None, ignore.split(",")):
        having = [flag for flag, columns in opened.items() if columns.named(name)]
        if name.isdigit():
            having = [x for x in having if name in opened[x].cells][:1] or list(opened)[-1:]
        if not having:
            names = listed((name for columns in opened.values() for name in columns.cells), 40)
            advice = f"The columns are {names}." if names else "Give one, such as --labels."
            raise Error(f"--ignore={ignore}: no table has {name!r}. {advice}")
        for flag in having:
            found[flag] += opened[flag].named(name) or [name]
    return found
