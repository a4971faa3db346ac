"""Tables as people save them: any common separator, titles above the header, blank rows."""

import collections
import csv
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from emjax.readers.text import Text
from emjax.terminal import say

SEPARATORS = ",;\t|"
_SAMPLE = 200  # rows in which to look for the separator and the header

Row = tuple[int, list[str]]  # a line number, and cells


class Header(NamedTuple):
    separator: str
    line: int
    names: list[str]


def _rows(text: Text, separator: str, after: int = 0) -> Iterator[Row]:
    """The rows below line `after` that are not blank."""
    lines = (line + "\n" for line in itertools.islice(text.lines, after, None))
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), after + 1
    try:
        for cells in reader:
            if after + reader.line_num > start and any(separator in cell for cell in cells):
                raise text.error(start, "a quote is not closed, so a cell runs into the next rows.")
            if any(cells := [cell.strip() for cell in cells]):
                yield start, cells
            start = after + reader.line_num + 1
    except csv.Error as error:
        raise text.error(start, f"{error}. Is a quote not closed?") from error


def _sample(text: Text, separator: str) -> list[Row]:
    """The first rows, each line taken alone, so that a title's stray quote does no harm."""
    numbers = (n for n, _ in itertools.islice(text.filled(), _SAMPLE))
    lines = ((n, [text.lines[n - 1][: csv.field_size_limit()]]) for n in numbers)
    rows = ((n, next(csv.reader(x, delimiter=separator, skipinitialspace=True))) for n, x in lines)
    return [(n, [cell.strip() for cell in cells]) for n, cells in rows if "".join(cells).strip()]


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def header_with(text: Text, column: str) -> Header | None:
    """The widest of the first rows that have `column`, in any letter case."""
    found = [
        Header(separator, line, cells)
        for separator in SEPARATORS
        for line, cells in _sample(text, separator)
        if column in map(str.casefold, cells)
    ]
    return min(found, key=lambda h: (-_width(h.names), h.line, -len(h.names)), default=None)


def any_header(text: Text) -> Header:
    """The first row as wide as most are, under the separator that gives the most such rows."""

    def fit(separator: str) -> tuple[tuple[bool, int, int], Header]:
        rows = _sample(text, separator) or [(1, [])]
        # The last rows come first, so that they win a tie with a title.
        widths = collections.Counter(_width(cells) for _, cells in reversed(rows))
        ((width, count),) = widths.most_common(1)
        # An unnamed first column is an index.
        wide = (r for r in rows if _width(r[1]) + (r[1][:1] == [""] and width > 2) >= width)
        return (width > 1 and 2 * count >= len(rows), count, width), Header(separator, *next(wide))

    return max(map(fit, SEPARATORS), key=lambda pair: pair[0])[1]


def read(text: Text, header: Header, may_be_empty: str = "") -> tuple[list[str], list[Row]]:
    """The names of the columns, and the rows below the header."""
    named = [i for i, name in enumerate(header.names) if name and name != "Unnamed: 0"]
    names = [header.names[i] for i in named]
    folded = [name.casefold() for name in names]
    if repeated := [name for name, n in collections.Counter(folded).items() if n > 1]:
        raise text.error(header.line, f"two columns are named {repeated[0]!r}.")

    rows, index = [], []
    for line, cells in _rows(text, header.separator, header.line):
        if cells == header.names:  # of a second file, joined on
            continue
        if len(cells) <= named[-1] or any(cells[len(header.names) :]):
            raise text.error(
                line,
                f"there are {len(cells)} cells, and the header in line {header.line} has "
                f"{len(header.names)}. A cell with {header.separator!r} in it needs quotes.",
            )
        if len(named) < len(cells):
            index += [(line, i, cell) for i, cell in enumerate(cells) if cell and i not in named]
            cells = [cells[i] for i in named]
        if not all(cells):
            for name, cell in zip(names, cells, strict=True):
                if not cell and name.casefold() != may_be_empty:
                    raise text.error(line, f"{name!r} has no value.")
        rows.append((line, cells))
    if not rows:
        raise text.error(header.line, "there are no rows below this header.")
    if index:
        _check_index(text, index, len(rows))
    return names, rows


def _check_index(text: Text, unnamed: list[tuple[int, int, str]], rows: int) -> None:
    """pandas and R number the rows in a first column that has no name."""
    numbers = {cell for _, column, cell in unnamed if column == 0 and cell.isdigit()}
    if not len(numbers) == len(unnamed) == rows:
        line, column, cell = max(unnamed, key=lambda found: found[1])
        raise text.error(line, f"{cell!r} is in column {column + 1}, which has no name.")
    say(f"{text.path}: the first column numbers the rows, and is left out.")
