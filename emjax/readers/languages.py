"""Reads a language from any tool. The format is found from the content."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emjax.errors import Error
from emjax.readers import binary, cells, doubts, egg, json_text, lines, table
from emjax.readers.cells import Unreadable, Words
from emjax.readers.columns import MESSAGE_NAMES, Columns, key, listed, message_keys
from emjax.readers.description import describe
from emjax.readers.file import File
from emjax.readers.meanings import Meanings, TakeAs, read_meanings
from emjax.readers.messages import read_messages
from emjax.readers.reading import Reading
from emjax.readers.roles import read_frequencies

_MOST_GROUPS = 10_000
_RECORD = re.compile(r"""\[?\{(\S|\s*["']|$)""")


class Corpus(NamedTuple):
    """The rows of a file, as they were understood.

    Attributes:
        columns: the file's cells.
        groups: for each language in it, the values of --group_by, and its rows.
        frequencies: [rows], if --frequency names a column.
        description: says what was read, in a few lines.
    """

    columns: Columns
    meanings: Meanings | None
    messages: list[Words]
    groups: list[tuple[dict[str, str], np.ndarray]]
    frequencies: np.ndarray | None
    description: str


def read_language(
    path: str | Path, reading: Reading, eos: str = "", take_as: TakeAs = "either"
) -> Corpus:
    """Reads the file.

    Args:
        eos: a symbol that ends a message, and is dropped with whatever follows it.
        take_as: what the values of a meaning are wanted as.
    """
    columns = _columns(File(path, reading.encoding), reading)
    columns.message = _message(columns, reading)
    group_by, frequency = (
        columns.chosen(x, getattr(reading, x)) for x in ("group_by", "frequency")
    )
    messages = read_messages(columns, columns.message, reading.symbols)
    if eos := cells.word(eos):
        if not any(eos in message for message in messages):
            columns.file.warn(f"--eos={eos} is in no message.")
        messages = [m[: m.index(eos)] if eos in m else m for m in messages]
    meanings = read_meanings(columns, reading, [*columns.message, *group_by, *frequency], take_as)
    doubts.of_messages(columns, messages, reading.symbols, eos)
    doubts.of_parts(columns, group_by)
    if meanings and not reading.meaning:
        ignored = columns.chosen("ignore", reading.ignore)
        doubts.of_left_out(columns, [*meanings.columns, *group_by, *ignored])
    description = describe(
        columns, meanings, messages[0], {"group by": group_by, "frequency": frequency}
    )
    groups = _groups(columns, group_by)
    if len(frequency) > 1:
        raise Error(f"--frequency takes one column, not {listed(frequency)}.")
    frequencies = read_frequencies(columns, frequency[0], "frequency") if frequency else None
    return Corpus(columns, meanings, messages, groups, frequencies, description)


def _columns(file: File, reading: Reading) -> Columns:
    if (columns := binary.read(file, reading.message)) is not None:
        return columns
    failure = None
    if json_text.may_be(file):
        try:
            return json_text.read(file, reading.message)
        except json_text.NotJSON as error:  # A log or a title may start with a brace.
            failure = error
    if header := table.numbered_header(file):
        columns = table.read(file, header)
        columns.message = [] if reading.message else columns.rest(reading)
        return columns
    if not reading.message[:1].isdigit():
        if (header := table.header_with(file, message_keys(reading.message)[:1])) and sum(
            map(bool, header.names)
        ) > 1:
            return _table(file, header)
        if (columns := egg.read(file)) is not None:
            return columns
        if header := table.header_with(file, message_keys(reading.message)):
            return _table(file, header)
    start = [content for _, content in itertools.islice(file.filled(), 20)]
    if any(_RECORD.match(content) for content in start):
        line = failure.line if failure else next(file.filled())[0]
        cause = f" ({failure.cause})" if failure else ""
        raise file.error(line, f"this is not one JSON object{cause}.")
    return lines.read(file, reading)


def _table(file: File, header: table.Header) -> Columns:
    columns = table.read(file, header)
    if list(map(key, columns.cells)) == egg.HEADER:
        columns.format, columns.meaning = "EGG's external game", list(columns.cells)[:1]
    return columns


def _message(columns: Columns, reading: Reading) -> list[str]:
    usual = next(filter(None, map(columns.named, MESSAGE_NAMES)), [])
    if not (names := columns.chosen("message", reading.message) or list(columns.message) or usual):
        raise Error(
            f"{columns.file.path} has no 'message', only {listed(columns.cells, 40)}. Name its "
            "column with --message."
        )
    return names


def _groups(columns: Columns, names: list[str]) -> list[tuple[dict[str, str], np.ndarray]]:
    if not names:
        return [({}, np.arange(len(columns)))]

    def label(cell: object) -> str:
        if cells.is_missing(value := cells.parse(cell)):
            raise Unreadable("a column of --group_by has no value.")
        return " ".join(map(cells.word, map(str, cells.leaves(value))))

    rows: dict[Words, list[int]] = {}
    labels = zip(*(columns.each(label, columns.cells[name]) for name in names), strict=True)
    for row, values in enumerate(labels):
        rows.setdefault(values, []).append(row)
    if len(rows) > _MOST_GROUPS:
        raise Error(f"--group_by gives {len(rows):,} languages, and the most is {_MOST_GROUPS:,}.")
    return [(dict(zip(names, values, strict=True)), np.array(own)) for values, own in rows.items()]
