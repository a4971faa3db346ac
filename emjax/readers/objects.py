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

from emjax.errors import Error
from emjax.readers import binary, cells, doubts, egg, json_text, lines, table, unnamed
from emjax.readers.columns import Columns
from emjax.readers.description import describe
from emjax.readers.file import File
from emjax.readers.meanings import read_meanings
from emjax.readers.reading import Reading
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


def read_objects(path: str | Path, reading: Reading | None = None) -> Objects:
    reading = reading or Reading()
    columns = _columns(File(path, reading.encoding))
    if list(columns.cells) == ["attribute"] and (reading.meaning or reading.ignore):
        columns = unnamed.numbered(columns)
    found = read_meanings(columns, reading, taken=(), take_as="categories")
    if found is None or found.categories is None:
        raise Error(f"--ignore={reading.ignore} leaves no column of {path} as an attribute.")
    doubts.of_parts(columns, group_by=())
    say(describe(columns, found))

    meanings = list(set(found.categories))
    if repeats := len(columns) - len(meanings):
        say(f"{path}: {repeats:,} of {len(columns):,} rows repeat an object, which counts once.")
    values, codes = [], []
    for column in zip(*meanings, strict=True):
        values.append(sorted(set(column), key=_natural))
        codes.append(list(map({value: i for i, value in enumerate(values[-1])}.get, column)))
    rows = np.array(codes)
    return Objects.of(found.attributes, values, rows.T[np.lexsort(rows[::-1])])


def _natural(value: str) -> tuple[int, float, str]:
    return (0, float(value.replace(",", ".")), value) if _NUMBER.fullmatch(value) else (1, 0, value)


def _columns(file: File) -> Columns:
    if (columns := binary.read(file, message=None)) is not None:
        return columns
    if json_text.may_be(file):
        try:
            return json_text.read(file, message=None)
        except json_text.NotJSON as error:
            if re.match(r"""\{\s*("|$)|\[\s*([{\["\d]|$)""", next(file.filled())[1]):  # not a title
                raise file.error(error.line, f"this is not JSON ({error.cause}).") from error
    egg.refuse_rounds(file)
    first = next((content for _, content in file.filled() if content[0] != "#"), "")
    if first and all(map(cells.NUMBER.fullmatch, first.split())):
        return _integers(file)
    return table.read(file, header) if (header := table.numbered_header(file)) else _table(file)


def _integers(file: File) -> Columns:
    """EGG's input for reconstruction, or NumPy's `savetxt`: spaces between whole numbers."""
    header, filled = lines.without_header(file)
    numbers, rows = [line for line, _ in filled], [content.split() for _, content in filled]
    for line, row in zip(numbers, rows, strict=True):
        if len(row) != len(rows[0]):
            raise file.error(
                line, f"there are {len(row)} values, and {len(rows[0])} in line {numbers[0]}."
            )
        if wrong := [cell for cell in row if not cells.word(cell).removeprefix("-").isdigit()]:
            raise file.error(line, f"{wrong[0]!r} is not a whole number, and there is no header.")
    if header and (columns := lines.named(file, header, rows, numbers)):
        return columns
    names = (f"attribute {i + 1}" for i in itertools.count())
    found = dict(zip(names, zip(*rows, strict=True), strict=False))
    return Columns(file, "lines of integers", found, numbers, is_table=True)


def _table(file: File) -> Columns:
    header = table.any_header(file)
    remedy = "The header is missing: add one that names the attributes."
    if all(map(_NUMBER.fullmatch, filter(None, header.names))):
        raise file.error(header.line, f"these are numbers. {remedy}")
    below = (row for _, row in table.rows_of(file, header.separator, header.line))
    for row in below:
        if row != header.names and any(
            a == b != "" for a, b in zip(header.names, row, strict=False)
        ):
            raise file.error(header.line, f"this looks like an object. {remedy}")
    columns = table.read(file, header)
    if numbers := [name for name in columns.cells if _NUMBER.fullmatch(name)]:
        file.warn(
            f"line {header.line} is taken as the header, though it has the number {numbers[0]}. If "
            "it is an object, add a header above it."
        )
    counts = [Counter(column) for column in columns.cells.values()]
    first = [column[0] for column in columns.cells.values()]
    if len(counts) == 1 and not isinstance(columns.each(cells.parse, first)[0], list):
        spaced = sum(n for cell, n in counts[0].items() if len(cell.split()) > 1)
        if 2 * spaced > len(columns):
            raise columns.error(
                0, "columns under a header need commas, semicolons or tabs between them."
            )
    # A title as wide as the table passes for its header, and the header then for an object.
    if len(counts) > 1 and all(
        column[cell] == 1 == sum(n == 1 for n in column.values()) and not _NUMBER.fullmatch(cell)
        for cell, column in zip(first, counts, strict=True)
    ):
        raise columns.error(
            0,
            f"this looks like a header, and so does line {header.line}. Keep one. If this is an "
            "object, move it down.",
        )
    return columns
