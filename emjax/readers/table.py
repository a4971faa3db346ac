"""Tables as people save them: any common separator, titles above the header, blank rows.

The `csv` module parses them. Unlike pandas, it gives each row's line, and tells a missing cell from
an empty message.
"""

import collections
import csv
import itertools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from emjax.readers.cells import word
from emjax.readers.columns import Columns, key
from emjax.readers.file import File

SEPARATORS = ",;\t|"
_SAMPLE = 200  # rows in which to look for the separator and the header
_WRAPPED = re.compile(r"[\w.]*\(?\[.*[\])]", re.DOTALL)
_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?")

Row = tuple[int, list[str]]  # a line number, and cells


class Header(NamedTuple):
    separator: str
    line: int
    names: list[str]


def rows_of(file: File, separator: str, after: int = 0) -> Iterator[Row]:
    """The rows below line `after` that are not blank."""
    lines = (line + "\n" for line in itertools.islice(file.lines, after, None))
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), after + 1
    try:
        for cells in reader:
            if after + reader.line_num > start and any(_runs_on(x, separator) for x in cells):
                raise file.error(start, "a quote is not closed, so a cell runs into the next rows.")
            if any(cells := [cell.strip() for cell in cells]):
                yield start, cells
            start = after + reader.line_num + 1
    except csv.Error as error:
        raise file.error(start, f"{error}. Is a quote not closed?") from error


def _runs_on(cell: str, separator: str) -> bool:
    """NumPy and PyTorch wrap a long array, so such a cell may have several lines."""
    return "\n" in cell and separator in cell and not _WRAPPED.fullmatch(cell.strip())


def _sample(file: File, separator: str) -> list[Row]:
    """The first rows, each line taken alone, so that a title's stray quote does no harm."""
    numbers = (n for n, _ in itertools.islice(file.filled(), _SAMPLE))
    lines = ((n, [file.lines[n - 1][: csv.field_size_limit()]]) for n in numbers)
    rows = ((n, next(csv.reader(x, delimiter=separator, skipinitialspace=True))) for n, x in lines)
    return [(n, [cell.strip() for cell in cells]) for n, cells in rows if "".join(cells).strip()]


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def header_with(file: File, keys: Collection[str]) -> Header | None:
    """The widest of the first rows that have a cell with one of these `keys`."""
    found = [
        Header(separator, line, cells)
        for separator in SEPARATORS
        for line, cells in _sample(file, separator)
        if any(key(cell) in keys for cell in cells) and not cells[0].startswith(('{"', "[{"))
    ]
    return min(found, key=lambda h: (-_width(h.names), h.line, -len(h.names)), default=None)


def numbered_header(file: File) -> Header | None:
    """What pandas writes for an array: a blank above the index, and then 0, 1, 2 and so on."""
    line, first = next((n, file.lines[n - 1].rstrip()) for n, _ in file.filled())
    names = first.split(separator := first[0])
    is_header = separator in SEPARATORS and names[1:] == list(map(str, range(len(names) - 1)))
    return Header(separator, line, names) if is_header else None


def any_header(file: File) -> Header:
    """The first row as wide as most are, under the separator that gives the most such rows."""

    def fit(separator: str) -> tuple[tuple[bool, bool, int, int], Header]:
        rows = _sample(file, separator) or [(1, [])]
        # The last rows come first, so that they win a tie with a title.
        widths = collections.Counter(_width(cells) for _, cells in reversed(rows))
        ((width, count),) = widths.most_common(1)
        # An unnamed first column is an index.
        wide = (r for r in rows if _width(r[1]) + (r[1][:1] == [""] and width > 2) >= width)
        is_usual, splits_all = (
            width > 1 and 2 * count >= len(rows),
            all(len(x) > 1 for _, x in rows),
        )
        return (is_usual, splits_all and not is_usual, count, width), Header(separator, *next(wide))

    return max(map(fit, SEPARATORS), key=lambda pair: pair[0])[1]


def read(file: File, header: Header) -> Columns:
    """The rows below the header."""
    named = [i for i, name in enumerate(header.names) if not _INDEX.fullmatch(name)]
    names = [header.names[i] for i in named]
    if repeated := [x for x, n in collections.Counter(map(str.casefold, names)).items() if n > 1]:
        raise file.error(header.line, f"two columns are named {repeated[0]!r}.")

    lines, rows = [], []
    for line, cells in rows_of(file, header.separator, header.line):
        if cells == header.names:  # of a second file, joined on
            continue
        if len(cells) <= max(named, default=0) or any(cells[len(header.names) :]):
            raise file.error(
                line,
                f"there are {len(cells)} cells, and the header in line {header.line} has "
                f"{len(header.names)}. A cell with {header.separator!r} in it needs quotes.",
            )
        lines.append(line)
        rows.append(cells)
    if not rows:
        raise file.error(header.line, "there are no rows below this header.")
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    for at, column in enumerate(columns):
        if at not in named and any(column):
            _check_index(
                file, at, list(zip(lines, column, strict=True)), at < min(named, default=0)
            )
    cells_by_name = {header.names[at]: columns[at] for at in named}
    return Columns(file, "a table", cells_by_name, lines, is_table=True)


def _check_index(file: File, at: int, cells: list[tuple[int, str]], leads: bool) -> None:
    """pandas and R number the rows in a first column that has no name."""
    if not leads or not all(word(cell).isdigit() for _, cell in cells):
        line, cell = min(cells, key=lambda found: (not found[1], leads and found[1].isdigit()))
        raise file.error(line, f"{cell!r} is in column {at + 1}, which has no name.")
    if len({cell for _, cell in cells}) == len(cells):
        file.warn(f"column {at + 1} numbers the rows, and is left out.")
    else:
        file.warn(f"column {at + 1} has no name, and is left out. To use it, give it a name.")
