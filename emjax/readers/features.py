"""Reads a user's features into the one array that all runs share."""

import functools
import hashlib
import math
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from emjax.readers import arrays, vectors
from emjax.readers.arrays import Stream
from emjax.readers.columns import Columns, listed
from emjax.support import host_memory
from emjax.support.digests import digest
from emjax.support.errors import Error
from emjax.support.shapes import is_picture
from emjax.support.terminal import count, say
from emjax.support.user_file import damage

_KEPT = ("float16", "uint8")  # Any other type becomes float32.
_NUMBERS_AT_ONCE = 2**22


class FeatureArray(str):
    """Features as the value of a setting. As text they are a digest of their content.

    A work directory keeps the first three attributes, which are enough to rebuild the agents.

    Attributes:
        shape: as the user gave them, such as [objects, features].
        dtype: the type in which they are kept.
        has_copies: whether any two rows are identical.
        values: in the `kept_shape`, or None in a sweep that was only opened.
        copies: [objects], the first row that is identical to each.
        identities: [objects], a 64-bit digest of each row.
        stored_aliases: what `aliases` gave, in a sweep that was only opened.
        dataset: the exported dataset that they came from, if they did.
        derived: whatever has been worked out from the values, so that all runs share that too.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    has_copies: bool
    values: Any = None
    copies: Any = None
    identities: Any = None
    stored_aliases: Any = None
    dataset: Any = None
    derived: dict[str, Any]

    @classmethod
    def stored(cls, name: str, shape: Any, dtype: str, has_copies: bool) -> "FeatureArray":
        self = cls(name)
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.has_copies, self.derived = has_copies, {}
        return self

    def as_json(self) -> dict[str, Any]:
        """The arguments of `stored`."""
        described = {"name": str(self), "shape": list(self.shape), "dtype": self.dtype.name}
        return described | {"has_copies": self.has_copies}

    @property
    def kept_shape(self) -> tuple[int, ...]:
        return kept_shape(self.shape)

    @functools.cached_property
    def aliases(self) -> np.ndarray:
        """[objects, types], each row's identity in every type that features are kept in.

        A row keeps its own identity where another type could not tell it from a different row.
        """
        if self.values is None:
            return self.identities[:, None] if self.stored_aliases is None else self.stored_aliases
        is_first, found = self.copies == np.arange(len(self.copies)), [self.identities]
        for dtype in sorted({"float32", *_KEPT} - {self.dtype.name}):
            if dtype != "uint8" or all(np.array_equal(x, _as(x, dtype)) for x in self._blocks()):
                own = _identities([y for x in self._blocks() for y in _digests(_as(x, dtype))])
                distinct, counts = np.unique(own[is_first], return_counts=True)
                found.append(np.where(np.isin(own, distinct[counts > 1]), self.identities, own))
        return np.stack(found, axis=1)

    def _blocks(self) -> list[np.ndarray]:
        blocks = min(len(self.values), math.ceil(self.values.size / _NUMBERS_AT_ONCE))
        return np.array_split(self.values, blocks)

    def stands_for(self, values: np.ndarray) -> bool:
        """Whether these are the features that this is the digest of."""
        return _described(values, _digests(np.ascontiguousarray(values)))[0] == self


def kept_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Vectors are kept as objects of one part, and all else as it was given."""
    return (shape[0], 1, shape[1]) if len(shape) == 2 else tuple(shape)


def _as(rows: np.ndarray, dtype: str) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return rows.astype(dtype) + np.dtype(dtype).type(0)  # This makes 0 of -0.


def _digests(rows: np.ndarray) -> list[bytes]:
    return [hashlib.sha256(row).digest() for row in rows]


def _identities(digests: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(row[:8] for row in digests), "<u8")


def _described(values: np.ndarray, digests: list[bytes]) -> tuple[str, np.ndarray]:
    """The name of an array whose rows have these `digests`, and the first copy of each row."""
    firsts: dict[bytes, int] = {}
    copies = np.array([firsts.setdefault(row, at) for at, row in enumerate(digests)], np.int32)
    return f"array_{digest([values.shape, values.dtype.name, b''.join(firsts), copies])}", copies


def of_array(given: Any, flag: str) -> FeatureArray:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{flag} is neither a path nor an array: {error}") from None
    return from_stream(Stream.of(array), flag, "an array")


def of_columns(
    columns: Columns, chosen: Sequence[str], ignored: Sequence[str], decimal: str, flag: str
) -> FeatureArray:
    """The arguments are those of `vectors.of_columns`."""
    stream, names = vectors.of_columns(columns, chosen, ignored, decimal, flag)
    with damage(columns.source):
        features = from_stream(stream, columns.source, columns.format, columns.lines)
    left_out = [name for name in columns.cells if name not in names]
    for note in [f"left out: {listed(left_out)}"] * bool(left_out) + columns.notes:
        say(f"  {note}")
    return features


def from_stream(
    stream: Stream, name: str, format: str, lines: Sequence[int] | None = None
) -> FeatureArray:
    """Checks and gathers the rows. The other arguments say where they are from, for messages."""
    shape = stream.shape
    if stream.dtype.hasobject:
        next(iter(stream.chunks()), None)  # A file's pickle is refused as such.
    if stream.dtype.kind not in "biuf" and stream.dtype.name != "bfloat16":
        raise Error(f"{name} holds {stream.dtype.name}, and features must be real numbers.")
    if len(shape) < 2 or not all(shape):
        raise Error(
            f"{name} has the shape {list(shape)}. Features are [objects, features], "
            "[objects, parts, features] or [objects, height, width, channels]."
        )
    dtype = np.dtype(stream.dtype.name if stream.dtype.name in _KEPT else np.float32)
    arrays.require_memory(name, math.prod(shape) * dtype.itemsize)
    values = host_memory.allocate(types.SimpleNamespace(shape=kept_shape(shape), dtype=dtype))
    start = 0
    for chunk in stream.chunks():
        own = values[start : start + len(chunk)]
        with np.errstate(over="ignore", invalid="ignore"):
            own[:] = chunk.reshape(own.shape)
            own += dtype.type(0)  # This makes 0 of -0, so that equal rows have equal bytes.
        if len(broken := np.flatnonzero(~np.isfinite(own).all(axis=tuple(range(1, own.ndim))))):
            row = start + broken[0]
            place = f"line {lines[row]}" if lines else f"row {row} (counting from 0)"
            raise Error(f"{name}, {place}: a value is NaN, infinite, or too large for float32.")
        start += len(chunk)

    content, copies = _described(values, rows := _digests(values))
    if (repeats := int(np.sum(copies != np.arange(len(copies))))) == shape[0] - 1:
        raise Error(f"{name} has no two objects that differ.")
    features = FeatureArray.stored(content, shape, dtype.name, repeats > 0)
    features.values, features.copies, features.identities = values, copies, _identities(rows)

    parts = f"{' x '.join(map(str, shape[1:-1]))} parts of " * (math.prod(shape[1:-1]) > 1)
    each = f"has {parts}{count(shape[-1], 'feature')}"
    if is_picture(shape[1:]):
        each = f"is a picture of {shape[1]} x {shape[2]} pixels, with {count(shape[3], 'channel')}"
    copied = f", of which {repeats:,} repeat an earlier one" * (repeats > 0)
    say(f"{name}: {format}, {count(shape[0], 'object')}{copied}. Each {each}.")
    return features
