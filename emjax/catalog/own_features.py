"""Objects that are a user's own features, with their labels if they have any."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import scipy

from emjax import metrics
from emjax.catalog import measures, sampling
from emjax.catalog.sources import Source, remembered
from emjax.catalog.symbolic import reading_of
from emjax.datasets import opening
from emjax.errors import Error
from emjax.games.data import Data, joined_kinds
from emjax.games.features import Features
from emjax.host_memory import allocate
from emjax.learners.protocol import Language
from emjax.readers.array_files import Stream
from emjax.readers.features import FeatureArray, from_stream, read_features
from emjax.readers.labels import Labels, read_labels
from emjax.readers.objects import Legend
from emjax.settings import Settings, setting

_ARRAYS = ("features", "listener_features")
_WIDEST = 4096  # numbers of an object. Distances between larger ones use the mean of their parts.
_PICTURES = 6  # trials whose image is kept: the last, which are held out


def _file(help: str) -> Any:
    return setting("", help, sweepable=False, optional=True)


@dataclass(frozen=True, kw_only=True)
class FeatureFlags(Settings):
    features: str = _file(
        "Your objects, as [objects, features] or [objects, parts, features]: a .npy, .npz, "
        "safetensors, PyTorch or CSV file, or a dataset from data_prep. FILE:NAME picks one of a "
        "file's arrays.",
    )
    listener_features: str = _file(
        "What the listener has of the same objects, in the same order, if that differs from "
        "--features.",
    )
    labels: str = _file(
        "A table with a header, and a row for each object of --features. Its columns are the "
        "attributes of the meanings, which the agents never see.",
    )

    def _feature_arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _ARRAYS if getattr(self, name)}


def is_given(value: Any) -> bool:
    """Whether a setting that may be an array has been given one, or a path."""
    return not (isinstance(value, str) and not value)


def array_of(point: Any, agent: str) -> FeatureArray:
    return (agent == "listener" and point.listener_features) or point.features


def views_of(point: Any) -> Features:
    return Features("listener_features" if point.listener_features else "features")


def labels_of(point: Any) -> Legend | None:
    return point.labels.legend if point.labels and point.labels.legend.attributes else None


def check(point: Any) -> None:
    if not isinstance(point.features, FeatureArray):
        raise Error("Pass features to emjax.train or emjax.build, which read them.")


def metrics_of(point: Any) -> dict[str, measures.Metric]:
    """The metrics that take the place of the usual ones, where the features have no labels."""
    is_unlabelled = point.features and not labels_of(point)
    return {"topsim": partial(_topsim_of_features, point)} if is_unlabelled else {}


def _shape_of(array: FeatureArray) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.with_parts, array.dtype)


def positions(array: FeatureArray) -> Any:
    """[objects, parts, features], the vectors between which distances are taken."""
    objects, parts, features = array.with_parts
    if parts == 1 or parts * features <= _WIDEST:
        return _shape_of(array) if array.values is None else array.values
    like = jax.ShapeDtypeStruct((objects, 1, features), np.float32)
    if array.values is None:
        return like
    if "positions" not in array.derived:
        array.derived["positions"] = array.values.mean(1, np.float32, allocate(like), keepdims=True)
    return array.derived["positions"]


def _topsim_of_features(point: Any, language: Language) -> float:
    """With Euclidean distance between the features, on a fixed sample of the objects."""
    array = point.features
    rows = measures.sample(np.arange(array.shape[0]), measures.MOST_VECTORS)
    if array.values is None:
        return math.nan
    if "distances" not in array.derived:
        vectors = positions(array)[rows].reshape(len(rows), -1)
        array.derived["distances"] = np.float32(scipy.spatial.distance.pdist(vectors))
    meant = array.derived["distances"]
    if language.vectors is None:
        return metrics.topsim(rows, language.messages[rows], meant)
    return metrics.topsim(rows, language.vectors[rows], meant, "euclidean")


def with_pictures(point: Any, trials: dict[str, Any]) -> dict[str, Any]:
    """A run's trials for the report. Their parts are no attributes, but may be a picture's."""
    trials = trials | {"unnamed_parts": np.array(True)}
    if point.features.dataset is None or "game" in point.replaced_parts():
        return trials
    return trials | {
        "images": opening.pictures(point.features.dataset, trials["object"][-_PICTURES:])
    }


class OwnFeatures(Source):
    """The objects of an experiment that has `FeatureFlags` and `SamplingFlags`."""

    def meanings(self, point: Any) -> np.ndarray:
        """An object with no labels means its row."""
        if labels_of(point):
            return point.labels.codes
        return np.arange(point.features.shape[0], dtype=np.int32)[:, None]

    def read(self, point: Any) -> Data:
        if "data" not in remembered(point):
            remembered(point)["data"] = self._data(point)
        return remembered(point)["data"]

    def _data(self, point: Any) -> Data:
        """Of a sweep that was only opened, these are mere shapes."""
        given = point._feature_arrays()
        arrays = {name: array.values for name, array in given.items()}
        listeners = array_of(point, "listener")
        if getattr(point, "distractors", "") == "hard":
            arrays["positions"] = positions(listeners)
        repeating = [array.copies for array in given.values() if array.has_copies]
        if point.features.values is None:
            objects = point.features.shape[0]
            rows = jax.ShapeDtypeStruct((objects,), np.int32)
            arrays |= {name: _shape_of(array) for name, array in given.items()}
            arrays |= {"copies": rows} if listeners.has_copies else {}
            meanings = jax.ShapeDtypeStruct((objects, len(self.sizes(point))), np.int32)
            return sampling.shapes_when_arranged(
                point, Data(meanings, arrays, rows if repeating else None)
            )
        arrays |= {"copies": listeners.copies} if listeners.has_copies else {}
        data = Data(self.meanings(point), arrays, joined_kinds(*repeating) if repeating else None)
        roles = point.labels.roles if point.labels else {}
        return sampling.arranged(point, data, self.legend(point), roles)

    def key(self, point: Any) -> Hashable:
        files = point.features, point.listener_features, point.labels
        return files, sampling.settings_of(point), getattr(point, "distractors", "") == "hard"

    def identities(self, point: Any, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([x.identities[rows] for x in point._feature_arrays().values()])

    def count(self, point: Any) -> int:
        return point.features.shape[0]

    def sizes(self, point: Any) -> tuple[int, ...]:
        legend = labels_of(point)
        return tuple(map(len, legend.values)) if legend else (self.count(point),)

    def legend(self, point: Any) -> Legend:
        return labels_of(point) or Legend(["row"], [range(self.count(point))])  # type: ignore[list-item]

    def origin(self, point: Any) -> str:
        return "--features"

    def complete(self, experiment: Any, given: dict[str, Any]) -> dict[str, Any]:
        specs = experiment.specs()
        files = {name: given.get(name, specs[name].default) for name in (*_ARRAYS, "labels")}
        if not is_given(files["features"]):
            raise Error("Give --features, a file with a vector for each object. --help says more.")
        reading, given = reading_of(experiment, given)
        found: dict[str, Any] = {}
        labels = files["labels"]
        for name in (name for name in _ARRAYS if is_given(files[name])):
            if (dataset := opening.find(files[name], f"--{name}")) is None:
                found[name] = read_features(files[name], name, reading.encoding)
                continue
            shape, chunks, columns = opening.contents(dataset)
            stream = Stream("an exported dataset", shape, np.dtype(np.float16), chunks)
            found[name] = from_stream(stream, str(files[name]))
            found[name].dataset = dataset
            if name == "features" and columns and not is_given(labels):
                labels = columns
        objects = found["features"].shape[0]
        if (own := found.get("listener_features", found["features"]).shape[0]) != objects:
            raise Error(f"--listener_features has {own:,} objects, and --features has {objects:,}.")
        if objects < 4:
            raise Error(f"--features has {objects} objects. A game needs 4.")

        wanted = sampling.wanted_columns(experiment, given)
        if is_given(labels):
            found["labels"] = read_labels(labels, objects, reading, wanted)
        else:
            sampling.refuse_columns(wanted, "--labels")
            if reading.meaning or reading.ignore:
                raise Error("--meaning and --ignore choose the columns of --labels: give that too.")
        return given | {name: [value] for name, value in found.items()}

    def attachments(self, point: Any) -> dict[str, Any]:
        files = ((name, getattr(point, name)) for name in (*_ARRAYS, "labels"))
        return {name: value.as_json() for name, value in files if value}

    def reattach(self, name: str, content: Any) -> Any:
        return (Labels if name == "labels" else FeatureArray).stored(**content)
