"""A user's file as bytes or as lines of text, and messages that point into it."""

import gzip
import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import chardet

from emjax import paths
from emjax.errors import Error
from emjax.files import readable, reason
from emjax.terminal import say

MOST_BYTES, MOST_LINES = 2**29, 5_000_000
_BLOCK = 2**20
_ZERO_WIDTH = "\ufeff\u200b"  # joined files have a byte-order mark in the middle
# A table has too few accents to tell the 8-bit encodings apart: with all of them allowed, a third
# of small Windows-1252 tables pass for another. Those others take --encoding.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)


class File:
    def __init__(self, path: str | Path, encoding: str = "", content: bytes | None = None) -> None:
        """With `content` nothing is opened, and `path` only names it in messages."""
        self.path, self._encoding, self.content = path, encoding, content or b""
        if content is not None:
            return
        place = paths.checked(path)
        try:
            self.check_size(place.stat().st_size)
            with place.open("rb") as file:
                zipped = file.peek(2).startswith(b"\x1f\x8b")
                read = (gzip.open(file) if zipped else file).read  # noqa: SIM115
                # Asking for the most at once would set that much memory aside.
                blocks = iter(partial(read, _BLOCK), b"")
                self.content = b"".join(itertools.islice(blocks, MOST_BYTES // _BLOCK + 1))
        except (OSError, EOFError, zlib.error) as error:
            raise Error(f"{path} cannot be read: {reason(error)}.") from error
        self.check_size(len(self.content))

    def check_size(self, size: int = 0, rows: int = 0) -> None:
        if size > MOST_BYTES or rows > MOST_LINES:
            raise Error(
                f"{self.path} is too large: the most is {MOST_LINES:,} lines or rows, and "
                f"{readable(MOST_BYTES)} when unpacked. Take a sample of its rows."
            )

    @cached_property
    def lines(self) -> list[str]:
        self.check_size(rows=max(map(self.content.count, b"\n\r")))
        text = unicodedata.normalize("NFC", re.sub(f"[{_ZERO_WIDTH}]", "", self._decode()))
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        lines = ["" if line.startswith("```") else line for line in lines]  # from Markdown
        if not any(map(str.strip, lines)):
            raise Error(f"{self.path} is empty.")
        return lines

    def _decode(self) -> str:
        content = self.content.removesuffix(b"\x1a")  # DOS ends a file with it
        encoding = (
            self._encoding
            or chardet.detect(content, max_bytes=MOST_BYTES, include_encodings=_ENCODINGS)[
                "encoding"
            ]
        )
        try:
            text = content.decode(encoding) if encoding else "\0"
        except LookupError:
            raise Error(f"--encoding={encoding} is unknown. Try utf-8, cp1251 or gbk.") from None
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise self.error(line, f"this is not {encoding}. Name it with --encoding.") from error
        if "\0" in text:
            raise Error(
                f"{self.path} is not text, nor another format that emjax reads. If it is text, "
                "name its encoding with --encoding."
            )
        if not self._encoding and not str(encoding).lower().startswith(("utf", "ascii")):
            self.warn(
                f"the text is taken as {encoding}. If its letters look wrong, give --encoding."
            )
        return text

    def filled(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, each with its number."""
        return ((n, text) for n, line in enumerate(self.lines, 1) if (text := line.strip()))

    def error(self, line: int, cause: str) -> Error:
        return Error(f"{self.path}, line {line}: {cause}")

    def warn(self, doubt: str) -> None:
        say(f"{self.path}: {doubt}")
