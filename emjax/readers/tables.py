"""The one way from a user's file to named columns. The format is found from the content."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from emjax.readers import (
    binary,
    delimited,
    egg,
    headers,
    json_text,
    layout,
    lines,
    unnamed,
    workbooks,
)
from emjax.readers.columns import Columns, key, message_keys
from emjax.readers.reading import TableReading
from emjax.support.errors import Error
from emjax.support.user_file import File

_RECORD = re.compile(r"""\[?\{(\S|\s*["']|$)""")


def read(
    file: File, reading: TableReading, message: str | None = None, names: Iterable[str] = ()
) -> Columns:
    """The columns of a file.

    Args:
        message: for a language, the text of --message, and for any other use None.
        names: more comma lists of names by which its header may be known.
    """
    columns = _read(file, reading, message, names)
    if file.guess:
        columns.notes.append(f"encoding: {file.guess}, by a guess. --encoding names another")
    return columns


def _read(file: File, reading: TableReading, message: str | None, names: Iterable[str]) -> Columns:
    given = (
        x for names in (reading.meaning, reading.ignore, *names) for x in (names, *names.split(","))
    )
    wanted = {*map(key, given), *(() if message is None else message_keys(message))}
    wanted = {name for name in wanted if name.strip(", 0123456789")}
    if (columns := binary.read(file, message, wanted)) is not None:
        return columns
    if not any(file.filled()):
        raise Error(f"{file.path} is empty.")
    failure = None
    if json_text.may_be(file):
        try:
            return json_text.read(file, message)
        except json_text.NotJSON as error:  # A log or a title may start with a brace.
            failure = error
    file.lines = delimited.with_doubled_quotes(file.lines)
    is_numbered = bool(message and message[0].isdigit())
    if (heading := layout.named(file, wanted)) is None or heading.width == 1:
        if not is_numbered and (columns := egg.read(file)) is not None:
            return columns
        _refuse_records(file, failure)
        egg.refuse_rounds(file)
    found = heading or layout.unnamed(file, reading.header, is_numbered, message == "")
    if found is None:
        columns = lines.read(file)
    else:
        found = headers.settled(file, found, reading, has_messages=message is not None)
        columns = delimited.read(file, found, may_be_ragged=message is not None)
    columns.unusable = workbooks.uncomputed(file, columns)
    if list(map(key, columns.cells)) == egg.HEADER:
        columns.format, columns.meaning = "EGG's external game", list(columns.cells)[:1]
    return columns


def _refuse_records(file: File, failure: json_text.NotJSON | None) -> None:
    """Broken JSON would pass for a table."""
    start = list(itertools.islice(file.filled(), 20))
    if any(_RECORD.match(content) for _, content in start[-2:]) or (
        failure and start[0][1] in "[{"
    ):
        cause = f" ({failure.cause})" if failure else ""
        raise file.error(failure.line if failure else start[0][0], f"this is not JSON{cause}.")


def in_memory(source: str, given: Any) -> Columns:
    """Columns by name, such as a DataFrame, or else an array or a list with a row each."""
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        cells = {str(name): as_column(source, given[name]) for name in given}
        if len(set(map(len, cells.values()))) > 1:
            raise Error(f"The columns of {source} differ in length.")
        return Columns(source, "columns", cells)
    return unnamed.read(source, "an array", as_column(source, given), None, message=None)


def as_column(source: str, values: Any) -> Any:
    """A list, or an array of numbers."""
    if getattr(values, "ndim", 0) and (array := np.asarray(values)).dtype.kind in "biuf":
        return array
    rows = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(rows, list | tuple | range):
        raise Error(f"{source} must be a list or an array with a row for each, or named columns.")
    return [x.tolist() if hasattr(x, "tolist") else x for x in rows]
