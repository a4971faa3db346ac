"""Where an experiment's objects come from. This kind is a user's own `meanings()`."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from emjax.catalog import hooks
from emjax.digests import digest, identities_of
from emjax.errors import Error
from emjax.games.data import Data, checked_meanings
from emjax.readers.objects import Legend


def remembered(point: Any) -> dict[str, Any]:
    """What has been worked out about the data of `point`. Its traced copies share this."""
    return vars(point).setdefault("_remembered", {})


def own_arrays(point: Any) -> Any:
    """What the user's `arrays()` gives, or None if that is nothing."""
    arrays = hooks.call(point, "arrays")
    return arrays if jax.tree.leaves(arrays) else None


def summary_of_arrays(point: Any) -> tuple[Any, str]:
    """The shapes and the digest of `own_arrays`. Each point of a grid keeps only these."""
    if "arrays" not in remembered(point):
        arrays = own_arrays(point)
        shapes = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)), arrays
        )
        named = {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(arrays)}
        remembered(point)["arrays"] = shapes, digest(named)
    return remembered(point)["arrays"]


class Source:
    """Each method takes the experiment, or its class, whose settings say which objects to use."""

    def meanings(self, point: Any) -> np.ndarray:
        """The meanings if the user's class defines none."""
        raise Error(f"{type(point).__name__} needs meanings(), which gives [objects, attributes].")

    def read(self, point: Any) -> Data:
        if "data" not in remembered(point):
            what = f"{type(point).__name__}.meanings() must give"
            remembered(point)["data"] = Data.of(
                checked_meanings(hooks.call(point, "meanings"), what)
            )
        return remembered(point)["data"]

    def shapes(self, point: Any) -> Data:
        """Arrays or shapes like those of `read`, at little cost."""
        return self.read(point)

    def key(self, point: Any) -> Hashable:
        """The settings that decide the objects, beside the user's methods."""
        return ()

    def count(self, point: Any) -> int:
        return self.shapes(point).meanings.shape[0]

    def sizes(self, point: Any) -> tuple[int, ...]:
        """The number of values of each attribute."""
        return tuple((self.read(point).meanings.max(axis=0) + 1).tolist())

    def legend(self, point: Any) -> Legend:
        return Legend.numbered(self.sizes(point))

    def origin(self, point: Any) -> str:
        """Where the objects come from, as a message names it."""
        return f"{type(point).__name__}.meanings()"

    def identities(self, point: Any, rows: np.ndarray) -> np.ndarray:
        return identities_of(np.asarray(self.read(point).meanings)[rows])

    def digests(self, point: Any) -> dict[str, str]:
        """Of the files that the objects come from, if the settings do not say what those hold."""
        return {}

    def complete(self, experiment: Any, given: dict[str, Any]) -> dict[str, Any]:
        return given

    def fitted_defaults(self, experiment: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def check_files(self, points: Sequence[Any]) -> None:
        """Raises `Error` if files that `points` need are missing."""

    def attachments(self, point: Any) -> dict[str, Any]:
        return {}

    def reattach(self, name: str, content: Any) -> Any:
        raise NotImplementedError
