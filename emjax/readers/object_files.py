"""Finds the columns in a file that has a row for each object, and no messages."""

import itertools
import re
from collections import Counter

from emjax.readers import binary, cells, egg, json_text, lines, table
from emjax.readers.columns import Columns
from emjax.readers.file import File

NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def read_columns(file: File) -> Columns:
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
    if all(map(NUMBER.fullmatch, filter(None, header.names))):
        raise file.error(header.line, f"these are numbers. {remedy}")
    below = (row for _, row in table.rows_of(file, header.separator, header.line))
    for row in below:
        is_header = row == header.names and len(row) > 1  # of a second file, joined on
        if not is_header and any(a == b != "" for a, b in zip(header.names, row, strict=False)):
            raise file.error(header.line, f"this looks like an object. {remedy}")
    columns = table.read(file, header)
    if numbers := [name for name in columns.cells if NUMBER.fullmatch(name)]:
        file.warn(
            f"line {header.line} is taken as the header, though it has the number {numbers[0]}. If "
            "it is an object, add a header above it."
        )
    counts = [Counter(column) for column in columns.cells.values()]
    first = [column[0] for column in columns.cells.values()]
    if (
        len(counts) == 1
        and " " in "".join(columns.cells)
        and not isinstance(columns.each(cells.parse, first)[0], list)
    ):
        spaced = sum(n for cell, n in counts[0].items() if len(cell.split()) > 1)
        if 2 * spaced > len(columns):
            raise columns.error(
                0, "columns under a header need commas, semicolons or tabs between them."
            )
    # A title as wide as the table passes for its header, and the header then for an object.
    if len(counts) > 1 and all(
        column[cell] == 1 == sum(n == 1 for n in column.values()) and not NUMBER.fullmatch(cell)
        for cell, column in zip(first, counts, strict=True)
    ):
        raise columns.error(
            0,
            f"this looks like a header, and so does line {header.line}. Keep one. If this is an "
            "object, move it down.",
        )
    return columns
