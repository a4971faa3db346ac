"""A group's log of its learning curves, which only grows, or is cut back to a checkpoint."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from emjax.store.editions import Editions
from emjax.support import files
from emjax.sweep.grid import Row

_PIECE = re.compile(r"curves(?:\.(\d+))?\.jsonl")


class CurveLog:
    """The log is `curves.jsonl`, followed by any `curves.N.jsonl` that starts at its byte N.

    An object in a bucket cannot grow, so there each `sync` uploads a new piece.
    """

    def __init__(self, folder: Path, editions: Editions) -> None:
        self._folder, self._editions = folder, editions
        self._end = 0  # Where the piece that is being written starts.
        self._unsent: list[str] = []

    def _piece(self, start: int) -> Path:
        return self._folder / (f"curves.{start}.jsonl" if start else "curves.jsonl")

    def _starts(self) -> list[int]:
        names = (path.name for path in files.entries(self._folder))
        return sorted(int(found[1] or 0) for found in map(_PIECE.fullmatch, names) if found)

    def rewind(self, length: int) -> None:
        """Drops the points after the first `length` bytes. Call this before any `add`."""
        self._end, self._unsent = 0, []
        with files.writing(self._folder):
            starts = self._starts()
            while starts and starts[-1] >= length:
                self._piece(starts.pop()).unlink()
            if not starts:
                return
            self._end, last = starts[-1], self._piece(starts[-1])
            if not files.in_bucket(last):
                os.truncate(last, min(length - self._end, last.stat().st_size))
                return
            if len(content := last.read_bytes()) > length - self._end:
                with files.replacing(last) as file:
                    file.buffer.write(content := content[: length - self._end])
            self._end += len(content)

    def add(self, rows: Iterable[Row]) -> None:
        self._unsent += (json.dumps(self._editions.stored(row)) + "\n" for row in rows)
        if not files.in_bucket(self._folder):
            self._append(durably=False)

    def sync(self) -> int:
        """Puts the log in storage, and returns its length for a checkpoint to remember."""
        if not files.in_bucket(self._folder):
            return self._end + self._append(durably=True)
        if content := "".join(self._unsent).encode():
            with files.replacing(self._piece(self._end)) as file:
                file.buffer.write(content)
            self._end, self._unsent = self._end + len(content), []
        return self._end

    def _append(self, durably: bool) -> int:
        """Gives the length of the last piece."""
        path, content, self._unsent = self._piece(self._end), "".join(self._unsent).encode(), []
        with files.writing(path):
            self._folder.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(content)
                if durably:
                    file.flush()
                    os.fsync(file.fileno())
                return file.tell()

    def rows(self) -> Iterator[Row]:
        for start in self._starts():
            with contextlib.suppress(FileNotFoundError), self._piece(start).open("rb") as file:
                for line in file:
                    with contextlib.suppress(ValueError):  # A kill can cut the last line short.
                        row = json.loads(line)
                        yield self._editions.current(row) if self._editions.edits else row
