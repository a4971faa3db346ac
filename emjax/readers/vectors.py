"""Makes a vector for each object of a table's columns."""

import re
import shlex
from collections.abc import Collection, Sequence

import numpy as np

from emjax.readers import doubts, numbers
from emjax.readers.arrays import Stream
from emjax.readers.columns import Columns, as_advice, key, listed
from emjax.support.errors import Error

_FEWEST_OBJECTS = 4


def of_columns(
    columns: Columns, chosen: Sequence[str], ignored: Collection[str], decimal: str, flag: str
) -> tuple[Stream, list[str]]:
    """The features, and the columns that they are from.

    Args:
        chosen: the columns that the user has picked, if any.
        ignored: those that have another use, or none.
        decimal: the value of --decimal.
        flag: the name of the flag that gave the file.
    """
    names = list(chosen) or [x for x in columns.cells if x not in columns.aside]
    if not (names := [name for name in names if name not in ignored]):
        raise Error(f"No column of {columns.source} is left as a feature. See --ignore.")
    arrays = {x: columns.cells[x] for x in names if isinstance(columns.cells[x], Stream)}
    if arrays and not (chosen and len(names) > 1) and columns.format != "NumPy's records":
        return _of_arrays(columns, arrays, flag)
    if not chosen:
        names = numbers.without_names(columns, names)
    blocks = []
    commas = numbers.has_decimal_commas(columns, names, decimal, is_likely=True)
    for name in names:
        remedy = f"If that column is no feature, give {as_advice('ignore', [*ignored, name])}."
        blocks.append(numbers.of_column(columns, name, commas, remedy))
    if not chosen and (found := doubts.among_features(names, blocks)):
        causes = ", and ".join(f"column {name!r} {doubt}" for name, doubt in found.items())
        everything = (
            "*"
            if names == [x for x in columns.cells if x not in {*columns.aside, *ignored}]
            else ",".join(names)
        )
        raise Error(
            f"{columns.source}: {causes}. If that is no feature, give "
            f"{as_advice('ignore', [*ignored, *found])}. If it is one, give "
            f"--{flag}={shlex.quote(f'{columns.source}:{everything}')}."
        )
    first = columns[names[0]][0]
    shape = np.shape(first) if len(names) == 1 and isinstance(first, list | np.ndarray) else ()
    vectors = np.hstack(blocks)
    return Stream.of(vectors.reshape(-1, *shape) if shape[1:] and shape[0] > 1 else vectors), names


def _of_arrays(columns: Columns, arrays: dict[str, Stream], flag: str) -> tuple[Stream, list[str]]:
    """One of a file's arrays, or all of them if each is an object."""
    matrices = [name for name, array in arrays.items() if len(array.shape) > 1]
    usual = [name for name in arrays if key(name) == "features"]
    for names in (list(arrays), usual, matrices):
        if len(names) == 1:
            return arrays[names[0]], names
    first, *others = arrays.values()
    are_items = len(arrays) >= min(len(first), 32) or all(re.search(r"[./\d]", x) for x in arrays)
    is_alike = all((x.shape, x.dtype) == (first.shape, first.dtype) for x in others)
    if is_alike and are_items and len(arrays) >= _FEWEST_OBJECTS:
        shape = first.shape[1:] if len(first) == 1 and first.shape[1:] else first.shape
        rows = (x.whole(columns.source).reshape(1, *shape) for x in arrays.values())
        columns.notes.append("objects: one for each array, in the file's order")
        return Stream((len(arrays), *shape), first.dtype, lambda: rows), list(arrays)
    example = shlex.quote(f"{columns.source}:{(matrices or list(arrays))[0]}")
    raise Error(
        f"{columns.source} has the arrays {listed(arrays)}. Name the one that has the features, as "
        f"in --{flag}={example}, or several with commas between them. If each is one object, pass "
        "np.stack of them to emjax.train in Python."
    )
