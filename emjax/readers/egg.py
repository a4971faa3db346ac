"""The text that EGG's games and callbacks print, alone or within a training log."""

import json
import re
from collections import defaultdict
from typing import Any, NamedTuple

from emjax.readers.columns import PART, Columns, joined
from emjax.support.user_file import File

HEADER = ["input", "message", "output", "gold"]
"""The names that users put above the dump of the external game."""

_EVENTS = ("INPUTS", "LABELS", "MESSAGES", "OUTPUTS")
_ROUND = re.compile(r"(\d+\s+)+(\.\s+(\d+\s+)+)*\.\s+\d+")


class _Dump(NamedTuple):
    game: str
    separator: str
    form: str
    row: re.Pattern[str]


_DUMPS = (
    _Dump(
        "channel game",
        "->",
        "input: N -> message: N,N -> output: N",
        re.compile(
            r"input: (?P<input>[\d,]+) -> message:(?P<message>[\d, ]*)-> output: (?P<output>\S+)"
        ),
    ),
    _Dump(
        "objects game",
        "->",
        "input -> candidates -> message -> output (label=N)",
        re.compile(
            r"(?P<input>[^>]+) -> (?P<candidates>[^>]+) ->(?P<message>[^>]*)-> (?P<output>.+) "
            r"\(label=(?P<label>\d+)\)"
        ),
    ),
    _Dump(
        "external game",
        ";",
        "input;message;output;gold",
        re.compile(
            r"(?P<input>[-+.\de\s]+);(?P<message>[\d\s]*);(?P<output>[^;]*);(?P<gold>[^;]*)"
        ),
    ),
)


def read(file: File) -> Columns | None:
    """The content of one of EGG's files, or None if the file is none of those."""
    if events := _events(file):
        return events
    for dump in _DUMPS:
        candidates = (line.strip() for line in file.lines if dump.separator in line)
        # Four whole numbers between semicolons could be any table.
        if any(dump.row.fullmatch(line) and re.search("[ .]", line) for line in candidates):
            return _rows(file, dump)
    return None


def refuse_rounds(file: File) -> None:
    """EGG's input for discrimination would pass for symbols or for values."""
    line, first = next(file.filled())
    if _ROUND.fullmatch(first):
        raise file.error(
            line,
            "this is a round of EGG's discrimination game: candidates separated by ' . ', "
            "then the target's index. emjax deals its own rounds, so it needs a file with one "
            "object, or one message, a line.",
        )


def _rows(file: File, dump: _Dump) -> Columns:
    """Lines of the log may come before the rows, after them, or between two dumps."""
    parts: dict[str, dict[str, Any]] = {}
    lines, part = [], None
    for line, content in file.filled():
        if match := dump.row.fullmatch(content):
            if part is None:
                part = parts[str(len(parts) + 1)] = defaultdict(list)
            for name, cell in match.groupdict().items():
                part[name].append(cell)
            lines.append(line)
        elif _is_broken_row(content, dump, after_rows=bool(lines)):
            raise file.error(line, f"this is not {dump.form}, as the other rows are.")
        else:
            part = None
    cells = dict(joined(parts))
    if dump.game == "channel game" and all(map(str.isdigit, cells["input"])):  # They are ranks.
        cells["powerlaw"] = [1 / (float(rank) + 1) for rank in cells["input"]]
    return Columns(file.path, f"EGG's {dump.game}", cells, lines, ["message"], ["input"], [PART])


def _is_broken_row(content: str, dump: _Dump, after_rows: bool) -> bool:
    starts_as_one = re.match(r"-?[\d.]+([\s,;]|$)|input: ", content)
    return bool(starts_as_one and (after_rows or content.count(dump.separator) > 1))


def _events(file: File) -> Columns | None:
    """PrintValidationEvents prints each heading in a line, and then a list in the next."""
    if not any(line.strip() == "INPUTS" for line in file.lines):
        return None
    parts: dict[str, dict[str, Any]] = {}
    part: dict[str, Any] = {}
    filled = file.filled()
    for line, heading in filled:
        if heading == "INPUTS":
            part = parts[str(len(parts) + 1)] = {}
        if heading in _EVENTS:
            line, content = next(filled, (line, ""))
            if not (rows := _list(content)):
                if heading in ("LABELS", "OUTPUTS"):  # They may have been printed otherwise.
                    continue
                raise file.error(line, f"this should be the whole list of {heading}.")
            if len(rows) != len(part.get("inputs", rows)):
                raise file.error(
                    line, f"there are {len(rows)} {heading}, for {len(part['inputs'])} INPUTS."
                )
            part[heading.lower()] = rows
    if not all("messages" in part for part in parts.values()):
        raise file.error(line, "the log has INPUTS with no MESSAGES after them.")
    format = "EGG's validation events"
    return Columns(file.path, format, joined(parts), None, ["messages"], ["inputs"], [PART])


def _list(content: str) -> list[Any] | None:
    try:
        found = json.loads(content.lower().replace("nan", "NaN").replace("inf", "Infinity"))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, list) else None
