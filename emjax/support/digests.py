"""Short digests, which tell whether data or code is what it was."""

import dataclasses
import functools
import hashlib
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from emjax.support.settings import Settings

UNDIGESTED = {"digested": False}
"""The metadata of a dataclass's field that no digest has, such as one that is very large."""

Parts = Callable[[Any], Iterable[Any]]


def parts_of(value: Any) -> list[Any]:
    """What a container or a dataclass holds. Any other object counts by its type."""
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = (field for field in dataclasses.fields(value) if field.metadata != UNDIGESTED)
        return [getattr(value, field.name, None) for field in fields]
    return [type(value).__name__]


def digest(value: Any, parts: Parts = parts_of) -> str:
    """A digest of numbers, text and arrays. Anything else counts by its `parts`."""
    found, enclosing = hashlib.sha256(), set[int]()

    def add(value: Any) -> None:
        if value is None or isinstance(value, str | int | float):
            found.update(f"{value!r},".encode())
        elif isinstance(value, bytes):
            found.update(value)
        elif isinstance(getattr(value, "dtype", None), np.dtype) and _has_numbers(value):
            found.update(f"{value.dtype.name}{value.shape}".encode())
            found.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif id(value) not in enclosing:
            enclosing.add(id(value))
            found.update(b"(")
            for part in parts(value):
                add(part)
            found.update(b")")
            enclosing.remove(id(value))

    add(value)
    return found.hexdigest()[:16]


def _has_numbers(array: Any) -> bool:
    return hasattr(array, "__array__") and not (isinstance(array, type) or array.dtype.hasobject)


def digest_of_contents(value: Any) -> str:
    """A digest of what some parts of a game hold, in their fields and in their closures.

    An experiment that a closure holds counts for nothing, so that two can have equal parts.
    """
    known: dict[int, tuple[Any, str]] = {}  # Holding each value keeps its id unique.

    def parts(value: Any) -> list[Any]:
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, types.FunctionType):
            held = closure_of(value).values()
            return [value.__qualname__, *(x for x in held if not isinstance(x, Settings))]
        if not dataclasses.is_dataclass(value):
            return parts_of(value)
        if id(value) not in known:  # The phases of a chain hold the same learner many times.
            known[id(value)] = value, ""
            known[id(value)] = value, digest(parts_of(value), parts)
        return [type(value).__name__, known[id(value)][1]]

    return digest(value, parts)


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    """The variables that a function holds, by name. A cell is empty until it is assigned."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def identities_of(rows: np.ndarray) -> np.ndarray:
    """A 64-bit digest for each of `rows` [n, columns], which are whole numbers."""
    found = np.zeros(len(rows), np.uint64)
    for column in rows.T.astype(np.uint64):  # Each round is the mixing of SplitMix64.
        found += column + np.uint64(0x9E3779B97F4A7C15)
        found = (found ^ (found >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        found = (found ^ (found >> 27)) * np.uint64(0x94D049BB133111EB)
        found ^= found >> 31
    return found
