"""JSON and JSON Lines, with the line of each row."""

import json
import re
from typing import Any

from emjax.readers import documents
from emjax.readers.columns import Columns
from emjax.support.user_file import File

_NEXT = re.compile(r"[^\s,]")
_NEXT_RECORD = re.compile(r"[^\s,\[\]]")
_ARRAY_OF_RECORDS = re.compile(r"\s*\[\s*\{")


class NotJSON(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//"))


def may_be(file: File) -> bool:
    return next((x for _, x in file.filled() if not _is_comment(x)), "").startswith(("{", "["))


def read(file: File, message: str | None) -> Columns:
    """Raises `NotJSON` if the text does not parse. `message` is as for `documents.read`."""
    content = "\n".join("" if _is_comment(line) else line for line in file.lines)
    is_array = bool(_ARRAY_OF_RECORDS.match(content))
    lines, values = _values(content, _NEXT_RECORD if is_array else _NEXT)
    if is_array or len(values) > 1:
        is_a_line_each = len(set(lines)) == len(lines)
        format = "JSON" if is_array else "JSON Lines"
        return documents.read(file.path, format, values, lines if is_a_line_each else None, message)
    (value,) = values
    is_one_row = isinstance(value, list) and all(isinstance(x, int | float) for x in value)
    return documents.read(file.path, "JSON", values if is_one_row else value, None, message)


def _values(content: str, start: re.Pattern[str]) -> tuple[list[int], list[Any]]:
    """Each JSON value with its line. They may be indented, and have commas between them."""
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, 0
    lines, values = [], []
    while found := start.search(content, end):
        line, counted = line + content.count("\n", counted, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(content, found.start())
        except (ValueError, RecursionError) as error:
            # In a line that was cut short, the parser stops only at the next one.
            is_indented = content[counted : content.find("\n", counted)].strip() in ("{", "[")
            at = getattr(error, "lineno", line) if is_indented else line
            raise NotJSON(at, getattr(error, "msg", "it is nested too deeply")) from error
        lines.append(line)
        values.append(value)
    return lines, values
