"""Finds, from its first lines, how a table in text is laid out: its separator and its header."""

import collections
import csv
import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from emjax.readers.cells import NO_VALUES, NUMBER, PRINTED, counts_rows
from emjax.readers.columns import as_advice, key
from emjax.user_file import File

SEPARATORS = "\t;|, "
"""If several fit equally well, the first is taken. With none, a table has one column."""

COMMENT = re.compile(r"#+(\s|$)")
_SAMPLE = 200
_NUMERIC = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_AS_R_WRITES = re.compile(rf'(("[^"]*"|{_NUMERIC.pattern}|NA|TRUE|FALSE)( +|$)){{2,}}')


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    """How a table stands in its file.

    Attributes:
        start: the line of the first row, or the first line after the header.
        width: the cells of a row.
        header: its names, in which an index has a blank, or None.
        is_sure: whether the text is surely a table, and not just some lines.
    """

    separator: str
    start: int
    width: int
    header: Row | None = None
    is_sure: bool = False


def _sample(file: File, separator: str) -> list[Row]:
    """Each line is taken alone, so that a title's stray quote does no harm."""
    rows = []
    for line, stripped in itertools.islice(file.filled(), _SAMPLE):
        text = stripped if separator == " " else file.lines[line - 1]
        if '"' in text:
            reader = csv.reader([text[: 2**17]], delimiter=separator or "\0", skipinitialspace=True)
            cells = next(reader)
        else:
            cells = text.split(separator.strip(" ") or None) if separator else [text]
        if any(cells := [cell.strip() for cell in cells]) and not is_rule(cells):
            rows.append(Row(line, cells))
    return rows


def is_rule(cells: Sequence[str]) -> bool:
    """Markdown has such a row below the header."""
    return len(cells) > 1 and all(re.fullmatch(":?-{3,}:?|", cell) for cell in cells)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _without_comments(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not COMMENT.match(row.cells[0])] or rows


def _width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the later rows."""
    widths = collections.Counter(len(row.cells) for row in reversed(_without_comments(rows)))
    return widths.most_common(1)[0] if widths else (1, 0)


def _uncommented(row: Row) -> Row:
    """NumPy starts a header with #."""
    first, *others = row.cells
    first = COMMENT.sub("", first, 1).strip() if COMMENT.match(first) else first
    return Row(row.line, [first, *others] if first or not row.cells[0] else others)


def _row_with(rows: list[Row], separator: str, wanted: Collection[str]) -> Row | None:
    """The widest row that has one of the `wanted` names."""
    width, _ = _width(rows)
    found = [
        row
        for row in map(_uncommented, rows)
        if any(key(cell) in wanted for cell in row.cells)
        if not row.cells[0].startswith(('{"', "[{"))
        if separator != " " or width - len(row.cells) in (0, 1)
    ]
    return max(found, key=lambda row: (_filled(row), -row.line), default=None)


def named(file: File, wanted: Collection[str]) -> Layout | None:
    """The layout under which some row has one of the `wanted` names, as keys."""
    found = []
    for separator in ("", *SEPARATORS):
        rows = _sample(file, separator)
        if header := _row_with(rows, separator, wanted):
            below = [row for row in rows if row.line > header.line]
            if separator and _is_short(file, header, below):
                header = Row(header.line, ["", *header.cells])
            found.append(Layout(separator, header.line + 1, len(header.cells), header, True))
    # A space may be within a name, so it separates them only if nothing else does.
    return max(found, key=lambda x: (x.width > 1, x.separator != " ", x.width), default=None)


def _separator(file: File) -> str:
    texts = [text for _, text in itertools.islice(file.filled(), _SAMPLE) if text[0] != "#"]
    if not texts or all(map(PRINTED.fullmatch, (texts[0], texts[-1]))) or texts[0].startswith("[["):
        return ""
    if all(map(_AS_R_WRITES.fullmatch, texts[-3:])) and re.search(r'"|,.* .*,', texts[-1]):
        return " "
    counts = {}
    for separator in SEPARATORS.strip(" "):
        rows = _sample(file, separator)
        if 2 * sum(len(row.cells) > 1 for row in rows[-20:]) > len(rows[-20:]):
            counts[separator] = _width(rows)[1]
    if counts:
        return max(counts, key=counts.__getitem__)
    # Spaces may be within the values of one column, as under a header of one word.
    first, *rest = rows = _without_comments(_sample(file, " "))
    is_one_name = len(first.cells) == 1 and rest and rest[0].line == first.line + 1
    has_numbers = any(_numeric_columns(rest or rows, _width(rows)[0]))
    return " " if has_numbers and (not is_one_name or _is_short(file, first, rest)) else ""


def _numeric_columns(rows: Sequence[Row], width: int) -> list[bool]:
    """For each column, whether nearly all its cells are numbers."""
    full = [row.cells for row in rows if len(row.cells) >= width] or [[""] * width]
    return [
        sum(bool(_NUMERIC.fullmatch(cells[at])) for cells in full) > 0.7 * len(full)
        for at in range(width)
    ]


def _has_names_over_numbers(row: Row, numeric: Sequence[bool]) -> bool:
    has_fraction = any(NUMBER.fullmatch(x.replace(",", ".")) and not x.isdigit() for x in row.cells)
    names = (x for x, is_numeric in zip(row.cells, numeric, strict=False) if is_numeric and x)
    return not has_fraction and any(
        not _NUMERIC.fullmatch(x) and x.casefold() not in NO_VALUES for x in names
    )


def unnamed(file: File, flag: str, numbered: bool, may_be_bare: bool) -> Layout:
    """The layout of a table whose names are not known, if it has any.

    Args:
        flag: the value of --header.
        numbered: whether the user calls its columns by their numbers.
        may_be_bare: whether lines with only spaces in them may be messages.
    """
    separator = _separator(file)
    separator = separator or " " * numbered
    rows = _sample(file, separator) or [Row(1, [""])]
    width, _ = _width(rows)
    body = _without_comments(rows)
    numeric = _numeric_columns(body[1:], width)
    used = sum(map(any, zip(*(x.cells for x in body if len(x.cells) == width), strict=True)))

    def is_title(row: Row) -> bool:
        if len(row.cells) == width and (2 * _filled(row) > used or not row.cells[0]):
            return False
        is_word2vec = row.line == 1 and row.cells[1:] == [str(width - 1)] and not numeric[0]
        is_text = not numbered and 2 * sum(map(bool, map(_NUMERIC.fullmatch, row.cells))) < _filled(
            row
        )
        return is_word2vec or is_text or _has_names_over_numbers(row, numeric)

    first, *rest = list(itertools.dropwhile(is_title, body)) or body
    # Above a row of names, words are a title that happens to be as wide as the table.
    if len(rest) > 2 and _has_names_over_numbers(rest[0], numeric):
        has_numbers = any(map(_NUMERIC.fullmatch, rest[0].cells))
        if not has_numbers and not all(map(_NUMERIC.fullmatch, first.cells)):
            first, *rest = rest
    is_sure = _has_names_over_numbers(first, numeric) or (
        not first.cells[0] and all(first.cells[1:used]) and any(row.cells[0] for row in rest)
    )
    if not is_sure and (above := [row for row in rows if row.line < first.line]):
        header = _uncommented(above[-1])
        if _is_short(file, header, [first, *rest]):
            return Layout(separator, first.line, width, Row(header.line, ["", *header.cells]), True)
        is_commented = COMMENT.match(above[-1].cells[0]) and width > 1
        if is_commented and len(set(header.cells)) == len(header.cells) == width:
            return Layout(separator, first.line, width, header, True)
    is_even = all(len(row.cells) == width for row in rest)
    if may_be_bare and separator in ("", " ") and not (is_sure and is_even and width > 1):
        is_quoted = file.lines[first.line - 1].count('"') > 2
        return Layout(separator, first.line, width, is_sure=is_quoted and width > 1)
    if is_sure or _is_header(file, first, rest, flag, separator, numbered):
        return Layout(separator, first.line + 1, len(first.cells), first, is_sure or flag == "yes")
    return Layout(separator, first.line, width)


def _is_short(file: File, header: Row, below: list[Row]) -> bool:
    """R's header has no cell for the names of the rows."""
    rows = [row.cells for row in _without_comments(below)]
    if not rows or any(len(cells) != len(header.cells) + 1 for cells in rows):
        return False
    names = [cells[0] for cells in rows]
    is_quoted = file.lines[header.line - 1].lstrip().startswith('"')
    are_words = len(header.cells) > 1 and not any(map(_NUMERIC.fullmatch, names))
    is_comment = file.lines[header.line - 1].startswith("#")
    return (
        len(set(names)) == len(names)
        and not is_comment
        and (is_quoted or are_words or counts_rows(names))
    )


def _is_header(
    file: File, first: Row, rest: list[Row], flag: str, separator: str, numbered: bool
) -> bool:
    """For a first row that is no different in kind from the others."""
    numbers = [cell for cell in first.cells if _NUMERIC.fullmatch(cell)]
    if flag != "auto" or not all(map(str.isdigit, numbers)):
        return flag == "yes" and all(map(str.isdigit, numbers))
    below = [row.cells for row in rest if row.cells != first.cells or len(first.cells) == 1]
    columns = list(itertools.zip_longest(*below, fillvalue=""))
    if len(numbers) == _filled(first):
        are_whole = all(cell.lstrip("-").isdigit() for row in below for cell in row if cell)
        if len(numbers) < 2 or separator == " ":
            return False
        if numbers == list(map(str, range(len(numbers)))):  # as pandas names an array's columns
            return not are_whole or _ask(file, first)
        has_whole = any(all(map(str.isdigit, row)) for row in below)
        is_rising = all(int(a) < int(b) for a, b in itertools.pairwise(numbers))
        return is_rising and not are_whole and not has_whole and _ask(file, first)
    if any(cell and cell in column for cell, column in zip(first.cells, columns, strict=False)):
        return False
    if numbers or numbered:
        return _ask(file, first)
    if (
        separator == ""
        and len(words := first.cells[0].split()) > 1
        and all(len(x[0].split()) == len(words) for x in below)
    ):
        raise file.error(
            first.line,
            f"this may name one column or {len(words)}. Give "
            f"{as_advice('meaning', first.cells)} for one, or "
            f"{as_advice('meaning', words)} if spaces separate them.",
        )
    if len(columns) > 1 and all(
        x.count(x[0]) == 1 == sum(x.count(y) == 1 for y in x) for x in columns
    ):
        raise file.error(
            rest[0].line,
            f"this may be the header, below a title, or an object. Give "
            f"{as_advice('meaning', below[0])} for the first, or --header=yes for the second.",
        )
    return True


def _ask(file: File, row: Row) -> bool:
    raise file.error(
        row.line,
        "this may be the header or the first row. Give --header=yes if it names the columns, or "
        "--header=no if it is a row.",
    )
