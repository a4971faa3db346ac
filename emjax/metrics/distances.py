"""Distances between meanings and between messages, a tile of pairs at a time."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from emjax.metrics.coding import (
    PAD,
    Rows,
    check_counts,
    encode_meanings,
    encode_messages,
    encode_sequences,
)

OF_VECTORS = {"euclidean": "euclidean", "vector_cosine": "cosine"}  # with SciPy's names
OF_MEANINGS = ("hamming", "cosine", "edit", *OF_VECTORS)
OF_MESSAGES = ("edit", "hamming", "edit_over_mean", "edit_over_longer")

_TILE = 1024
_BITS = 36  # of a Euclidean distance, which is about 11 digits
_LONGEST_WITH_LEVELS = 256  # A normalised edit distance has about this squared many values.


class Distance(NamedTuple):
    """A distance between the rows of a language.

    Attributes:
        rows: how many there are.
        between: takes two slices of the rows, and gives a matrix. That holds the distances, or
            if there are `levels`, each distance's place among them.
        levels: every value that the distance can have, in order, if those are few.
        codes: for a Hamming distance, the table that it is taken on.
    """

    rows: int
    between: Callable[[slice, slice], np.ndarray]
    levels: np.ndarray | None = None
    codes: np.ndarray | None = None

    def pairs(self) -> Iterator[np.ndarray]:
        """What `between` gives for each pair, once, in an order that only `rows` decides."""
        for a, b in _tiles(self.rows):
            tile = self.between(a, b)
            yield tile[~np.tri(len(tile), dtype=bool)] if a == b else tile.ravel()

    def values(self) -> Iterator[np.ndarray]:
        return (x if self.levels is None else self.levels[x] for x in self.pairs())


def square(values: np.ndarray, rows: int) -> np.ndarray:
    """The symmetric matrix of `values`, which are in the order of `Distance.pairs`."""
    upper, start = np.zeros((rows, rows)), 0
    for a, b in _tiles(rows):
        tile = upper[a, b]
        filled = ~np.tri(len(tile), dtype=bool) if a == b else np.ones(tile.shape, bool)
        tile[filled] = values[start : (start := start + filled.sum())]
    return upper + upper.T


def _tiles(rows: int) -> Iterator[tuple[slice, slice]]:
    for i in range(0, rows, _TILE):
        for j in range(i, rows, _TILE):
            yield slice(i, i + _TILE), slice(j, j + _TILE)


def of_language(
    meanings: Rows, messages: Rows, meaning_distance: Any, message_distance: Any
) -> tuple[Distance, Distance]:
    """The two distances, from the arguments of `topsim`."""
    for name, given, known in (
        ("meaning_distance", meaning_distance, OF_MEANINGS),
        ("message_distance", message_distance, (*OF_MESSAGES, *OF_VECTORS)),
    ):
        if given is None or (isinstance(given, str) and given not in known):
            raise ValueError(
                f"{name} is a function, a matrix or one of {', '.join(known)}, not {given!r}"
            )
    if isinstance(message_distance, str) and message_distance in OF_MESSAGES:
        table, _ = encode_messages(messages)
        said = _hamming(table) if message_distance == "hamming" else _edit(table, message_distance)
    else:
        said = _real(messages, message_distance, "message")
    if not isinstance(meaning_distance, str) or meaning_distance in OF_VECTORS:
        meant = _real(meanings, meaning_distance, "meaning")
    elif meaning_distance == "edit":
        meant = _edit(encode_sequences(meanings), "edit")
    else:
        meant = _hamming(encode_meanings(meanings, said.rows))
    check_counts(meant.rows, said.rows)
    return meant, said


def is_real(message_distance: str, longest: int) -> bool:
    """Whether a distance between messages of symbols has too many values for a histogram."""
    return message_distance.startswith("edit_over") and longest > _LONGEST_WITH_LEVELS


def _hamming(table: np.ndarray) -> Distance:
    columns = np.ascontiguousarray(table.T)

    def between(a: slice, b: slice) -> np.ndarray:
        distances = np.zeros((len(table[a]), len(table[b])), np.int32)
        for column in columns:
            distances += column[a, None] != column[b]
        return distances

    return Distance(len(table), between, np.arange(len(columns) + 1), table)


def _edit(table: np.ndarray, name: str) -> Distance:
    rows = [[symbol for symbol in row if symbol != PAD] for row in table.tolist()]
    lengths, longest = np.sum(table != PAD, axis=1), table.shape[1]

    def edits(a: slice, b: slice) -> np.ndarray:
        return cdist(rows[a], rows[b], scorer=Levenshtein.distance, dtype=np.int32)

    def twice_the_length(a: slice, b: slice) -> np.ndarray:
        left, right = lengths[a, None], lengths[b]
        return left + right if name == "edit_over_mean" else 2 * np.maximum(left, right)

    def ratio(count: np.ndarray, twice: np.ndarray) -> np.ndarray:
        return 2 * count / np.maximum(twice, 1)  # Two empty messages are the same.

    if name == "edit":
        return Distance(len(rows), edits, np.arange(longest + 1))
    if is_real(name, longest):
        return Distance(len(rows), lambda a, b: ratio(edits(a, b), twice_the_length(a, b)))
    ratios = ratio(np.arange(longest + 1)[:, None], np.arange(2 * longest + 1))
    levels = np.unique(ratios)
    places = np.searchsorted(levels, ratios)
    return Distance(len(rows), lambda a, b: places[edits(a, b), twice_the_length(a, b)], levels)


def _real(rows: Rows, distance: Any, kind: str) -> Distance:
    if callable(distance):
        return _by_function(list(rows), distance, kind)
    rows = rows if hasattr(rows, "__len__") else list(rows)
    if not isinstance(distance, str):
        return _by_matrix(len(rows), distance, kind)  # type: ignore[arg-type]
    vectors = _numbers(rows, f"for the {distance} distance, {kind}s should be equally many numbers")
    vectors = vectors.reshape(len(vectors), -1 if vectors.size else 0)
    if distance == "vector_cosine" and len(zero := np.flatnonzero(~vectors.any(axis=1))):
        raise ValueError(f"{kind} {zero[0]}, counting from 0, is all zeros and has no cosine")

    def between(a: slice, b: slice) -> np.ndarray:
        """Equal distances must tie, though rounding errors set their last digits apart."""
        found = scipy.spatial.distance.cdist(vectors[a], vectors[b], OF_VECTORS[distance])
        if distance == "vector_cosine":  # 1 - cos has an absolute error
            return found.round(12)
        fraction, exponent = np.frexp(found)
        return np.ldexp(np.rint(fraction * 2.0**_BITS), exponent - _BITS)

    return Distance(len(vectors), between)


def _numbers(values: Any, rule: str) -> np.ndarray:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        raise ValueError(rule) from None
    if not np.all(np.isfinite(numbers)):
        raise ValueError(f"{rule}, with none infinite or NaN")
    return numbers


def _by_function(rows: list[Any], function: Callable[[Any, Any], float], kind: str) -> Distance:
    def between(a: slice, b: slice) -> np.ndarray:
        left, right = list(enumerate(rows[a], a.start)), list(enumerate(rows[b], b.start))
        found = [[function(x, y) if i < j else 0 for j, y in right] for i, x in left]
        return _numbers(found, f"{kind}_distance should return one number for each pair")

    return Distance(len(rows), between)


def _by_matrix(rows: int, given: Any, kind: str) -> Distance:
    matrix = _numbers(given, f"a matrix as {kind}_distance should hold numbers")
    if matrix.shape == (rows * (rows - 1) // 2,):
        matrix = scipy.spatial.distance.squareform(matrix)
    elif matrix.shape != (rows, rows):
        raise ValueError(f"{kind}_distance has the shape {matrix.shape}, for {rows} {kind}s")
    if not all(np.allclose(matrix[a, b], matrix[b, a].T, atol=1e-6) for a, b in _tiles(rows)):
        raise ValueError(f"a matrix as {kind}_distance should be symmetric")
    return Distance(rows, lambda a, b: matrix[a, b])
