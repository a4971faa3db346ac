"""Makes a message of symbols from each row's cells."""

import itertools
import re
from typing import Any

import numpy as np

from emjax.readers import cells, numbers
from emjax.readers.cells import Unreadable, Words
from emjax.readers.columns import IN_PYTHON, Columns
from emjax.support.errors import Error

_LIKELIEST = "symbols: the likeliest, since each message is {}"
_BETWEEN_PARTS = re.compile(r"[-_|;:/+\s,]+")
_NUMBERED_PARTS = re.compile(r"\d+([-_|;:/]\d+)*")
_FRACTION = re.compile(r"-?\d*\.\d+(e[-+]?\d+)?|-?\de-\d+")
_EGGS_NAMES = {"sender_input", "sender_inputs", "receiver_input", "receiver_output"}
_PADDING, _ENDS = (
    {"-1", "-100", "nan", "<pad>", "[PAD]", "<PAD>"},
    {"<eos>", "<EOS>", "[EOS]", "</s>"},
)


def are_distributions(vectors: np.ndarray) -> bool:
    """Whether the last axis sums to 1, as nearly as a rounded print of it would."""
    sums = vectors.sum(axis=-1, dtype=float)
    return vectors.shape[-1] > 1 and bool(np.all(vectors >= 0) and np.all(abs(sums - 1) < 0.03))


def read_messages(columns: Columns, symbols: str, eos: str) -> list[Words]:
    """The messages in `columns.message`. `symbols` and `eos` are the flags of those names."""
    names, first = columns.message, columns[columns.message[0]]
    if len(names) > 1:
        rows = columns.each(_of_cells, zip(*(columns[x] for x in names), strict=True))
    elif isinstance(first, np.ndarray) and first.dtype.kind in "biuf":
        rows = columns.each(_without_padding, _of_array(columns, first).tolist())
    else:
        rows = columns.each(_letters if symbols == "letters" else _of_cell, first)
        if any(isinstance(row[0], list) for row in rows if row):
            rows = _of_vectors(columns, rows)
    if symbols == "auto":
        rows = _of_one_vector(columns, rows)
    messages = [tuple(map(cells.word, row)) for row in rows]
    if symbols == "auto":
        symbols = _kind_of_symbols(columns, messages)
    if symbols == "letters":
        messages = [tuple("".join("".join(message).split())) for message in messages]
    elif symbols == "parts":
        messages = [tuple(filter(None, _BETWEEN_PARTS.split(" ".join(x)))) for x in messages]
    return _ended(columns, messages, cells.word(eos))


def _kind_of_symbols(columns: Columns, messages: list[Words]) -> str:
    """What --symbols would be, or a refusal if that is in doubt."""
    distinct = set(messages) - {()}
    words = [word for message in distinct for word in message]
    if fraction := min(filter(_FRACTION.fullmatch, set(words)), default=None):
        raise columns.error(
            next(row for row, message in enumerate(messages) if fraction in message),
            f"the message has the number {fraction}. If that is a symbol, give --symbols=words. "
            "Real vectors are measured in Python, by emjax.metrics.topsim(meanings, vectors, "
            'message_distance="euclidean").',
        )
    cell = columns[columns.message[0]][0]
    if len(columns.message) > 1 or not isinstance(cell, str) or isinstance(cells.parse(cell), list):
        return "words"
    are_single = 2 * sum(len(message) == 1 for message in distinct) > len(distinct)
    if all(map(_NUMBERED_PARTS.fullmatch, words)) and not all(map(str.isdigit, words)):
        return "parts"
    if all(map(cells.NUMBER.fullmatch, words)):  # 012 and 120 may be three digits each.
        has_zeros = any(len(word) > 1 and word[0] == "0" for word in words)
        is_unclear = are_single and (has_zeros or min(map(len, words)) > 1)
    else:
        are_long = 2 * sum(len(word) > 1 for word in words) > len(words)
        is_unclear = are_long and (are_single or 2 * len(set(words)) > len(words))
    if is_unclear:
        row = next(row for row, message in enumerate(messages) if any(len(x) > 1 for x in message))
        has_parts = any(map(_BETWEEN_PARTS.search, words))
        raise columns.error(
            row,
            f"the symbols of {' '.join(messages[row])!r:.60} may be its letters or its words. Give "
            "--symbols=letters or --symbols=words"
            + (", or --symbols=parts to cut it at its marks." if has_parts else "."),
        )
    return "words"


def _ended(columns: Columns, messages: list[Words], eos: str) -> list[Words]:
    """The messages, without whatever follows the end of each."""
    if eos == "none":
        return messages
    is_from_egg = columns.format.startswith("EGG")
    has_eggs_names = is_from_egg or not _EGGS_NAMES.isdisjoint(columns.cells)
    lengths = np.zeros(0)
    if has_eggs_names and len(columns.cells.get("message_length", ())) == len(messages):
        lengths = numbers.of_columns(columns, ["message_length"], "point").ravel()
    # Under Gumbel-softmax, EGG's lengths are only expected ones.
    are_cut = len(lengths) == len(messages) and np.all(abs(lengths - abs(lengths).round()) < 1e-3)
    if are_cut and list(columns.message) in (["message"], ["messages"]):
        ends = np.minimum(lengths, 2**31).tolist()
        messages = [message[: round(end)] for message, end in zip(messages, ends, strict=True)]
    vocabulary = {symbol for message in set(messages) for symbol in message}
    if eos and eos not in vocabulary:
        raise Error(f"--eos={eos} is in no message of {columns.source}.")
    may_end_at_zero = is_from_egg or (has_eggs_names and all("0" in x for x in messages))
    if not eos and not are_cut and may_end_at_zero:
        messages = _up_to_zero(columns, messages, len(vocabulary))
    pads = (x for x in _PADDING & vocabulary if not any(_goes_on(m, x) for m in messages))
    for end in [eos] if eos else sorted({*pads, *_ENDS & vocabulary}):
        columns.notes.append(f"a message ends before: {end}")
        messages = [m[: m.index(end)] if end in m else m for m in messages]
    return messages


def _goes_on(message: Words, end: str) -> bool:
    return end in message and set(message[message.index(end) :]) != {end}


def _up_to_zero(columns: Columns, messages: list[Words], symbols: int) -> list[Words]:
    """EGG's recurrent speakers end a message with 0, and go on. To its others 0 is a symbol."""
    if not any("0" in message[:-1] for message in messages):
        return messages
    by_chance = (1 - (1 - 1 / symbols) ** max(map(len, messages))) ** len(set(messages))
    is_end = all(m[-1:] == ("0",) for m in messages) or by_chance < 0.01
    if not (is_end and all("0" in message for message in messages)):
        raise columns.error(
            next(row for row, message in enumerate(messages) if "0" in message[:-1]),
            "0 may end a message, or be a symbol like any other. Give --eos=0 or --eos=none.",
        )
    columns.notes.append("a message ends with: its first 0")
    return [message[: message.index("0") + 1] for message in messages]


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
            f"{columns.source}: the messages have the shape {array.shape}. They should be "
            "[rows, length], or [rows, length, vocabulary]."
        )
    if array.ndim == 3 and not _are_only_wrapped(array, array.shape[1] == 1):
        return _likeliest(columns, array, np.arange(len(array)))
    array = array.reshape(len(array), -1 if array.size else 0)
    if array.dtype.kind == "f" and are_distributions(array):
        columns.notes.append(_LIKELIEST.format("one distribution"))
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
        columns.notes.append(_LIKELIEST.format("a distribution for each place"))
    elif vectors.dtype.kind == "f" and np.any(vectors != np.round(vectors)):
        columns.notes.append(_LIKELIEST.format("a vector of logits for each place"))
    else:
        raise columns.error(
            0,
            "the message is several lists of whole numbers, and they are not one-hot. It should "
            f"be one list of symbols. If another column is the message, give --message. "
            f"{IN_PYTHON}",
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
    """A game of one symbol may have one distribution, or one one-hot vector, for each message."""
    is_real = any("." in str(value) for value in rows[0])
    if len(set(map(len, rows))) == 1 and (is_real or len(rows[0]) > 3):
        try:
            vectors = np.array(rows, float)
        except ValueError:
            return rows
        if are_distributions(vectors) and len(rows) > 1:
            return _of_array(columns, vectors).tolist()
    return rows
