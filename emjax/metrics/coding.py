"""Turns meanings and messages of any type into arrays of small integers."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

PAD = 0
"""The code that fills a short message. No symbol has it."""

Rows = Iterable[Any]


def _plain(value: Any) -> Any:
    # Elements of JAX and PyTorch arrays do not hash by value, as Python's numbers do.
    return value.tolist() if hasattr(value, "tolist") else value


def _encode(rows: Rows, spell_out: bool) -> tuple[np.ndarray, dict[Hashable, int]]:
    """Padded codes [rows, longest], and the code of each value. A bare value is a row of one."""
    codes: dict[Hashable, int] = {}
    flat: list[int] = []
    lengths: list[int] = []
    for row in map(_plain, _plain(rows)):
        if not isinstance(row, Iterable) or (isinstance(row, str) and not spell_out):
            row = [row]
        before = len(flat)
        try:
            flat.extend(codes.setdefault(_plain(value), len(codes) + 1) for value in row)
        except TypeError:
            raise ValueError(f"row {len(lengths)} is not a flat sequence: {row!r}") from None
        lengths.append(len(flat) - before)
    table = np.full((len(lengths), max(lengths, default=0)), PAD, np.int32)
    table[np.arange(table.shape[1]) < np.array(lengths)[:, None]] = flat
    return table, codes


def encode_messages(messages: Rows) -> tuple[np.ndarray, dict[Hashable, int]]:
    """Codes [n, longest] and the code of each symbol. A string's symbols are its characters."""
    return _encode(messages, spell_out=True)


def encode_meanings(meanings: Rows, messages: np.ndarray) -> np.ndarray:
    """Codes [n, attributes] of the meanings that go with the encoded `messages`."""
    table, _ = _encode(meanings, spell_out=False)
    if len(table) != len(messages):
        raise ValueError(f"there are {len(table)} meanings but {len(messages)} messages")
    if np.any(table == PAD):
        raise ValueError("every meaning needs the same number of attributes")
    return table
