"""Short digests, which tell whether data or code is what it was."""

import dataclasses
import hashlib
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def digest(value: Any) -> str:
    """Of numbers, text, arrays and code, in any containers. Other objects count by their type."""
    found = hashlib.sha256()
    for piece in _pieces(value, set()):
        found.update(piece)
    return found.hexdigest()[:16]


def _pieces(value: Any, enclosing: set[int]) -> Iterator[Any]:
    if isinstance(value, bytes):
        yield value
    elif value is None or isinstance(value, str | int | float):
        yield f"{value!r},".encode()
    elif isinstance(getattr(value, "dtype", None), np.dtype) and not value.dtype.hasobject:
        yield f"{value.dtype.name}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif id(value) not in enclosing:
        yield b"("
        for part in _parts(value):
            yield from _pieces(part, enclosing | {id(value)})
        yield b")"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return [type(value).__name__]


def identities_of(rows: np.ndarray) -> np.ndarray:
    """A 64-bit digest for each of `rows` [n, columns], which are whole numbers."""
    found = np.zeros(len(rows), np.uint64)
    for column in rows.T.astype(np.uint64):  # Each round is the mixing of SplitMix64.
        found += column + np.uint64(0x9E3779B97F4A7C15)
        found = (found ^ (found >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        found = (found ^ (found >> 27)) * np.uint64(0x94D049BB133111EB)
        found ^= found >> 31
    return found
