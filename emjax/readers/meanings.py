"""Chooses the columns of the meaning, and makes attributes or real vectors of their cells."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from emjax.errors import Error
from emjax.readers import cells, doubts
from emjax.readers.cells import Unreadable, Words
from emjax.readers.columns import Columns, last, listed
from emjax.readers.reading import Reading

MEANING_NAMES = (
    *("meaning", "meanings", "sender_input", "sender_inputs", "input", "inputs", "target_vec"),
    *("target", "targets", "object", "objects", "observation", "observations", "attributes"),
    "features",
)
"""Names under which a list is the whole meaning, the likeliest first."""

TakeAs = Literal["categories", "numbers", "either"]
"""What the values of a meaning are wanted as. Left to choose, real vectors stay numbers."""

_TRUTHS = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}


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
    if both := [name for name in given if name in ignored or name in taken]:
        raise Error(f"--meaning={reading.meaning} has {both[0]!r}, which is also used otherwise.")
    free = [name for name in columns.cells if name not in ignored and name not in taken]
    names = given or [name for name in columns.meaning if name in free]
    if not names and not columns.meaning:
        free = [name for name in free if name not in columns.aside]
        names = _named_as_meaning(columns, free)
        if not names and free:
            return _of_all(columns, free, reading, take_as)
        if names and not columns.is_table and last(names[0]) != "meaning":
            return _if_readable(columns, names, reading, take_as, spread=True)
    return _read(columns, names, reading, take_as, spread=True) if names else None


def _named_as_meaning(columns: Columns, free: list[str]) -> list[str]:
    """In a table, a column of single values is one attribute, whatever its name."""
    for wanted in MEANING_NAMES:
        names = [name for name in columns.named(wanted) if name in free]
        if len(names) > 1 and not columns.is_table:
            return names
        if len(names) > 1 and wanted == "meaning":  # as pandas.json_normalize names them
            return names
        if len(names) == 1:
            (first,) = columns.each(cells.parse, columns.cells[names[0]][:1])
            words = cells.split(first) if isinstance(first, str) else []
            is_text = (wanted == "meaning" and columns.message) or not columns.is_table
            are_several = len(words) > 1 and (is_text or all(map(cells.NUMBER.fullmatch, words)))
            if (
                isinstance(first, list)
                or are_several
                or (wanted == "meaning" and not columns.is_table)
            ):
                return names
    return []


def _of_all(
    columns: Columns, names: list[str], reading: Reading, take_as: TakeAs
) -> Meanings | None:
    """Every column that has no other use is an attribute."""
    if columns.is_table:
        found: Meanings | None = _read(columns, names, reading, take_as, spread=False)
    elif columns.message and all(map(doubts.by_name, names)):
        columns.file.warn(f"none of {listed(names)} is taken as the meaning. --meaning names it.")
        return None
    else:
        found = _if_readable(columns, names, reading, take_as, spread=len(names) == 1)
        if found and columns.message and not names[0].isdigit():
            columns.file.warn(
                f"no key is named 'meaning', so that is taken to be {listed(names)}. Choose "
                "otherwise with --meaning or --ignore."
            )
    if found and found.categories and len(names) == len(found.attributes):
        doubts.of_columns(columns, names, found.categories)
    return found


def _if_readable(
    columns: Columns, names: list[str], reading: Reading, take_as: TakeAs, spread: bool
) -> Meanings | None:
    """A guess that fails leaves the messages to be measured alone."""
    try:
        return _read(columns, names, reading, take_as, spread)
    except Error as error:
        if not columns.message:
            raise
        cause = str(error).removeprefix(str(columns.file.path)).lstrip(",: ")
        columns.file.warn(
            f"{cause} So there are no meanings: choose them with --meaning or --ignore."
        )
        return None


def _read(
    columns: Columns, names: list[str], reading: Reading, take_as: TakeAs, spread: bool
) -> Meanings:
    """With `spread`, each value within a cell is an attribute. Otherwise each cell is one."""
    alone = len(names) == 1
    blocks = [_block(columns, name, spread or alone, spread and alone) for name in names]
    attributes = [
        name if block.shape[1] == 1 and name != "attribute" else f"{name} {i + 1}"
        for name, block in zip(names, blocks, strict=True)
        for i in range(block.shape[1])
    ]
    parts = list(map(_numbers, blocks))
    numeric = [part for part in parts if part is not None]
    numbers = None
    if len(numeric) == len(parts):
        numbers = numeric[0] if alone else np.concatenate(numeric, axis=1)
        if take_as != "categories" and _are_real(numeric, numbers):
            check_finite(columns, numbers)
            return Meanings(names, attributes, None, numbers)

    values = _one_hot_values(numbers) if reading.one_hot != "no" else None
    if values is None and reading.one_hot == "yes":
        raise Error(f"--one_hot=yes, but {listed(names)} in {columns.file.path} are not one-hot.")
    if values is not None and (reading.one_hot == "yes" or (alone and len(attributes) > 2)):
        flag = " --one_hot=no keeps them as they are." if columns.message else ""
        columns.file.warn(
            f"the {len(attributes)} numbers of a meaning are one-hot vectors, and each vector is "
            f"taken as one attribute.{flag}"
        )
        blocks, attributes = [values], [f"attribute {i + 1}" for i in range(values.shape[1])]
    elif values is not None and len(attributes) > 2 and columns.message:
        columns.file.warn(
            f"{listed(names)} look like one-hot vectors, and each is still taken as an attribute. "
            "--one_hot=yes makes one attribute of each vector."
        )
    words = [map(cells.word, column) for block in blocks for column in block.T.tolist()]
    categories = list(zip(*words, strict=True))
    doubts.of_values(columns, attributes, categories)
    if take_as == "either" or not columns.message:
        doubts.of_fractions(columns, attributes, categories)
    return Meanings(names, attributes, categories, numbers)


def check_finite(columns: Columns, numbers: np.ndarray) -> None:
    if len(broken := np.flatnonzero(~np.isfinite(numbers).all(axis=1))):
        raise columns.error(broken[0], "the meaning has a number that is NaN or infinite.")


def _block(columns: Columns, name: str, spread_lists: bool, spread_text: bool) -> np.ndarray:
    """The values [rows, values] of a column."""
    column = columns.cells[name]
    is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and column.size
    if is_numeric and (spread_lists or column[0].size == 1):
        return column.reshape(len(column), -1)

    def values(cell: Any) -> list[Any]:
        if isinstance(cell, str) and not spread_lists and cell.strip():
            value = cells.parse(cell) if cell.startswith(("tensor(", "np.")) else cell
            return [cell if isinstance(value, list) else value]
        value = cells.parse(cell)
        if isinstance(value, list):
            found = list(cells.leaves(value)) if list in map(type, value) else value
        else:
            found = [None if value == "" else value]
        if None in found or not found:
            raise Unreadable(f"{name!r} has no value. If it is not the meaning, give --ignore.")
        if dict in map(type, found):
            raise Unreadable(f"{name!r} should be numbers or words, not {value!r:.60}.")
        return [str(value)] if isinstance(value, list) and not spread_lists else found

    rows = columns.each(values, column)
    if all(len(row) == 1 and isinstance(row[0], str) for row in rows):
        split = [cells.split(row[0]) for row in rows]
        # Among objects and labels, a value such as "Barn Owl" is far likelier than two of them.
        are_numbers = all(map(cells.NUMBER.fullmatch, split[0]))
        if spread_text and (columns.message or are_numbers or last(name) in MEANING_NAMES):
            rows = _split_alike(columns, name, rows, split, column)
        elif spread_lists and columns.message and all(len(words) > 1 for words in split):
            if all(cells.NUMBER.fullmatch(x) for x in rows[0][0].split()):
                rows = split
            else:
                columns.file.warn(
                    f"each cell of {name!r} is one value. --meaning={name} splits it."
                )
    for at, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise columns.error(
                at, f"the meaning has {len(row)} values, and {columns.place(0)}'s {len(rows[0])}."
            )
    return np.array(rows, object)


def _split_alike(
    columns: Columns,
    name: str,
    rows: list[list[Any]],
    split: list[list[str]],
    column: Sequence[Any],
) -> list[list[Any]]:
    """Words are attributes if every row has as many. Numbers have to be."""
    if isinstance(cells.parse(column[0]), list):  # a list of one value
        return rows
    if columns.is_table and all(re.fullmatch(r"-?\d+,\d+", row[0]) for row in rows):
        columns.file.warn(
            f"{rows[0][0]!r} in {name!r} is taken as two values. If it is one number, save it with "
            "a decimal point."
        )
    if len(set(map(len, split))) == 1 or all(
        cells.NUMBER.fullmatch(x) for row in split for x in row
    ):
        return split
    columns.file.warn(
        f"the cells of {name!r} have different numbers of words, so each is one value. If the "
        "attributes are elsewhere, name them with --meaning."
    )
    return rows


def _numbers(block: np.ndarray) -> np.ndarray | None:
    if block.dtype != object:
        return block
    if block[0, 0] in _TRUTHS:
        block = np.array([[_TRUTHS.get(x, x) for x in row] for row in block.tolist()], object)
    try:
        return block.astype(float)
    except (TypeError, ValueError, OverflowError):
        return None


def _are_real(parts: list[np.ndarray], numbers: np.ndarray) -> bool:
    """Whether each column has fractions that do not come again and again, as categories do."""
    sample = slice(None, None, -(-len(numbers) // 2000))
    meanings = len(np.unique(numbers[sample], axis=0))

    def is_real(values: np.ndarray) -> bool:
        kinds = np.unique(values[np.isfinite(values)])
        return kinds.dtype.kind == "f" and len(kinds) > max(meanings / 2, 3) and any(kinds % 1)

    return all(any(map(is_real, part[sample].T)) for part in parts)


def _one_hot_values(numbers: np.ndarray | None) -> np.ndarray | None:
    """[rows, attributes], if the columns fall into blocks that each have one 1 in every row."""
    if numbers is None or not np.all((numbers == 0) | (numbers == 1)):
        return None
    ones = np.count_nonzero(numbers, axis=1)
    if ones.min() != ones.max() or not ones[0]:
        return None
    places = np.nonzero(numbers)[1].reshape(len(numbers), -1)
    first, final = places.min(axis=0), places.max(axis=0)
    if np.any(final[:-1] >= first[1:]) or np.any(first == final):
        return None
    return places - np.append(0, final[:-1] + 1)
