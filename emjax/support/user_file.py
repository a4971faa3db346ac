"""A user's file as bytes or as lines of text, and messages that point into it."""

import contextlib
import gzip
import io
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property, partial
from typing import IO

import chardet

from emjax.support import paths
from emjax.support.errors import Error
from emjax.support.files import readable, reason

MOST_BYTES, MOST_LINES = 2**29, 5_000_000
_BLOCK = 2**20
# Joined files have a byte-order mark in the middle, and DOS ends a file with a mark of its own.
_INVISIBLE = re.compile("[\ufeff\u200b\x1a]")
_UNICODE = (
    *("ascii", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
# What Windows saves in western Europe, Russia, China, Japan and Korea. With more than these to
# choose from, small tables in the first begin to pass for another. The others take --encoding.
_CODE_PAGES = ("cp1252", "cp1251", "gb18030", "cp932", "cp949")
_ENCODINGS = (*_UNICODE, *_CODE_PAGES)


def check_size(name: object, size: int = 0, rows: int = 0) -> None:
    if size > MOST_BYTES or rows > MOST_LINES:
        raise Error(
            f"{name} is too large: the most is {MOST_LINES:,} lines or rows, and "
            f"{readable(MOST_BYTES)} when unpacked. Take a sample of its rows."
        )


@contextlib.contextmanager
def damage(name: object) -> Iterator[None]:
    """Around a library that reads a file. Each has errors of its own."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"{name} cannot be read: {reason(error).rstrip('.')}.") from error


class File:
    """Nothing is read until it is asked for.

    Attributes:
        path: as the user wrote it.
        picked: what followed the path and a colon, which names some of the file's content.
        guess: the code page that its text was taken to be in, if nobody named one.
    """

    guess = ""

    def __init__(self, given: object, encoding: str = "", flag: str = "") -> None:
        self.path, self.picked, self._encoding = paths.as_text(given, flag), "", encoding
        start, _, end = self.path.rpartition(":")
        if not os.path.exists(os.path.expanduser(self.path)) and os.path.isfile(
            os.path.expanduser(start)
        ):
            self.path, self.picked = start, end
        self.place = paths.checked(self.path, flag)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it can be read in pieces, which a pipe and a gzipped file cannot."""
        with damage(self.path):
            if self.place.exists() and not self.place.is_file():
                return False
            with self.place.open("rb") as file:
                return file.read(2) != b"\x1f\x8b"

    def open(self) -> IO[bytes]:
        return self.place.open("rb") if self.is_plain else io.BytesIO(self.content)

    @cached_property
    def content(self) -> bytes:
        with damage(self.path), self.place.open("rb") as file:
            check_size(self.path, os.fstat(file.fileno()).st_size)
            read = (gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file).read  # noqa: SIM115
            # Asking for the most at once would set that much memory aside.
            blocks = iter(partial(read, _BLOCK), b"")
            content = b"".join(itertools.islice(blocks, MOST_BYTES // _BLOCK + 1))
        check_size(self.path, len(content))
        return content

    @cached_property
    def lines(self) -> list[str]:
        check_size(self.path, rows=max(map(self.content.count, b"\n\r")))
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", self._text()))
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        return ["" if line.startswith("```") else line for line in lines]  # from Markdown

    def _text(self) -> str:
        content, limits = self.content, {"max_bytes": MOST_BYTES, "include_encodings": _ENCODINGS}
        encoding = self._encoding or chardet.detect(content, **limits)["encoding"]  # type: ignore[arg-type]
        try:
            text = content.decode(encoding) if encoding else "\0"
        except LookupError:
            raise Error(f"--encoding={encoding} is unknown. Try utf-8, cp1251 or gbk.") from None
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise self.error(line, f"this is not {encoding}. Name it with --encoding.") from error
        if "\0" in text:
            raise Error(
                f"{self.path} is not text, nor another format that emjax reads. Open it in Python, "
                "and pass its arrays to emjax.measure or emjax.train."
            )
        if encoding and not self._encoding and encoding.lower() not in _UNICODE:
            self.guess = encoding
        return text

    def filled(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, each with its number."""
        return ((n, text) for n, line in enumerate(self.lines, 1) if (text := line.strip()))

    def error(self, line: int, cause: str) -> Error:
        return Error(f"{self.path}, line {line}: {cause}")
