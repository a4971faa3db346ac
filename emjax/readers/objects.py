"""Reads a user's table of objects, for a game to be played on."""

import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emjax.readers import table
from emjax.readers.text import Text, plain
from emjax.terminal import say

_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


class Legend(NamedTuple):
    """What the numbers in a meaning stand for."""

    attributes: list[str]
    values: list[list[str]]  # of each attribute

    @classmethod
    def numbered(cls, sizes: Sequence[int]) -> "Legend":
        names = [f"attribute {i + 1}" for i in range(len(sizes))]
        return cls(names, [list(map(str, range(size))) for size in sizes])

    @classmethod
    def of_items(cls, names: Sequence[str]) -> "Legend":
        """For meanings that are sets of items, with a 0 or 1 for each of `names`."""
        return cls(list(names), [["absent", "present"]] * len(names))

    @property
    def has_items(self) -> bool:
        return self == self.of_items(self.attributes)


class Objects(str):
    """A table of objects as the value of a setting.

    As text it is a digest of the content. So results name the table without a path, and a sweep
    resumes on the same objects, however the file was moved or saved, and on no others.
    """

    legend: Legend
    rows: np.ndarray  # [objects, attributes], distinct and sorted

    @classmethod
    def of(cls, attributes: list[str], values: list[list[str]], rows: Any) -> "Objects":
        rows = np.asarray(rows, "<i4")
        digest = hashlib.sha256(json.dumps([attributes, values]).encode() + rows.tobytes())
        self = cls(f"table_{digest.hexdigest()[:8]}")
        self.legend, self.rows = Legend(attributes, values), rows
        return self

    def as_json(self) -> dict[str, Any]:
        """The arguments of `of`."""
        return self.legend._asdict() | {"rows": self.rows.tolist()}


def read_objects(path: str | Path) -> Objects:
    text = Text(path)
    text.refuse_rounds()
    start = [line.split() for _, line in itertools.islice(text.filled(), 200)]
    numeric = [all(map(_NUMBER.fullmatch, cells)) and "," not in "".join(cells) for cells in start]
    names, cells = _integers(text) if numeric[0] else _table(text)

    meanings = list({tuple(map(plain, row)) for row in cells})
    if repeats := len(cells) - len(meanings):
        say(f"{path}: {repeats:,} of {len(cells):,} rows repeat an object, which counts once.")
    text.warn_of_values(names, meanings)
    values, codes = [], []
    for column in zip(*meanings, strict=True):
        values.append(sorted(set(column), key=_natural))
        codes.append(list(map({value: i for i, value in enumerate(values[-1])}.get, column)))
    for name, own in zip(names, values, strict=True):
        if len(own) == 1 or (len(own) == len(meanings) and len(names) > 1):
            kind = "the same in every object" if len(own) == 1 else "different in every object"
            say(f"{path}: {name!r} is {kind}. It still counts as an attribute.")
    rows = np.array(codes)
    return Objects.of(names, values, rows.T[np.lexsort(rows[::-1])])


def _natural(value: str) -> tuple[int, float, str]:
    return (0, float(value.replace(",", ".")), value) if _NUMBER.fullmatch(value) else (1, 0, value)


def _integers(text: Text) -> tuple[list[str], list[list[str]]]:
    """EGG's input for reconstruction: no header, and spaces between the values."""
    first_line, first = next(text.filled())
    width, rows = len(first.split()), []
    for line, content in text.filled():
        if len(cells := content.split()) != width:
            raise text.error(
                line, f"there are {len(cells)} values, and {width} in line {first_line}."
            )
        if wrong := [cell for cell in cells if not plain(cell).removeprefix("-").isdigit()]:
            raise text.error(line, f"{wrong[0]!r} is not a whole number, and there is no header.")
        rows.append(cells)
    return [f"attribute {i + 1}" for i in range(width)], rows


def _table(text: Text) -> tuple[list[str], list[list[str]]]:
    header = table.any_header(text)
    if all(map(_NUMBER.fullmatch, filter(None, header.names))):
        raise text.error(header.line, "these are numbers. Add a header that names the attributes.")
    names, rows = table.read(text, header)
    columns = [Counter(column) for column in zip(*(cells for _, cells in rows), strict=True)]
    if any(name in column for name, column in zip(names, columns, strict=True)):
        raise text.error(
            header.line, "this looks like an object. Add a header that names the attributes."
        )
    line, first = rows[0]
    if len(names) == 1 and 2 * sum(len(cells[0].split()) > 1 for _, cells in rows) > len(rows):
        raise text.error(
            line, "columns under a header need commas, semicolons or tabs between them."
        )
    # A title as wide as the table passes for its header, and the header then for an object.
    if len(names) > 1 and all(
        column[cell] == 1 == sum(n == 1 for n in column.values()) and not _NUMBER.fullmatch(cell)
        for cell, column in zip(first, columns, strict=True)
    ):
        raise text.error(
            line,
            f"this looks like a header, and so does line {header.line}. Keep one. If this is an "
            "object, move it down.",
        )
    return names, [cells for _, cells in rows]
