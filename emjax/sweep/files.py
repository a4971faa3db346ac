"""Writing that a kill or a full disk cannot leave half done."""

import contextlib
import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import filelock

from emjax.errors import Error

PARTIAL, LOCK = ".partial", ".emjax-lock"
GIB = 2**30


def readable(size: float) -> str:
    return f"{size / GIB:,.1f} GiB" if size >= GIB else f"{size / 2**20:.1f} MiB"


@contextlib.contextmanager
def writing(path: Path, also: type[Exception] = OSError) -> Iterator[None]:
    """Turns a failure to write `path` into a message."""
    try:
        yield
    except (OSError, also) as error:
        raise Error(
            f"Could not write {path}: {reason(error)}. What was saved before is intact. Check that "
            "the disk has space and can be written to, then run the same command again."
        ) from error


def reason(error: Exception) -> str:
    """The root cause. TensorStore puts contexts before it, and more in brackets after."""
    text = getattr(error, "strerror", None) or re.split(r" \[\w+=|\n", str(error))[0]
    return text.split(": ")[-1] or type(error).__name__


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A text file that takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(path.name + PARTIAL)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("w", encoding="utf-8", newline="") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: Path, flag: str) -> Iterator[None]:
    """The operating system frees this lock when the process ends, however it ends."""
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise Error(
                f"{folder} is in use by another process. Wait for it, or choose another {flag}."
            ) from None
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        json.dump(content, file, indent=1)


def write_csv(path: Path, columns: Iterable[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as file:
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
