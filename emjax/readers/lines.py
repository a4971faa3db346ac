"""Text with a row in each line and no table's header: bare messages, and NumPy's `savetxt`."""

import re

from emjax.readers import cells, egg, table, unnamed
from emjax.readers.columns import MESSAGE_NAMES, Columns, key, listed
from emjax.readers.file import File
from emjax.readers.reading import Reading

Line = tuple[int, str]

_NUMBERS = re.compile(r"[-+.\d][-+.\de\s,;|]*")
_SEPARATOR = re.compile(f"[{table.SEPARATORS}]")
_PRINTED = re.compile(r"[\w.]*\(?[\[(]")


def are_numbers(content: str) -> bool:
    return bool(_NUMBERS.fullmatch(content))


def read(file: File, reading: Reading) -> Columns:
    egg.refuse_rounds(file)
    header, rows = without_header(file)
    lines, contents = [line for line, _ in rows], [content for _, content in rows]
    if (
        _PRINTED.match(contents[0])
        and contents[0].count("[") > contents[0].count("]")
        and (array := _whole_array(file, rows))
    ):
        return unnamed.read(file, "a printed array", array, None, reading.message)

    separated = (row for row in rows if _SEPARATOR.search(row[1]) and not _PRINTED.match(row[1]))
    if first := next(separated, None):
        separator = _SEPARATOR.findall(first[1])[0]
        is_settled = reading.message[:1].isdigit() or (reading.symbols and not reading.message)
        if not is_settled and not (header and header[1][0] == "#" and are_numbers(first[1])):
            raise _no_header(file, first[0], separator, reading.message)
        parsed = dict(table.rows_of(file, separator))
        values: list = [parsed.get(line, []) for line in lines]
        if not header:
            _doubt_first_row(file, lines[0], values, bool(reading.message))
        if not reading.message and any(len(cell.split()) > 1 for row in values for cell in row):
            raise _no_header(file, first[0], separator, "")
    else:
        values = contents
        wanted = {key(name) for name in reading.message.split(",") if name and not name.isdigit()}
        for line, content in rows[:20]:
            if {MESSAGE_NAMES[0], *wanted} & set(content.casefold().split()):
                raise file.error(
                    line, "a table's columns need commas, semicolons or tabs between them."
                )
    if header and (columns := named(file, header, values, lines)):
        return _with_message(columns, reading)
    if header and "message" in header[1].casefold().split()[1:]:
        raise file.error(header[0], "this header does not have one name for each value in a row.")
    return unnamed.read(file, "bare messages", values, lines, reading.message)


def without_header(file: File) -> tuple[Line | None, list[Line]]:
    """The last comment above the rows, and the rows. In some languages # is a symbol."""
    filled = list(file.filled())
    rows = [row for row in filled if row[1][0] != "#"]
    if rows and len(rows) < len(filled):
        within = any(content[0] == "#" and rows[0][0] < n < rows[-1][0] for n, content in filled)
        numeric = all(are_numbers(content) for _, content in rows)
        if numeric or not (within or any("#" in content for _, content in rows)):
            above = [row for row in filled if row[0] < rows[0][0]]
            if not numeric:
                file.warn("lines that start with # are taken as comments.")
            return (above[-1] if above else None), rows
    first, *rest = filled
    is_heading = re.match(r"[^\W\d]\s*[^\W\d]|[^\W\d]\d", first[1]) and not _PRINTED.match(first[1])
    if is_heading and len(rest) > 1 and all(are_numbers(content) for _, content in rest):
        file.warn(f"line {first[0]} is taken as a heading, since the others have only numbers.")
        return first, rest
    return None, filled


def named(file: File, header: Line, values: list, lines: list[int]) -> Columns | None:
    """Columns under the header's words, or None if it is only a title."""
    names = re.split(rf"[\s{table.SEPARATORS}]+", header[1].lstrip("# "))
    rows = [row.split() if isinstance(row, str) else row for row in values]
    if any(len(row) != len(names) for row in rows) or len(set(names)) < len(names):
        return None
    found = dict(zip(names, zip(*rows, strict=True), strict=True))
    return Columns(file, "values under a heading", found, lines, is_table=True)


def _with_message(columns: Columns, reading: Reading) -> Columns:
    if not reading.message and not any(map(columns.named, MESSAGE_NAMES)):
        columns.message = columns.rest(reading)
        if len({name.rstrip("0123456789") for name in columns.message}) > 1:
            columns.file.warn(
                f"{listed(columns.message)} are each taken as a symbol. If some are the meaning, "
                "name the others with --message."
            )
    return columns


def _whole_array(file: File, rows: list[Line]) -> list | None:
    """`print` gives a matrix a line for each row, and wraps the long ones."""
    try:
        found = cells.parse(" ".join(content for _, content in rows))
    except cells.Unreadable as error:
        raise file.error(rows[0][0], str(error)) from None
    return found if isinstance(found, list) else None


def _no_header(file: File, line: int, separator: str, message: str) -> Exception:
    wanted = message.split(",")[0] or "message"
    names = filter(None, table.any_header(file).names)
    return file.error(
        line,
        f"{separator!r} makes this a table, but no header has a column named {wanted!r}. It starts "
        f"with {listed(names)}. Name the message's columns with --message, or with no header "
        "number them from 1. If each line is one message, give --symbols=words.",
    )


def _doubt_first_row(file: File, line: int, rows: list[list[str]], is_table: bool) -> None:
    first, later = rows[0], {cell for row in rows[1:] for cell in row}
    if len(rows) > 2 and len(first) > 1 and later.isdisjoint(first):
        if not is_table and not any(map(are_numbers, first)):
            raise file.error(
                line, "this looks like a header. Name the message's columns with --message."
            )
        file.warn(f"line {line} is taken as a row. If it is a header, use its names in --message.")
    elif first == list(map(str, range(len(first)))):
        file.warn(
            f"line {line} is taken as a row. If it is the header that pandas adds, delete it."
        )
