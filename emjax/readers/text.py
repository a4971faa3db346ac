"""A user's file as lines of text, and errors that point into it."""

import gzip
import json
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from emjax.errors import Error
from emjax.files import readable, reason
from emjax.terminal import say

MOST_BYTES, MOST_LINES = 2**29, 5_000_000
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "inf"}
_ZERO_WIDTH = "\ufeff\u200b"  # joined files have a byte-order mark in the middle


class Text:
    def __init__(self, path: str | Path) -> None:
        self.path = path
        content = self._read()
        try:
            text = content.decode(json.detect_encoding(content))  # UTF-8, 16 or 32
        except UnicodeDecodeError:
            text = content.decode("cp1252", "backslashreplace")
        if "\0" in text:
            raise Error(f"{path} is not text. Save a spreadsheet as CSV first.")
        text = unicodedata.normalize("NFC", re.sub(f"[{_ZERO_WIDTH}]", "", text))
        lines = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a").split("\n")
        self.lines = ["" if line.startswith("```") else line for line in lines]  # from Markdown
        if not any(self.filled()):
            raise Error(f"{path} is empty.")

    def _read(self) -> bytes:
        too_large = Error(
            f"{self.path} is too large: the most is {MOST_LINES:,} lines and "
            f"{readable(MOST_BYTES)}. Take a sample of its rows."
        )
        try:
            path = Path(self.path).expanduser()
            if path.stat().st_size > MOST_BYTES:
                raise too_large
            with path.open("rb") as file:
                zipped = file.peek(2).startswith(b"\x1f\x8b")
                content = (gzip.open(file) if zipped else file).read(MOST_BYTES + 1)  # noqa: SIM115
        except (OSError, EOFError, zlib.error) as error:
            raise Error(f"{self.path} cannot be read: {reason(error)}.") from error
        if len(content) > MOST_BYTES or max(map(content.count, b"\n\r")) > MOST_LINES:
            raise too_large
        return content

    def filled(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, each with its number."""
        return ((n, text) for n, line in enumerate(self.lines, 1) if (text := line.strip()))

    def error(self, line: int, cause: str) -> Error:
        return Error(f"{self.path}, line {line}: {cause}")

    def warn_of_values(self, names: Sequence[str], meanings: Sequence[Sequence[str]]) -> None:
        """Red and red may be one value or two, and n/a a value or none. Say how they are taken."""
        for column, name in enumerate(names):
            seen: dict[str, str] = {}
            for value in sorted({meaning[column] for meaning in meanings}):
                key = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
                if (other := seen.setdefault(key, value)) != value:
                    say(f"{self.path}: {name!r} has both {other!r} and {value!r}, as two values.")
                    break
            for key in sorted(_MISSING & seen.keys()):
                say(f"{self.path}: {name!r} has {seen[key]!r}, which is taken as a value.")

    def refuse_rounds(self) -> None:
        """EGG's input for discrimination would pass for symbols or for values."""
        line, first = next(self.filled())
        if re.fullmatch(r"(\d+\s+)+(\.\s+(\d+\s+)+)*\.\s+\d+", first):
            raise self.error(
                line,
                "this is a round of EGG's discrimination game: candidates separated by ' . ', "
                "then the target's index. emjax deals its own rounds, so it needs a file with one "
                "object, or one message, a line.",
            )


def plain(value: str) -> str:
    """One spelling for a whole number, which some tools write as 3.0."""
    return value.partition(".")[0] if "." in value and re.fullmatch(r"-?\d+\.0+", value) else value
