"""Objects that are a user's own features, with their labels if they have any."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy

from emjax import metrics
from emjax.authoring import groups, measures
from emjax.authoring.sources.base import Source
from emjax.authoring.sources.sampling import Sampler, refuse_columns, wanted_columns
from emjax.authoring.sources.symbolic import reading_of, with_table
from emjax.datasets import opening
from emjax.games.data import Data, joined_kinds
from emjax.games.features import Features
from emjax.interaction import Language
from emjax.job import Metric, Trials
from emjax.readers import features as feature_files
from emjax.readers.arrays import Stream
from emjax.readers.described import read_described
from emjax.readers.features import FeatureArray
from emjax.readers.labels import Labels
from emjax.readers.reading import Reading
from emjax.readers.roles import Roles, Wanted
from emjax.support.errors import Error
from emjax.support.host_memory import allocate
from emjax.support.legend import Legend
from emjax.support.settings import specs_of
from emjax.support.shapes import parts_and_features

_ARRAYS = ("features", "listener_features")
_WIDEST = 4096  # numbers of an object. Distances between larger ones use the mean of their parts.
_PICTURES = 6  # trials whose image is kept: the last, which are held out


def _is_given(value: Any) -> bool:
    """Whether a setting that may be an array has been given one, or a path."""
    return not (isinstance(value, str) and not value)


def _opened(given: Any, name: str) -> tuple[Any, dict[str, list[str]]]:
    """The features and the labels of an exported dataset. Any other value is left as it is."""
    if (dataset := opening.find(given, f"--{name}")) is None:
        return given, {}
    shape, chunks, columns = opening.contents(dataset)
    stream = Stream(shape, np.dtype(np.float16), lambda: chunks)
    features = feature_files.from_stream(stream, str(given), "an exported dataset")
    features.dataset = dataset
    return features, columns


def with_features(kind: type[groups.Features], given: dict[str, Any]) -> dict[str, Any]:
    """The `given` settings of a sweep, with what their files hold in place of the paths."""
    specs = specs_of(kind)
    files = {name: given.get(name, specs[name].default) for name in (*_ARRAYS, "labels")}
    if not _is_given(files["features"]):
        raise Error("Give --features, a file with a vector for each object. --help says more.")
    reading, given = reading_of(specs, given)
    files = {name: value for name, value in files.items() if _is_given(value)}
    for name in (name for name in _ARRAYS if name in files):
        files[name], columns = _opened(files[name], name)
        files = ({"labels": columns} if name == "features" and columns else {}) | files
    wanted = wanted_columns(specs, given)
    if "labels" not in files:
        refuse_columns(wanted, "--labels")
    found = read_described(files, reading, wanted)
    if (objects := found["features"].shape[0]) < 4:
        raise Error(f"--features has {objects} objects. A game needs 4.")
    return given | {name: [value] for name, value in found.items()}


def with_table_or_features(kind: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The given settings with their files read, for a class that takes --objects or --features."""
    specs = specs_of(kind)
    files = (*_ARRAYS, "labels", "objects")
    named = [name for name in files if _is_given(given.get(name, specs[name].default))]
    if "features" in named:
        if "objects" in named:
            raise Error("Give --features or --objects, not both. Features take --labels.")
        return with_features(kind, given)
    if named and named[0] != "objects":
        raise Error(f"--{named[0]} needs --features.")
    return with_table(kind, given)


def _shape_of(array: FeatureArray) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.kept_shape, array.dtype)


def positions(array: FeatureArray) -> Any:
    """[objects, ...], the vectors between which distances are taken."""
    objects, (parts, features) = array.shape[0], parts_and_features(array.kept_shape[1:])
    if parts == 1 or parts * features <= _WIDEST:
        return _shape_of(array) if array.values is None else array.values
    like = jax.ShapeDtypeStruct((objects, 1, features), np.float32)
    if array.values is None:
        return like
    if "positions" not in array.derived:
        by_part = array.values.reshape(objects, parts, features)
        array.derived["positions"] = by_part.mean(1, np.float32, allocate(like), keepdims=True)
    return array.derived["positions"]


def of_features(settings: groups.Features, with_positions: bool = False) -> "OwnFeatures":
    """The objects in the files of these settings. Hard distractors need their positions too."""
    files = settings.features, settings.listener_features, settings.labels
    return OwnFeatures(*files, with_positions, origin="--features", sampling=Sampler.of(settings))


@dataclass(frozen=True, eq=False)
class OwnFeatures(Source):
    """The values of `groups.Features`, each of which may be empty but the first.

    Attributes:
        with_positions: whether the data has those, by which hard distractors are chosen.
    """

    speakers: Any
    listeners: Any
    labels: Any
    with_positions: bool = False

    decides = ("meanings",)

    def __post_init__(self) -> None:
        if not isinstance(self.speakers, FeatureArray):
            raise Error("Pass features to emjax.train or emjax.build, which read them.")

    def features(self) -> dict[str, FeatureArray]:
        return {n: x for n, x in zip(_ARRAYS, (self.speakers, self.listeners), strict=True) if x}

    @property
    def has_labels(self) -> bool:
        return bool(self.labels and self.labels.legend.attributes)

    def meanings(self) -> Any:
        """An object with no labels means its row."""
        return (
            self.labels.codes if self.has_labels else np.arange(self.count, dtype=np.int32)[:, None]
        )

    def read(self) -> Data:
        """The data. For a sweep that was only opened, its arrays are mere shapes."""
        if self.speakers.values is None:
            validating = self.labels.validating if self.labels else ()
            return self.sampling.shapes_when_arranged(self.objects(), validating)
        return super().read()

    def read_again(self, files: Mapping[str, Any]) -> Data:
        for name, array in self.features().items():
            if name not in files:
                raise Error(f"A work directory does not keep your features. Give --{name} again.")
            found = read_described({"features": _opened(files[name], name)[0]}, Reading(), Wanted())
            if (again := found["features"]) != array:
                raise Error(f"--{name} is not what this sweep was trained on.")
            array.values, array.copies, array.dataset = again.values, again.copies, again.dataset
        if self.has_labels and self.labels.codes is None:
            raise Error("The work directory lacks its labels. Run its own command once more.")
        return self.objects()

    def objects(self) -> Data:
        given, listeners = self.features(), self.listeners or self.speakers
        arrays = {"positions": positions(listeners)} if self.with_positions else {}
        repeating = [array.copies for array in given.values() if array.has_copies]
        if self.speakers.values is None:
            rows = jax.ShapeDtypeStruct((self.count,), np.int32)
            arrays |= {name: _shape_of(array) for name, array in given.items()}
            arrays |= {"copies": rows} if listeners.has_copies else {}
            meanings = jax.ShapeDtypeStruct((self.count, len(self.sizes)), np.int32)
            return Data(meanings, arrays, rows if repeating else None)
        arrays |= {name: array.values for name, array in given.items()}
        arrays |= {"copies": listeners.copies} if listeners.has_copies else {}
        return Data(self.meanings(), arrays, joined_kinds(*repeating) if repeating else None)

    def roles(self) -> Roles:
        return self.labels.roles if self.labels else {}

    def key(self) -> Hashable:
        return self.speakers, self.listeners, self.labels, self.with_positions, self.sampling

    @property
    def count(self) -> int:
        return self.speakers.shape[0]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels.legend.values)) if self.has_labels else (self.count,)

    def legend(self) -> Legend:
        return self.labels.legend if self.has_labels else Legend(["row"], [range(self.count)])  # type: ignore[list-item]

    def views(self) -> Features:
        shapes = tuple(x.shape[1:] for x in (self.speakers, self.listeners or self.speakers))
        return Features("listener_features" if self.listeners else "features", shapes)

    def metrics(self) -> dict[str, Metric]:
        return super().metrics() | ({} if self.has_labels else {"topsim": self._topsim})

    def _topsim(self, language: Language) -> float:
        """TopSim with Euclidean distance between the features, on a fixed sample of the objects."""
        array, rows = self.speakers, measures.sample(np.arange(self.count), measures.MOST_VECTORS)
        if array.values is None:
            return math.nan
        if "distances" not in array.derived:
            vectors = positions(array)[rows].reshape(len(rows), -1)
            array.derived["distances"] = np.float32(scipy.spatial.distance.pdist(vectors))
        meant = array.derived["distances"]
        if language.vectors is None:
            return metrics.topsim(rows, language.messages[rows], meant)
        return metrics.topsim(rows, language.vectors[rows], meant, "euclidean")

    def identities(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([array.aliases[rows] for array in self.features().values()])

    def labels_of(self, rows: np.ndarray) -> np.ndarray | None:
        codes = self.labels.codes if self.has_labels else None
        return None if codes is None else codes[rows]

    def label_table(self) -> Labels | None:
        return self.labels or None

    @property
    def parts(self) -> int:
        return parts_and_features(self.speakers.kept_shape[1:])[0]

    def pictures(self, rows: np.ndarray) -> np.ndarray | None:
        if (dataset := self.speakers.dataset) is None:
            return None
        distinct, places = np.unique(rows, return_inverse=True)
        return opening.pictures(dataset, distinct)[places]

    def illustrated(self, trials: Trials, has_own_views: bool) -> Trials:
        """The parts are no attributes, but may be a picture's."""
        trials = trials | {"unnamed_parts": np.array(True)}
        if self.speakers.dataset is None or has_own_views or "success" not in trials:
            return trials
        pictures: Any = self.pictures(trials["object"][-_PICTURES:])
        return trials | {"images": pictures}
