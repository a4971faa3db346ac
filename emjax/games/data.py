"""The arrays that a game is played on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from emjax.errors import Error


class Data(NamedTuple):
    """What all runs read and none changes. Make it with `Data.of`.

    Attributes:
        meanings: [objects, attributes], whole numbers from 0.
        arrays: any pytree of arrays, which the game's views may read.
        kinds: [objects], the first row that has each row's meaning, or None if none repeats.
    """

    meanings: Any
    arrays: Any = None
    kinds: Any = None

    @classmethod
    def of(cls, meanings: ArrayLike, arrays: Any = None) -> "Data":
        """Checks the `meanings`, and notes which are equal, so that a split keeps them together."""
        rows = checked_meanings(meanings, "The meanings must be")
        order = np.lexsort(rows.T)
        new = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))
        if new.all():
            return cls(rows, arrays)
        kinds = np.empty(len(rows), np.int32)
        kinds[order] = order[new][np.cumsum(new) - 1]
        return cls(rows, arrays, kinds)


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
