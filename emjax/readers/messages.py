"""Makes a message of symbols from each row's cells."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from emjax.errors import Error
from emjax.readers import cells
from emjax.readers.cells import Unreadable, Words
from emjax.readers.columns import Columns

_LIKELIEST = "each message is {}, so the likeliest symbols are taken."


def are_distributions(vectors: np.ndarray) -> bool:
    """Whether the last axis sums to 1, as nearly as a rounded print of it would."""
    sums = vectors.sum(axis=-1, dtype=float)
    return vectors.shape[-1] > 1 and bool(np.all(vectors >= 0) and np.all(abs(sums - 1) < 0.03))


def read_messages(columns: Columns, names: Sequence[str], symbols: str) -> list[Words]:
    """`symbols` is the flag of that name."""
    first = columns.cells[names[0]]
    if len(names) > 1:
        rows = columns.each(_of_cells, zip(*(columns.cells[x] for x in names), strict=True))
    elif isinstance(first, np.ndarray) and first.dtype.kind in "biuf":
        rows = columns.each(_without_padding, _of_array(columns, first).tolist())
    else:
        rows = columns.each(_letters if symbols == "letters" else _of_cell, first)
        if any(isinstance(row[0], list) for row in rows if row):
            rows = _of_vectors(columns, rows)
        elif symbols != "letters":
            rows = _of_one_vector(columns, rows)
    messages = [tuple(map(cells.word, row)) for row in rows]
    if symbols == "letters":
        messages = [tuple("".join("".join(message).split())) for message in messages]
    if columns.lengths is not None and list(names) == list(columns.message):
        messages = _cut(columns, messages)
    return messages


def _letters(cell: Any) -> list[Any]:
    value = cells.parse(cell)
    return list(value) if isinstance(value, str) else _of_cell(value)


def _of_cell(cell: Any) -> list[Any]:
    value = cells.parse(cell)
    if isinstance(value, str):
        return cells.split(value)
    if not isinstance(value, list):
        if cells.is_missing(value):
            raise Unreadable("the message has no value. An empty message is [] or ''.")
        value = [value]
    kinds = set(map(type, value))
    if kinds <= {int, str, bool} or kinds == {list}:
        return value
    if not kinds <= {int, str, bool, float, type(None)}:
        raise Unreadable(f"the message should be a list of numbers or words, not {value!r:.60}.")
    return _without_padding(value)


def _of_cells(row: tuple[Any, ...]) -> list[Any]:
    values = _without_padding([cells.parse(cell) for cell in row])
    for value in values:
        if not isinstance(value, str | int | float) or len(str(value).split()) > 1:
            raise Unreadable(f"each column of --message should have one symbol, not {value!r:.60}.")
    return values


def _without_padding(values: list[Any]) -> list[Any]:
    """pandas and NumPy fill a short row with blanks or NaN."""
    missing = [cells.is_missing(value) or value == "nan" for value in values]
    length = missing.index(True) if True in missing else len(values)
    if not all(missing[length:]):
        raise Unreadable(
            f"symbol {length + 1} of the message is missing, though a later one is not."
        )
    return values[:length]


def _of_array(columns: Columns, array: np.ndarray) -> np.ndarray:
    """Symbols [rows, length]."""
    if array.ndim > 3:
        raise Error(
            f"{columns.file.path}: the messages have the shape {array.shape}. They should be "
            "[rows, length], or [rows, length, vocabulary]."
        )
    if array.ndim == 3 and not _are_only_wrapped(array, array.shape[1] == 1):
        return _likeliest(columns, array, np.arange(len(array)))
    array = array.reshape(len(array), -1 if array.size else 0)
    if array.dtype.kind == "f" and are_distributions(array):
        columns.file.warn(_LIKELIEST.format("one distribution"))
        return array.argmax(axis=1, keepdims=True)
    return array


def _are_only_wrapped(vectors: np.ndarray, one_each: bool) -> bool:
    """Whether an axis of one surrounds each symbol or each message."""
    return vectors.shape[-1] <= 1 or (one_each and not are_distributions(vectors))


def _likeliest(columns: Columns, vectors: np.ndarray, row_of: np.ndarray) -> np.ndarray:
    """The largest number's place in each vector. `row_of` has the row of each along axis 0."""
    if len(broken := np.flatnonzero(np.isnan(vectors).reshape(len(vectors), -1).any(axis=1))):
        raise columns.error(row_of[broken[0]], "the message has NaN in it.")
    if are_distributions(vectors[vectors.any(axis=-1)]):  # Zeros may pad a short message.
        columns.file.warn(_LIKELIEST.format("a distribution for each place"))
    elif vectors.dtype.kind == "f" and np.any(vectors != np.round(vectors)):
        columns.file.warn(_LIKELIEST.format("a vector for each place. Those are taken as logits"))
    else:
        raise columns.error(
            0,
            "the message is several lists of whole numbers, and they are not one-hot. It should "
            "be one list of symbols. If another column is the message, name it with --message.",
        )
    return vectors.argmax(axis=-1)


def _of_vectors(columns: Columns, rows: list[list[Any]]) -> list[list[Any]]:
    """Messages that are lists of lists."""

    def checked(row: list[Any]) -> list[Any]:
        if not all(isinstance(x, list) and list not in map(type, x) for x in row):
            raise Unreadable("the message should be one list of symbols, or a vector for each.")
        return row

    steps = list(itertools.chain.from_iterable(columns.each(checked, rows)))
    lengths = list(map(len, rows))
    try:
        vectors = np.array(steps, float)
    except (TypeError, ValueError):
        vectors = None
    one_each = set(lengths) == {1}
    if one_each if vectors is None else _are_only_wrapped(vectors, one_each):
        return columns.each(_of_cell, (list(cells.leaves(row)) for row in rows))
    row_of = np.repeat(np.arange(len(rows)), lengths)
    if vectors is None:
        odd = next((i for i, step in enumerate(steps) if len(step) != len(steps[0])), 0)
        raise columns.error(row_of[odd], "the message's lists are not equally many numbers each.")
    symbols = iter(_likeliest(columns, vectors, row_of).tolist())
    return [list(itertools.islice(symbols, length)) for length in lengths]


def _of_one_vector(columns: Columns, rows: list[list[Any]]) -> list[list[Any]]:
    """A game of one symbol under Gumbel-softmax has one distribution for each message."""
    if len(set(map(len, rows))) == 1 and any("." in str(value) for value in rows[0]):
        try:
            vectors = np.array(rows, float)
        except ValueError:
            return rows
        if are_distributions(vectors):
            return _of_array(columns, vectors).tolist()
    return rows


def _cut(columns: Columns, messages: list[Words]) -> list[Words]:
    lengths = np.asarray(columns.lengths, float).ravel()
    if len(lengths) != len(messages) or not np.all(
        (lengths >= 0) & (abs(lengths - lengths.round()) < 1e-3)
    ):
        columns.file.warn("message_length is not whole numbers, so the messages are not cut by it.")
        return messages
    return [
        m[: round(n)] for m, n in zip(messages, np.minimum(lengths, 2**31).tolist(), strict=True)
    ]
