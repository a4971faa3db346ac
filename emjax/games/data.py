"""The arrays that a game is played on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from emjax.support.errors import Error


class Data(NamedTuple):
    """What all runs read and none changes. Make it with `Data.of`.

    Attributes:
        meanings: [objects, attributes], whole numbers from 0.
        arrays: any pytree of arrays, which the game's views may read.
        kinds: [objects], the first row that has each row's meaning, or None if none repeats.
            A split keeps the rows of one kind together, so a game may also group them otherwise.
        frequencies: [objects], how often each is a target in training, or None if equally often.
        held_out: [objects], true for those that every run holds out, or None if the game draws.
        validation: the same for the objects that every run validates on, or None.
        training: true while the rounds of a training step are dealt, and otherwise None.
    """

    meanings: Any
    arrays: Any = None
    kinds: Any = None
    frequencies: Any = None
    held_out: Any = None
    validation: Any = None
    training: Any = None

    @classmethod
    def of(cls, meanings: ArrayLike, arrays: Any = None) -> "Data":
        """Checks the `meanings`, and notes which are equal, so that a split keeps them together."""
        rows = checked_meanings(meanings, "The meanings must be")
        kinds = first_alike(rows)
        return cls(rows, arrays, None if np.all(kinds == np.arange(len(rows))) else kinds)

    def with_arrays(self, arrays: Any) -> "Data":
        """This data with a user's `arrays`, which join those of any dataset."""
        if arrays is None or self.arrays is None:
            return self._replace(arrays=arrays if self.arrays is None else self.arrays)
        if not isinstance(arrays, Mapping) or set(arrays) & set(self.arrays):
            names = ", ".join(self.arrays)
            raise Error(f"arrays() must give a dict, with no name of the dataset's: {names}.")
        return self._replace(arrays=self.arrays | dict(arrays))


def first_alike(rows: np.ndarray) -> np.ndarray:
    """For each of `rows` [n, columns], the first that equals it."""
    order = np.lexsort(rows.T)
    new = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
    firsts = np.empty(len(rows), np.int32)
    firsts[order] = order[new][np.cumsum(new) - 1]
    return firsts


def joined_kinds(*groupings: np.ndarray) -> np.ndarray:
    """The kinds [n] in which rows are together if any chain of `groupings` links them."""
    rows = np.arange(len(groupings[0]))
    links = np.tile(rows, len(groupings)), np.concatenate(groupings)
    graph = scipy.sparse.coo_matrix((np.ones(len(links[0]), bool), links), (len(rows),) * 2)
    return first_alike(scipy.sparse.csgraph.connected_components(graph, directed=False)[1][:, None])


def checked_meanings(meanings: Any, what: str) -> np.ndarray:
    """`meanings` as an int32 array. `what` starts the message if they cannot be one."""
    wanted = f"{what} whole numbers from 0, as [objects, attributes]."
    try:
        rows = np.asarray(meanings)
    except ValueError:
        raise Error(f"{wanted} The rows differ in length.") from None
    whole = rows.ndim == 2 and rows.dtype.kind in "iu" and rows.size
    if not whole or rows.min() < 0 or rows.max() >= 2**31:
        raise Error(f"{wanted} They are {rows.dtype}, of the shape {rows.shape}.")
    return rows.astype(np.int32)
