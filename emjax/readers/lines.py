"""Text with a message in each line, and no header."""

import itertools
import re

from emjax.readers import cells, unnamed
from emjax.readers.columns import ONLY_IN_PYTHON, Columns
from emjax.support.user_file import File

BARE = "bare messages"

_MOST_COMPARED, _LONGEST_RECORD = 1000, 20  # lines
_RULE = re.compile(r"([-=_*~#+])\1{2,}")
_NUMBERS = re.compile(r"[-+.\d][-+.\de\s,;|]*")
_HEADING = re.compile(r"[^\W\d]\s*[^\W\d]|[^\W\d]\d")


def read(file: File) -> Columns:
    filled = list(file.filled())
    rows = _without_titles(filled)
    lines, contents = [line for line, _ in rows], [content for _, content in rows]
    if contents[0].count("[") > contents[0].count("]"):  # `print` wraps the rows of a matrix.
        try:
            if isinstance(array := cells.parse(" ".join(contents)), list):
                return unnamed.read(file.path, "a printed array", array, None, "")
        except cells.Unreadable as error:
            raise file.error(lines[0], str(error)) from None
    _refuse_records(file, rows)
    columns = unnamed.read(file.path, BARE, contents, lines, "")
    if len(rows) < len(filled):
        columns.notes.append(f"lines left out as titles or comments: {len(filled) - len(rows):,}")
    return columns


def _refuse_records(file: File, rows: list[tuple[int, str]]) -> None:
    """A record of several lines would pass for several messages."""

    def kind(content: str) -> str:
        if _RULE.fullmatch(content):
            return "a rule"
        if cells.PRINTED.fullmatch(content):
            return "a list"
        return "numbers" if _NUMBERS.fullmatch(content) else "words"

    kinds = [kind(content) for _, content in rows[:_MOST_COMPARED]]
    gaps = [b - a > 1 for (a, _), (b, _) in itertools.pairwise(rows[:_MOST_COMPARED])]
    for size in range(2, min(_LONGEST_RECORD, len(kinds) // 3) + 1):
        has_pattern = len(set(kinds)) > 1 and kinds[size:] == kinds[:-size]
        if has_pattern or gaps == [(n + 1) % size == 0 for n in range(len(gaps))]:
            raise file.error(
                rows[0][0], f"this seems to begin records of {size} lines. {ONLY_IN_PYTHON}"
            )
    if "a rule" in kinds:
        line, _ = rows[kinds.index("a rule")]
        raise file.error(line, f"this seems to divide records of several lines. {ONLY_IN_PYTHON}")


def _without_titles(filled: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """The lines that are no titles. A # within a line, or at the start of a row, is a symbol."""
    rows = [row for row in filled if row[1][0] != "#"] or filled
    if not all(_NUMBERS.fullmatch(content) for _, content in rows[1:]):
        within = any(content[0] == "#" and rows[0][0] < n < rows[-1][0] for n, content in filled)
        return filled if within or any("#" in content for _, content in rows) else rows
    is_heading = _HEADING.match(rows[0][1]) and not cells.PRINTED.fullmatch(rows[0][1])
    return rows[1:] if is_heading and len(rows) > 2 else rows
