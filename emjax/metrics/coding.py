"""Turns meanings and messages of any type into arrays of small integers."""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

PAD = 0
"""The code that fills a short message. No symbol has it."""

Rows = Iterable[Any]


def plain(value: Any) -> Any:
    """Elements of JAX and PyTorch arrays do not hash by value, as Python's numbers do."""
    return value.tolist() if hasattr(value, "tolist") else value


def _leaves(row: Iterable[Any]) -> Iterator[Any]:
    """The values of nested lists and arrays. A tuple within a row is one value."""
    for value in map(plain, row):
        yield from _leaves(value) if isinstance(value, list) else [value]


def _encode(rows: Rows, are_messages: bool) -> tuple[np.ndarray, dict[Hashable, int]]:
    """Padded codes [rows, longest], and the code of each value. A bare value is a row of one."""
    rows = list(plain(rows))
    if not set(map(type, rows)) <= {list, tuple}:
        rows = [_as_row(plain(row), are_messages) for row in rows]
    flat = list(itertools.chain.from_iterable(rows))
    if not set(map(type, flat)) <= {int, str, float, tuple}:
        rows = [list(map(plain, row) if are_messages else _leaves(row)) for row in rows]
        flat = list(itertools.chain.from_iterable(rows))
    try:
        codes = {value: code for code, value in enumerate(dict.fromkeys(flat), 1)}
    except TypeError:
        raise ValueError("each row should be a flat sequence of numbers or words") from None
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    table = np.full((len(rows), lengths.max(initial=0)), PAD, np.int32)
    table[np.arange(table.shape[1]) < lengths[:, None]] = list(map(codes.__getitem__, flat))
    return table, codes


def _as_row(row: Any, spell_out: bool) -> list[Any]:
    is_value = not isinstance(row, Iterable) or (isinstance(row, str) and not spell_out)
    return [row] if is_value else list(row)


def encode_messages(messages: Rows) -> tuple[np.ndarray, dict[Hashable, int]]:
    """Codes [n, longest] and the code of each symbol. A string's symbols are its characters."""
    return _encode(messages, are_messages=True)


def encode_sequences(meanings: Rows) -> np.ndarray:
    """Padded codes [n, longest] of meanings that may differ in length."""
    return _encode(meanings, are_messages=False)[0]


def encode_meanings(meanings: Rows, count: int) -> np.ndarray:
    """Codes [n, attributes] of the meanings of `count` messages. Further axes are flattened."""
    table = encode_sequences(meanings)
    check_counts(len(table), count)
    if np.any(table == PAD):
        raise ValueError("every meaning needs the same number of attributes")
    return table


def check_counts(meanings: int, messages: int) -> None:
    if meanings != messages:
        raise ValueError(f"there are {meanings} meanings but {messages} messages")


def distinct(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of one row of each kind, and each row's kind, which counts from 0."""
    # Rows compare as bytes many times faster than by `axis=0`. Those of no bytes need a column.
    filled = np.ascontiguousarray(np.pad(table, [(0, 0), (0, 1)]))
    whole = filled.view(f"V{filled.itemsize * filled.shape[1]}")[:, 0]
    return np.unique(whole, return_index=True, return_inverse=True)[1:]
