"""Writing that a kill or a full disk cannot leave half done."""

import contextlib
import csv
import errno
import io
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO, cast

import filelock

from emjax.support import paths
from emjax.support.errors import Error
from emjax.support.escaping import as_cell

PARTIAL, LOCK = ".partial", ".emjax-lock"
EARLIER = "earlier"  # The folder in a work directory for whatever is set aside.
GIB = 2**30
_WRITE_SECONDS = 1  # The least between two writes to one object in a bucket.
_last_written: dict[str, float] = {}


def locate(place: str | os.PathLike[str], flag: str = "") -> Path:
    """A folder, or for gs:// an etils path that works like one. The user gave it as `flag`."""
    text = paths.as_text(place, flag)
    named = f"{flag}={text}" if flag else text
    if not text.startswith("gs://"):
        if "://" in text:
            raise Error(f"{named} must be a folder, or gs://BUCKET/PATH.")
        return paths.checked(text, flag)
    if not re.match(r"gs://[^/]+/[^/]", text) or re.search(r"[*?\[\]#]", text):
        raise Error(f"{named} must be gs://BUCKET/PATH, with none of * ? [ ] #.")
    # If TensorFlow is installed, etils uses it, and then a missing object raises its own error.
    os.environ.setdefault("EPATH_USE_TF", "0")
    import fsspec
    from etils import epath

    epath.gpath._is_tf_installed.cache_clear()  # etils chose at its first path, even a local one.
    # Orbax and other machines also write there, so a remembered listing would be wrong.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("cache_timeout", 0)
    return cast(Path, epath.Path(text))


def in_bucket(path: Path) -> bool:
    return os.fspath(path).startswith("gs://")


def entries(folder: Path) -> list[Path]:
    """What is in a folder, which need not exist.

    A folder that was made in Cloud Storage's console is an empty object, and gcsfs lists that as
    the folder's own child, with the folder's name or with none.
    """
    try:
        listed = [path for path in folder.iterdir() if path != folder]
    except FileNotFoundError:
        return []
    return [x for x in listed if x.name != folder.name or not in_bucket(x) or x.exists()]


def failures(path: Path) -> type[Exception]:
    """What using `path` can raise. A bucket's client libraries each have errors of their own."""
    return Exception if in_bucket(path) else OSError


def readable(size: float) -> str:
    return f"{size / GIB:,.1f} GiB" if size >= GIB else f"{size / 2**20:.1f} MiB"


@contextlib.contextmanager
def writing(path: Path, also: type[Exception] = OSError) -> Iterator[None]:
    """Turns a failure to write `path` into a message."""
    try:
        yield
    except Error:
        raise
    except (failures(path), also) as error:
        raise Error(
            f"Could not write {path}: {reason(error)}. What was saved before is intact. Check that "
            "the disk has space and can be written to, then run the same command again."
        ) from error


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` into a message, which does not blame its content."""
    try:
        yield
    except Error:
        raise
    except failures(path) as error:
        raise Error(f"Could not read {path}: {reason(error)}. Nothing was changed.") from error


def reason(error: Exception) -> str:
    """The root cause. TensorStore puts contexts before it, and more in brackets after."""
    text = getattr(error, "strerror", None) or re.split(r" \[\w+=|\n", str(error))[0]
    return text.split(": ")[-1] or type(error).__name__


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A text file that takes the place of `path` once it is whole and on disk."""
    if in_bucket(path):  # an object appears whole, or not at all
        yield (text := io.TextIOWrapper(content := io.BytesIO(), "utf-8", newline=""))
        text.flush()
        _pace(path)
        with writing(path):
            path.write_bytes(content.getvalue())
        _last_written[os.fspath(path)] = time.monotonic()
        return
    partial = path.with_name(f"{path.name}.emjax{PARTIAL}")  # No file of a user's has this name.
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


def _pace(path: Path) -> None:
    """Waits until Cloud Storage allows another write to `path`."""
    for name, written in list(_last_written.items()):
        if (left := written + _WRITE_SECONDS - time.monotonic()) <= 0:
            _last_written.pop(name, None)
        elif name == os.fspath(path):
            time.sleep(left)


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
        except OSError as error:
            if error.errno != errno.ENOLCK:
                raise
            raise Error(
                f"{folder} is on a file system without locks, so two commands could overwrite each "
                f"other there. Choose a {flag} on another one, such as a local disk or a bucket."
            ) from None
    try:
        yield
    finally:
        lock.release()


def move(source: Path, target: Path) -> None:
    """Moves a file or a folder, if there is one. A bucket has no folders, and no way to rename."""
    if not in_bucket(source):
        if os.path.lexists(source):
            source.rename(target)
    elif source.is_dir():
        for entry in entries(source):
            move(entry, target / entry.name)
    elif source.exists():
        target.write_bytes(source.read_bytes())
        source.unlink()


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        json.dump(content, file, indent=1)


def write_csv(path: Path, columns: Iterable[str], rows: Iterable[Mapping[str, Any]]) -> None:
    columns = list(columns)
    with replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_cell, columns))
        for row in rows:
            writer.writerow(
                [as_cell(x) if isinstance(x, str) else x for x in map(row.get, columns)]
            )
