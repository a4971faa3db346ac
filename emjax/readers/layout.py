"""Finds where a table starts in its text, and whether it has a header."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from emjax.readers.cells import NO_VALUES
from emjax.readers.columns import as_advice, key
from emjax.readers.sample import SEPARATORS, Row, Sample, is_number, separator_of
from emjax.support.user_file import File

_MOST_WIDE_TITLES = 2  # Below more rows that are as wide as itself, a name is only a value.


class Layout(NamedTuple):
    """How a table stands in its file.

    Attributes:
        start: the line of the first row, or the first line after the header.
        width: the cells of a row.
        header: its names, in which an index has a blank, or None.
    """

    separator: str
    start: int
    width: int
    header: Row | None = None

    @classmethod
    def under(cls, header: Row, sample: Sample) -> "Layout":
        if sample.separator and sample.is_short_header(header):
            header = Row(header.line, ["", *header.cells])
        return cls(sample.separator, header.line + 1, len(header.cells), header)


def named(file: File, wanted: Collection[str]) -> Layout | None:
    """The layout under which some row has one of the `wanted` names, as keys."""
    samples = (Sample(file, separator) for separator in ("", *SEPARATORS))
    found = [Layout.under(row, x) for x in samples if (row := _row_with(x, wanted))]
    # A space may be within a name, so it separates them only if nothing else does.
    return max(found, key=lambda x: (x.width > 1, x.separator != " ", x.width), default=None)


def _row_with(sample: Sample, wanted: Collection[str]) -> Row | None:
    """The widest row that could be a header with one of these names."""

    def could_be_header(row: Row) -> bool:
        if row.cells[0].startswith(('{"', "[{")) or not any(key(x) in wanted for x in row.cells):
            return False
        if sample.separator == " " and sample.width - len(row.cells) not in (0, 1):
            return False
        above = (x for x in sample.body if x.line < row.line)
        return sum(x.filled == row.filled for x in above) <= _MOST_WIDE_TITLES

    rows = filter(could_be_header, (row.uncommented() for row in sample.rows))
    return max(rows, key=lambda row: (row.filled, -row.line), default=None)


def unnamed(file: File, flag: str, numbered: bool, may_be_bare: bool) -> Layout | None:
    """The layout of a table whose names are not known, if it has any.

    Args:
        flag: the value of --header.
        numbered: whether the user calls its columns by their numbers.
        may_be_bare: whether lines with only spaces in them may be messages. They then give None.
    """
    sample = Sample(file, separator_of(file) or (" " if numbered else ""))
    numeric, width = sample.numeric_columns(), sample.width
    first, *rest = _below_titles(sample, numeric, numbered)
    names_an_index = not first.cells[0] and first.filled + 1 == _used_columns(sample)
    is_header = _is_names(first, numeric) or (names_an_index and any(x.cells[0] for x in rest))
    if not is_header and (above := [row for row in sample.rows if row.line < first.line]):
        header = above[-1].uncommented()
        is_numpys = (
            above[-1].is_comment and len(set(header.cells)) == len(header.cells) == width > 1
        )
        if is_numpys or sample.is_short_header(header):
            return Layout.under(header, sample)
    if may_be_bare and sample.separator in ("", " "):
        has_columns = is_header and all(len(row.cells) == width for row in rest)
        if width == 1 or not (has_columns or file.lines[first.line - 1].count('"') > 2):
            return None
    if is_header or _is_header(file, [first, *rest], flag, sample.separator, numbered):
        return Layout(sample.separator, first.line + 1, len(first.cells), first)
    return Layout(sample.separator, first.line, width)


def _used_columns(sample: Sample) -> int:
    rows = (row.cells for row in sample.body if len(row.cells) == sample.width)
    return sum(map(any, zip(*rows, strict=True)))


def _is_names(row: Row, numeric: Sequence[bool]) -> bool:
    """Whether it has words above columns of numbers, and no number that could not be a name."""
    above = (cell for cell, is_numeric in zip(row.cells, numeric, strict=False) if is_numeric)
    has_words = any(not is_number(cell) and cell.casefold() not in NO_VALUES for cell in above)
    return has_words and all(map(str.isdigit, row.numbers))


def _below_titles(sample: Sample, numeric: Sequence[bool], numbered: bool) -> list[Row]:
    used = _used_columns(sample)

    def is_title(row: Row) -> bool:
        if len(row.cells) == sample.width and (2 * row.filled > used or not row.cells[0]):
            return False
        # word2vec starts with the number of its words, and the length of their vectors.
        is_count = row.line == 1 and row.cells[1:] == [str(sample.width - 1)] and not numeric[0]
        is_text = not numbered and 2 * len(row.numbers) < row.filled
        return is_count or is_text or _is_names(row, numeric)

    rows = list(itertools.dropwhile(is_title, sample.body)) or sample.body
    # A title such as "May 1, 2026" may be as wide as the table. A row that could be the header is
    # never taken for one, since the next might then be an object with a mistake in it.
    has_names_below = len(rows) > 3 and _is_names(rows[1], numeric) and not rows[1].numbers
    is_mixed = 0 < len(rows[0].numbers) < len(rows[0].cells) and " " in rows[0].cells[0]
    return rows[1:] if has_names_below and is_mixed else rows


def _is_header(file: File, rows: list[Row], flag: str, separator: str, numbered: bool) -> bool:
    """Whether a first row that is like the others in kind is a header. A doubt is refused."""
    first, *rest = rows
    if not all(map(str.isdigit, first.numbers)):
        return False
    if flag != "auto":
        return flag != "no"
    below = [row.cells for row in rest if row.cells != first.cells or len(first.cells) == 1]
    columns = list(itertools.zip_longest(*below, fillvalue=""))
    if len(first.numbers) == first.filled:
        verdict = False if separator == " " else _is_header_of_numbers(first.numbers, below)
    elif any(cell and cell in column for cell, column in zip(first.cells, columns, strict=False)):
        verdict = False
    else:
        verdict = None if first.numbers or numbered else True
    if verdict is None:
        raise file.error(
            first.line,
            "this may be the header or the first row. Give --header=yes if it names the columns, "
            "or --header=no if it is a row.",
        )
    if verdict and below and not first.numbers:
        _check_header_of_words(file, first, rest[0], columns)
    return verdict


def _is_header_of_numbers(first: list[str], below: list[list[str]]) -> bool | None:
    """pandas counts an array's columns from 0. Rising numbers may be years or wavelengths."""
    whole = [all(cell.lstrip("-").isdigit() for cell in row if cell) for row in below]
    if len(first) > 1 and first == list(map(str, range(len(first)))):
        return None if all(whole) else True
    is_rising = len(first) > 1 and all(int(a) < int(b) for a, b in itertools.pairwise(first))
    return None if is_rising and whole and not any(whole) else False


def _check_header_of_words(
    file: File, header: Row, second: Row, columns: list[tuple[str, ...]]
) -> None:
    words = header.cells[0].split()
    if len(columns) == 1 < len(words) and all(len(x.split()) == len(words) for x in columns[0]):
        raise file.error(
            header.line,
            f"this may name one column or {len(words)}. Give {as_advice('meaning', header.cells)} "
            f"for one, or {as_advice('meaning', words)} if spaces separate them.",
        )
    once = [[cell for cell in column if column.count(cell) == 1] for column in columns]
    if len(columns) > 1 and once == [[column[0]] for column in columns]:
        raise file.error(
            second.line,
            "this may be the header, below a title, or an object. Give "
            f"{as_advice('meaning', second.cells)} for the first, or --header=yes for the second.",
        )
