"""The one check of a path that a user gives."""

import os
import stat
from pathlib import Path

from emjax.support.errors import Error


def as_text(given: object, flag: str = "") -> str:
    """Refuses what is no path, and a path that could not be printed or stored."""
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str):
        raise Error(f"{flag or 'A file or folder'} must be a path. It is {given!r}.")
    if not is_text(text):
        raise Error(f"{_named(ascii(text), flag)} has bytes that are no text.")
    return text


def is_text(text: str) -> bool:
    """Python keeps the bytes of an argument that are not UTF-8 as lone surrogates."""
    return not any(x == "\0" or "\ud800" <= x <= "\udfff" for x in text)


def checked(given: object, flag: str = "") -> Path:
    """The path, with `~` expanded. It need not exist, but it must be possible to look for it."""
    text = as_text(given, flag)
    try:
        path = Path(text).expanduser()
    except RuntimeError:
        raise Error(
            f"{_named(text, flag)} starts with the home of a user who does not exist. For your own "
            "home, start it with ~/."
        ) from None
    try:
        _look_for(path)
    except OSError as error:
        raise Error(f"{_named(text, flag)} cannot be used: {error.strerror}.") from None
    return path


def _look_for(path: Path) -> None:
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            os.scandir(path).close()
    except FileNotFoundError:
        # The system stops at the first name that is missing, and a later one may be too long.
        existing = next(folder for folder in path.absolute().parents if folder.exists())
        (existing / max(path.parts, key=lambda name: len(name.encode()))).exists()


def _named(text: str, flag: str) -> str:
    return f"{flag}={text}" if flag else text
