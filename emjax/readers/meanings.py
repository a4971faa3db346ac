"""Chooses the columns of the meaning, and makes attributes or real vectors of their cells."""

import re
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import numpy as np

from emjax.readers import cells, doubts, numbers
from emjax.readers.cells import Unreadable, Words
from emjax.readers.columns import Columns, last, listed
from emjax.readers.reading import Reading
from emjax.support.errors import Error

MEANING_NAMES = (
    *("meaning", "meanings", "sender_input", "sender_inputs", "input", "inputs", "target_vec"),
    *("target", "targets", "object", "objects", "observation", "observations", "attributes"),
    "features",
)
"""Names under which a list is the whole meaning, the likeliest first."""

TakeAs = Literal["categories", "sequences", "numbers", "either"]
"""What a meaning's values are wanted as. Sequences are categories, of any number in a meaning."""


class Meanings(NamedTuple):
    """What each row of a file stands for.

    Attributes:
        columns: those that it came from.
        attributes: a name for each value of a meaning.
        categories: each row's values, or None if they are real numbers.
        numbers: [rows, numbers] as they were written, or None if some are words.
    """

    columns: list[str]
    attributes: list[str]
    categories: list[Words] | None
    numbers: np.ndarray | None


def read_meanings(
    columns: Columns, reading: Reading, taken: Collection[str], take_as: TakeAs
) -> Meanings | None:
    """The meanings in the columns that are not `taken`, or None if there are none."""
    ignored, given = (columns.chosen(x, getattr(reading, x)) for x in ("ignore", "meaning"))
    free = [name for name in columns.cells if name not in ignored and name not in taken]
    if "*" not in reading.meaning and (both := [name for name in given if name not in free]):
        raise Error(f"--meaning={reading.meaning} has {both[0]!r}, which is also used otherwise.")
    if given or columns.meaning:
        names = [name for name in given or columns.meaning if name in free]
        return _read(columns, names, reading, take_as, spread=True) if names else None
    free = [name for name in free if name not in columns.aside]
    if names := _named_as_meaning(columns, free):
        return _read(columns, names, reading, take_as, spread=True)
    free = [name for name in free if not _is_blank(columns[name])]
    if len(columns) > 1 and columns.has_names:
        others = [name for name in free if not _is_a_remark(columns[name])]
        free = others if others or columns.message else free
    if columns.message:  # Such a column as the loss, or the only seed, is surely no attribute.
        is_alone = all(map(doubts.by_name, free))
        free = [
            x
            for x in free
            if not (doubts.by_name(x) and (is_alone or doubts.is_constant(columns[x])))
        ]
    return _read(columns, free, reading, take_as, spread=False) if free else None


def _parts(text: str) -> list[str]:
    """The values in a text. Between semicolons or bars, a value may have several words."""
    parts = re.split(r"[;|]", text)
    return [part.strip() for part in parts] if len(parts) > 1 else cells.split(text)


def _is_a_remark(column: Any) -> bool:
    """Whether it has the same words in every row. A number may be one place of a vector."""
    text = column[0]
    is_words = isinstance(text, str) and isinstance(cells.parse(text), str)
    is_words = is_words and not cells.NUMBER.fullmatch(text) and text not in cells.TRUTHS
    return is_words and doubts.is_constant(column)


def _is_blank(column: Any) -> bool:
    return not isinstance(column, np.ndarray) and all(map(cells.is_missing, column))


def _named_as_meaning(columns: Columns, free: list[str]) -> list[str]:
    """A column of single values is one attribute, unless it is a language's key `meaning`."""
    for wanted in MEANING_NAMES:
        names = [name for name in columns.named(wanted) if name in free]
        is_keyed = columns.separator is None and columns.format != "columns"
        if len(names) > 1 and (is_keyed or wanted == "meaning"):  # nested keys
            return names
        if len(names) == 1:
            (first,) = columns.each(cells.parse, columns[names[0]][:1])
            words = _parts(first) if isinstance(first, str) else []
            is_text = (wanted == "meaning" and columns.message) or is_keyed
            are_several = len(words) > 1 and (is_text or all(map(cells.NUMBER.fullmatch, words)))
            if isinstance(first, list) or are_several or (wanted == "meaning" and is_keyed):
                return names
    return []


def _read(
    columns: Columns, names: list[str], reading: Reading, take_as: TakeAs, spread: bool
) -> Meanings:
    """Reads the attributes. With `spread`, or in a lone column, each value of a list is one."""
    alone, is_guess = len(names) == 1, not spread
    ignored = columns.chosen("ignore", reading.ignore)
    commas = _has_decimal_commas(columns, names, reading, take_as)
    spread = spread or alone or take_as == "numbers"
    rows = [_values(columns, name, spread, alone, take_as, commas) for name in names]
    if take_as == "sequences":
        joined = (
            tuple(cells.word(x) for own in row for x in own) for row in zip(*rows, strict=True)
        )
        categories = list(joined)
        if len(set(map(len, categories))) > 1:
            return Meanings(names, [], categories, None)
    blocks = [_block(columns, name, own) for name, own in zip(names, rows, strict=True)]
    attributes = [
        name if block.shape[1] == 1 and name != "attribute" else f"{name} {i + 1}"
        for name, block in zip(names, blocks, strict=True)
        for i in range(block.shape[1])
    ]
    parts = [part for part in map(_numbers, blocks) if part is not None]
    found = np.hstack(parts) if len(parts) == len(blocks) else None
    if found is not None and take_as in ("numbers", "either") and _are_real(parts, found):
        if is_guess:
            doubts.of_columns(columns, names, None, ignored, reading.odd_values)
        check_finite(columns, found)
        return Meanings(names, attributes, None, found)

    if (values := _one_hot(columns, names, found, reading.one_hot)) is not None:
        blocks, attributes = [values], [f"attribute {i + 1}" for i in range(values.shape[1])]
    categories = _categories(columns, attributes, blocks, reading)
    if is_guess and len(names) == len(attributes):
        own = None if take_as == "numbers" and found is not None else categories
        doubts.of_columns(columns, names, own, ignored, reading.odd_values)
    if take_as == "either":
        doubts.of_fractions(columns, attributes, categories, are_numbers=found is not None)
        if len(attributes) == 1 and not reading.meaning:
            doubts.of_one_column(columns, names[0], categories)
    return Meanings(names, attributes, categories, found)


def _categories(
    columns: Columns, attributes: list[str], blocks: list[np.ndarray], reading: Reading
) -> list[Words]:
    words = (tuple(map(cells.word, column)) for block in blocks for column in block.T.tolist())
    checked = (
        doubts.of_values(columns, name, column, reading.odd_values, reading.letter_case)
        for name, column in zip(attributes, words, strict=True)
    )
    return list(zip(*checked, strict=True))


def check_finite(columns: Columns, found: np.ndarray) -> None:
    if len(broken := np.flatnonzero(~np.isfinite(found).all(axis=1))):
        raise columns.error(broken[0], "the meaning has a number that is NaN or infinite.")


def _has_decimal_commas(
    columns: Columns, names: list[str], reading: Reading, take_as: TakeAs
) -> bool:
    """Whether a column's commas are decimal. Those of a `meaning` likelier part two values."""
    is_whole = len(names) == 1 and last(names[0]) in MEANING_NAMES
    if reading.decimal == "auto" and len(names) > 1 and take_as in ("categories", "sequences"):
        return False
    if (
        reading.decimal == "auto"
        and (is_whole or not columns.separator)
        and not numbers.are_fractions(columns, names)
    ):
        return False
    return numbers.has_decimal_commas(columns, names, reading.decimal, columns.separator == ";")


def _values(
    columns: Columns, name: str, spread: bool, alone: bool, take_as: TakeAs, commas: bool
) -> Any:
    """The values of each of a column's cells, as lists or as an array [rows, values]."""
    column = columns[name]
    is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and column.size
    if is_numeric and (spread or column[0].size == 1):
        return column.reshape(len(column), -1)

    def values(cell: Any) -> list[Any]:
        if isinstance(cell, str) and commas:
            cell = numbers.with_point(cell)
        if isinstance(cell, str) and not spread:
            value = cells.parse(cell) if cell.startswith(("tensor(", "np.")) else cell
            return [cell if isinstance(value, list) else value]
        found = list(cells.leaves(value := cells.parse(cell)))
        if dict in map(type, found):
            raise Unreadable(f"{name!r} should be numbers or words, not {value!r:.60}.")
        if isinstance(value, list) and not spread:
            return [str(value)]
        return ["" if x is None else x for x in found] or ([] if take_as == "sequences" else [""])

    rows = columns.each(values, column)
    is_text = all(isinstance(cell, str) for cell in column) and {*map(len, rows)} == {1}
    if not (spread and is_text) or isinstance(cells.parse(column[0]), list):
        return rows
    split = [_parts(text) or [""] for (text,) in rows]
    if all(cells.NUMBER.fullmatch(x) for row in split for x in row if x):
        return split
    # Among objects and labels, a value such as "Barn Owl" is far likelier than two of them.
    if not (alone and (columns.message or last(name) in MEANING_NAMES)):
        return rows
    is_ragged = len(set(map(len, split))) > 1
    return rows if is_ragged and take_as in ("categories", "numbers") else split


def _block(columns: Columns, name: str, rows: Any) -> np.ndarray:
    if isinstance(rows, np.ndarray):
        return rows
    is_text = isinstance(cells.parse(columns[name][0]), str)
    for at, row in enumerate(rows):
        if len(row) != len(rows[0]) and [""] in (row, rows[0]):
            raise columns.error(at if row == [""] else 0, f"{name!r} has no value.")
        if len(row) != len(rows[0]):
            cause = f"the meaning has {len(row)} values, and {columns.place(0)}'s {len(rows[0])}."
            if columns.message:
                cause += " If meanings differ in length, give --meaning_distance=edit."
            if columns.message and is_text:
                cause += " If each cell is one value, give --meaning_distance=hamming."
            raise columns.error(at, cause)
    return np.array(rows, object)


def _numbers(block: np.ndarray) -> np.ndarray | None:
    if block.dtype != object:
        return block
    if block[0, 0] in cells.TRUTHS:
        block = np.array([[cells.TRUTHS.get(x, x) for x in row] for row in block.tolist()], object)
    try:
        return block.astype(float)
    except (TypeError, ValueError, OverflowError):
        return None


def _are_real(parts: list[np.ndarray], found: np.ndarray) -> bool:
    """Whether each column has fractions that do not come again and again, as categories do."""
    sample = slice(None, None, -(-len(found) // 2000))
    meanings = len(np.unique(found[sample], axis=0))

    def is_real(values: np.ndarray) -> bool:
        kinds = np.unique(values[np.isfinite(values)])
        return kinds.dtype.kind == "f" and len(kinds) > max(meanings / 2, 3) and any(kinds % 1)

    return all(any(map(is_real, part[sample].T)) for part in parts)


def _one_hot(
    columns: Columns, names: list[str], found: np.ndarray | None, flag: str
) -> np.ndarray | None:
    """[rows, attributes], if the numbers are taken as one-hot vectors. `flag` is --one_hot."""
    values = None if flag == "no" or found is None else _places_of_ones(found)
    if values is None and flag == "yes":
        raise Error(f"--one_hot=yes, but {listed(names)} in {columns.source} are not one-hot.")
    if values is None or found is None or (flag == "auto" and found.shape[1] <= 2):
        return None
    if flag == "auto" and len(names) > 1:
        if not columns.message:
            return None
        raise Error(
            f"{columns.source}: {listed(names)} look like one-hot vectors. Give --one_hot=yes to "
            "take each vector as one attribute, or --one_hot=no to take each column as one."
        )
    columns.notes.append(f"attributes: the one-hot vectors among {found.shape[1]} numbers")
    return values


def _places_of_ones(found: np.ndarray) -> np.ndarray | None:
    """If the columns fall into blocks that each have one 1 in every row, its place in each."""
    if not np.all((found == 0) | (found == 1)):
        return None
    ones = np.count_nonzero(found, axis=1)
    if ones.min() != ones.max() or not ones[0]:
        return None
    places = np.nonzero(found)[1].reshape(len(found), -1)
    first, final = places.min(axis=0), places.max(axis=0)
    if np.any(final[:-1] >= first[1:]) or np.any(first == final):
        return None
    return places - np.append(0, final[:-1] + 1)
