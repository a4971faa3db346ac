"""The first lines of a table in text, from which its separator is found."""

import collections
import csv
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from emjax.readers.cells import PRINTED, counts_rows
from emjax.support.user_file import File

SEPARATORS = "\t;|, "
"""If several fit equally well, the first is taken. With none, a table has one column."""

COMMENT = re.compile(r"#+(\s|$)")
_LINES = 200
_NUMBER = re.compile(r"[-+]?(\d++[.,]?+\d*+|[.,]\d++)([eE][-+]?\d++)?")
_AS_R_WRITES = re.compile(rf'(("[^"]*"|{_NUMBER.pattern}|NA|TRUE|FALSE)( +|$)){{2,}}')


def is_number(cell: str) -> bool:
    """Whether a cell is a number, which may have a decimal comma."""
    return bool(_NUMBER.fullmatch(cell))


def is_rule(cells: Sequence[str]) -> bool:
    """Markdown has such a row below the header."""
    return len(cells) > 1 and all(re.fullmatch(":?-{3,}:?|", cell) for cell in cells)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numbers(self) -> list[str]:
        return list(filter(is_number, self.cells))

    @property
    def is_comment(self) -> bool:
        return bool(COMMENT.match(self.cells[0]))

    def uncommented(self) -> "Row":
        """NumPy starts a header with #."""
        if not self.is_comment:
            return self
        first = COMMENT.sub("", self.cells[0], 1).strip()
        return Row(self.line, [first, *self.cells[1:]] if first else self.cells[1:] or [""])


class Sample:
    """The first rows under one separator. Each line is split alone, so a stray quote does no harm.

    Attributes:
        body: the `rows` that are no comments.
        width, count: the commonest number of cells among those, and how many have it.
    """

    def __init__(self, file: File, separator: str) -> None:
        self.file, self.separator = file, separator
        rows = (Row(n, self._cells(n)) for n, _ in itertools.islice(file.filled(), _LINES))
        self.rows = [row for row in rows if row.filled and not is_rule(row.cells)] or [Row(1, [""])]
        self.body = [row for row in self.rows if not row.is_comment] or self.rows
        # The last rows come first, so that they win a tie with a title.
        widths = collections.Counter(len(row.cells) for row in reversed(self.body))
        ((self.width, self.count),) = widths.most_common(1)

    def _cells(self, line: int) -> list[str]:
        text, separator = self.file.lines[line - 1], self.separator
        if '"' in text:
            text = (text.strip() if separator == " " else text)[: csv.field_size_limit()]
            cells = next(csv.reader([text], delimiter=separator or "\0", skipinitialspace=True))
        else:
            cells = text.split(None if separator == " " else separator) if separator else [text]
        return [cell.strip() for cell in cells]

    def numeric_columns(self) -> list[bool]:
        """For each column, whether nearly all its cells are numbers, below the first row."""
        rows = [row.cells for row in self.body[1:] or self.body if len(row.cells) >= self.width]
        counts = (sum(is_number(cells[at]) for cells in rows) for at in range(self.width))
        return [count > 0.7 * len(rows) for count in counts]

    def is_short_header(self, header: Row) -> bool:
        """R's header has no cell for the names of the rows."""
        rows = [row.cells for row in self.body if row.line > header.line]
        text, names = self.file.lines[header.line - 1].lstrip(), [cells[0] for cells in rows]
        if {*map(len, rows)} != {len(header.cells) + 1} or len(set(names)) < len(names):
            return False
        are_words = len(header.cells) > 1 and not any(map(is_number, names))
        return text[0] == '"' or (text[0] != "#" and (are_words or counts_rows(names)))


def separator_of(file: File) -> str:
    """The one that fits the first lines best."""
    texts = [text for _, text in itertools.islice(file.filled(), _LINES) if text[0] != "#"] or [
        "[]"
    ]
    if all(map(PRINTED.fullmatch, (texts[0], texts[-1]))) or texts[0].startswith("[["):
        return ""
    # R's spaces stand beside quotes, or between numbers that have decimal commas.
    if all(map(_AS_R_WRITES.fullmatch, texts[-3:])) and re.search(r'"|,\d+ \S+,', texts[-1]):
        return " "
    *others, spaced = (Sample(file, separator) for separator in SEPARATORS)
    splitting = [
        x for x in others if 2 * sum(len(r.cells) > 1 for r in x.rows[-20:]) > len(x.rows[-20:])
    ]
    if splitting:
        return max(splitting, key=lambda sample: sample.count).separator
    # Spaces may be within the values of one column, as they are under a header of one word.
    first, *rest = spaced.body
    is_one_name = len(first.cells) == 1 and rest and rest[0].line == first.line + 1
    is_one_column = is_one_name and not spaced.is_short_header(first)
    return " " if any(spaced.numeric_columns()) and not is_one_column else ""
