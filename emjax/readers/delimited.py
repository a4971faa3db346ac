"""A table in text, which pandas splits into its cells."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from emjax.readers.cells import NUMBER, PRINTED, word
from emjax.readers.columns import Columns, key, listed
from emjax.readers.layout import Layout
from emjax.readers.sample import COMMENT, Row, is_rule
from emjax.support.user_file import File, check_size

_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?")
_QUOTED = re.compile(r'"[^"]*"')
_WELL_QUOTED = re.compile(r'(?:[^"]|(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|]))*+')


def with_doubled_quotes(lines: list[str]) -> list[str]:
    """R's write.table has a backslash before a quote within a cell, where CSV has a second quote.

    A cell of a CSV file may end in a backslash, so this is only for lines that are no CSV.
    """
    marked = [line for line in lines if '\\"' in line]
    doubled = {line: line.replace('\\"', '""') for line in marked}
    is_csv, is_rs = (all(map(_WELL_QUOTED.fullmatch, x)) for x in (marked, doubled.values()))
    return [doubled.get(line, line) for line in lines] if is_rs and not is_csv else lines


def read(file: File, layout: Layout, may_be_ragged: bool = False) -> Columns:
    """A table's columns. With `may_be_ragged` and no header, short rows are filled with blanks."""
    header, rows = layout.header, list(_checked(file, layout, may_be_ragged))
    if not rows:
        raise file.error(layout.start - 1, "there are no rows below this header.")
    columns = list(itertools.zip_longest(*(row.cells for row in rows), fillvalue=""))
    given = itertools.chain(header.cells if header else (), itertools.repeat(""))
    named = [
        (at, name, x)
        for at, (name, x) in enumerate(zip(given, columns, strict=False), 1)
        if name or any(x)
    ]
    uses = collections.Counter(key(name) for _, name, _ in named)
    cells, index = dict[str, Sequence[str]](), list[str]()
    for at, name, column in named:
        is_first = len(index) == len(cells)
        if header and _INDEX.fullmatch(name) and is_first and _is_index(column):
            index.append(name := f"(index {at})" if index else "(index)")
        elif name and uses[key(name)] > 1:
            name = f"{name}#{at}"
        cells[name or str(at)] = column

    top = header.line if header else layout.start
    titles = [
        f"{n} ({text[:20]!r})"
        for n, text in itertools.takewhile(lambda x: x[0] < top, file.filled())
    ]
    return Columns(
        file.path,
        "a table" if header else "a table with no header",
        cells,
        [row.line for row in rows],
        aside=index,
        separator=layout.separator,
        has_names=header is not None,
        notes=[f"lines above the table: {listed(titles, 4)}"] if titles else [],
    )


def _is_index(column: Sequence[str]) -> bool:
    """pandas and R number or name the rows, in a first column that has no name of its own."""
    return len(set(column)) == len(column) or all(word(cell).isdigit() for cell in column)


def _checked(file: File, layout: Layout, may_be_ragged: bool) -> Iterator[Row]:
    """The rows, without comments and the header of any second file that was joined on."""
    separator, header = layout.separator, layout.header
    names = header.cells if header else []
    least = max((at for at, name in enumerate(names, 1) if name), default=layout.width)
    for line, cells in _rows(file, layout):
        text = file.lines[line - 1].lstrip(" ")
        if cells == names and len(names) > 1:
            continue
        if "---" in text and is_rule(cells):
            continue
        # Among word vectors, # is one of the words.
        is_vector = len(cells) == least > 2 and all(map(NUMBER.fullmatch, cells[1:]))
        if COMMENT.match(text) and separator and not is_vector:
            if separator == " " or len(cells) < least:
                continue
            raise file.error(line, "this may be a comment. Delete it, or quote its first cell.")
        is_ragged = len(cells) < least or any(cells[layout.width :])
        if is_ragged and (header or not may_be_ragged):
            others = f"the header in line {header.line} has" if header else "most rows have"
            quotes = f" A cell with {separator!r} in it needs quotes." if cells[least:] else ""
            raise file.error(line, f"there are {len(cells)} cells, and {others} {least}.{quotes}")
        yield Row(line, cells)


def _rows(file: File, layout: Layout) -> Iterator[Row]:
    """The rows that are not blank, each with the cells that it really has."""
    import pandas

    lines, separator = file.lines[layout.start - 1 :], layout.separator or "\x1f"
    quoting: int = csv.QUOTE_MINIMAL
    if separator == " ":  # In word vectors, a quote is one of the words.
        lines = [" ".join(line.split()) for line in lines]
        quoting = csv.QUOTE_NONE if any(x.count('"') % 2 for x in lines) else quoting
    # A row may have several lines, whose quotes this does not pair up.
    counts = (_QUOTED.sub("", line).count(separator) for line in lines)
    width = max(layout.width, 1 + max(counts, default=0))
    check_size(file.path, len(lines) * width)
    try:
        frame = pandas.read_csv(
            io.StringIO("\n".join([*lines, ""])),
            sep=separator,
            names=range(width),
            dtype=object,
            quoting=quoting,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pandas.errors.ParserError as error:
        at = next((n for n, x in enumerate(lines) if x.count('"') % 2), 0)
        raise file.error(layout.start + at, "a quote is not closed.") from error
    line = layout.start
    for row in np.asarray(frame).tolist():
        whole = "".join(row)
        height = 1 + whole.count("\n")
        if height > 1 and any(_runs_on(cell, separator) for cell in row):
            raise file.error(line, "a quote is not closed, so a cell runs into the next rows.")
        if whole.strip():
            # pandas fills a short row with blanks, which would pass for an empty message.
            own = lines[line - layout.start : line - layout.start + height]
            count = 1 + sum(x.count(separator) for x in own) - whole.count(separator)
            yield Row(line, [cell.strip() for cell in row[:count]])
        line += height


def _runs_on(cell: str, separator: str) -> bool:
    """NumPy and PyTorch wrap a long array, so such a cell may have several lines."""
    return "\n" in cell and separator in cell and not PRINTED.fullmatch(cell.strip())
