"""Reads a language from any tool. The format is found from the content."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from emjax.readers import table
from emjax.readers.text import Text, plain
from emjax.terminal import say

Words = tuple[str, ...]

_RECORD = re.compile(r"[^\s,\[\]]")
_EGG_COLUMNS = ["input", "message", "output", "gold"]
_EGG_ROW = re.compile(r"([-+.\de\s]+);([\d\s]*);[^;]*;[^;]*")


class Corpus(NamedTuple):
    format: str
    meanings: list[Words] | None
    messages: list[Words]


def read_language(path: str | Path) -> Corpus:
    text = Text(path)
    start = [line for _, line in itertools.islice(text.filled(), 1000)]
    if header := table.header_with(text, "message"):
        corpus = _table(text, header)
    elif any(_EGG_ROW.fullmatch(line) and " " in line.strip() for line in start):
        corpus = _egg(text)
    elif any(line.startswith(("{", "[{")) for line in start[:20]):
        corpus = _json_lines(text)
    else:
        corpus = _bare(text)
    if all(len(m) == 1 for m in corpus.messages) and any(len(m[0]) > 2 for m in corpus.messages):
        say(f"{path}: every message is one symbol. Symbols are separated by spaces.")
    return corpus


def _symbols(text: Text, line: int, message: str) -> Words:
    if message[:1] == "[" and re.fullmatch(r"\[[^\[\]]*[\s,][^\[\]]*\]|\[\d*\]", message):
        message = re.sub(r"[\[\],'\"]", " ", message)  # a list or an array, as Python prints it
    elif "," in message and re.fullmatch(r"\w+(,\s?\w+)+", message):
        raise text.error(line, f"the symbols of {message!r} should be separated by spaces.")
    return tuple(map(plain, message.split()) if "." in message else message.split())


def _table(text: Text, header: table.Header) -> Corpus:
    names, rows = table.read(text, header, may_be_empty="message")
    folded = [name.casefold() for name in names]
    at = folded.index("message")
    messages = [_symbols(text, line, cells.pop(at)) for line, cells in rows]
    if folded == _EGG_COLUMNS:
        inputs = [(line, _words(cells[0].split())) for line, cells in rows]
        return Corpus("EGG's dump", _alike(text, inputs), messages)
    if len(names) == 1:
        return Corpus("bare messages", None, messages)
    meanings = [_words(cells) for _, cells in rows]
    text.warn_of_values(names[:at] + names[at + 1 :], meanings)
    return Corpus("a table", meanings, messages)


def _egg(text: Text) -> Corpus:
    """The external game prints its options and its training log before the rows."""
    rows = itertools.dropwhile(lambda row: not _EGG_ROW.fullmatch(row[1]), text.filled())
    meanings, messages = [], []
    for line, row in rows:
        if not (match := _EGG_ROW.fullmatch(row)):
            raise text.error(line, "this is not input;message;output;gold, as the rows above are.")
        meanings.append((line, _words(match[1].split())))
        messages.append(tuple(match[2].split()))
    return Corpus("EGG's dump", _alike(text, meanings), messages)


def _records(text: Text) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its line. They may also be indented, or be the items of one array."""
    content = "\n".join("" if x.lstrip().startswith(("#", "//")) else x for x in text.lines)
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, 0
    while found := _RECORD.search(content, end):
        line, counted = line + content.count("\n", counted, found.start()), found.start()
        try:
            record, end = decoder.raw_decode(content, found.start())
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise text.error(line, f"this is not one JSON object ({cause}).") from error
        yield line, record


def _json_lines(text: Text) -> Corpus:
    meanings, messages, first = [], [], None
    for line, record in _records(text):
        if not isinstance(record, dict):
            raise text.error(line, 'this should be a JSON object with a "message".')
        fields = {key.strip().casefold(): value for key, value in record.items()}
        first = first or fields
        if "message" not in fields:
            raise text.error(line, f'there is no "message", only {", ".join(record) or "{}"}.')
        if ("meaning" in fields) != ("meaning" in first):
            raise text.error(line, 'some lines have a "meaning" and others have none.')
        if isinstance(message := fields["message"], str):
            messages.append(_symbols(text, line, message.strip()))
        else:
            messages.append(_scalars(text, line, "message", message))
        if "meaning" in fields:
            meanings.append((line, _scalars(text, line, "meaning", fields["meaning"])))
    if not meanings:
        return Corpus("JSON Lines", None, messages)
    alike = _alike(text, meanings)
    text.warn_of_values([f"meaning[{i}]" for i in range(len(alike[0]))], alike)
    return Corpus("JSON Lines", alike, messages)


def _scalars(text: Text, line: int, name: str, values: Any) -> Words:
    if not isinstance(values, list) or not all(isinstance(v, str | int | float) for v in values):
        raise text.error(
            line, f'"{name}" should be a list of numbers or words, not {values!r:.60}.'
        )
    return _words([str(value).strip() for value in values])


def _bare(text: Text) -> Corpus:
    text.refuse_rounds()
    messages = []
    for line, content in text.filled():
        if content[0] != "[" and (found := re.search(f"[{table.SEPARATORS}]", content)):
            raise text.error(
                line,
                f"{found[0]!r} makes this a table, but no header has a column named 'message'. "
                "Bare messages have only spaces between their symbols.",
            )
        messages.append(_symbols(text, line, content))
        if len(messages) < 20 and "message" in map(str.casefold, messages[-1]):
            raise text.error(
                line, "a table's columns need commas, semicolons or tabs between them."
            )
    return Corpus("bare messages", None, messages)


def _words(values: list[str]) -> Words:
    return tuple(map(plain, values))


def _alike(text: Text, meanings: list[tuple[int, Words]]) -> list[Words]:
    first_line, first = meanings[0]
    for line, meaning in meanings:
        if len(meaning) != len(first) or not meaning:
            raise text.error(
                line,
                f"the meaning has {len(meaning)} values, and line {first_line}'s {len(first)}.",
            )
    return [meaning for _, meaning in meanings]
