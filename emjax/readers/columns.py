"""Named columns of cells: what every format is read into, before a meaning is made of them."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from emjax.errors import Error
from emjax.readers.cells import Unreadable
from emjax.readers.file import File
from emjax.readers.reading import Reading

MESSAGE_NAMES = ("message", "messages", "msg")
PART = "part"
"""The column that tells the tables of a file apart, if it has several."""


def key(name: Any) -> str:
    """A name as it is compared. NumPy starts a header with #."""
    return str(name).casefold().removeprefix("#").strip()


def last(name: Any) -> str:
    """The key of a nested name's last part."""
    return key(str(name).rpartition(".")[2])


def message_keys(flag: str) -> list[str]:
    """The names of which a file needs one to have a message, given the text of --message."""
    return [key(flag), key(flag.split(",")[0])] if flag else list(MESSAGE_NAMES)


def listed(items: Iterable[Any], most: int = 12) -> str:
    """Some names or values in a line for the terminal."""
    shown = [text if (text := str(x)).isprintable() else repr(text) for x in items]
    more = f", and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(text if len(text) <= 40 else text[:37] + "..." for text in shown[:most]) + more


@dataclasses.dataclass
class Columns:
    """The rows of a file.

    Attributes:
        format: its name, for the user.
        cells: the columns, as lists or arrays of one length.
        lines: each row's line, in the formats where it has one of its own.
        message, meaning: the columns that the format itself gives those roles.
        aside: columns that are the meaning only if the user says so.
        is_table: whether a header promises that each column is one attribute.
        lengths: how many symbols of each of the format's own messages count, if it says.
    """

    file: File
    format: str
    cells: dict[str, Any]
    lines: Sequence[int] | None = None
    message: Sequence[str] = ()
    meaning: Sequence[str] = ()
    aside: Sequence[str] = ()
    is_table: bool = False
    lengths: Any = None

    def __post_init__(self) -> None:
        self.file.check_size(rows=len(self))
        if not len(self):
            raise Error(f"{self.file.path} has no rows.")

    def __len__(self) -> int:
        return max(map(len, self.cells.values()), default=0)

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row + 1}"

    def error(self, row: int, cause: str) -> Error:
        return Error(f"{self.file.path}, {self.place(row)}: {cause}")

    def each(self, read: Callable[[Any], Any], cells: Iterable[Any]) -> list[Any]:
        """`read` of a cell from each row, with the place of any that it refuses."""
        found = []
        try:
            for cell in cells:
                found.append(read(cell))
        except Unreadable as error:
            raise self.error(len(found), str(error)) from None
        return found

    def named(self, wanted: str) -> list[str]:
        """The column of that name, or else those nested under it, or the one that ends with it."""
        wanted = key(wanted)
        ending = [name for name in self.cells if last(name) == wanted]
        return (
            [name for name in self.cells if key(name) == wanted][:1]
            or [name for name in self.cells if key(name).startswith(f"{wanted}.")]
            or (ending if len(ending) == 1 else [])
        )

    def chosen(self, flag: str, given: str) -> list[str]:
        """The columns in a flag's comma list."""
        found = []
        for name in [given] if given and self.named(given) else filter(None, given.split(",")):
            if not self.named(name):
                raise Error(
                    f"--{flag}={given}: {self.file.path} has no {name.strip()!r}, only "
                    f"{listed(self.cells, 40)}."
                )
            found += self.named(name)
        return list(dict.fromkeys(found))

    def rest(self, reading: Reading) -> list[str]:
        """The columns that no flag gives another use than the message."""
        flags = ("meaning", "ignore", "group_by", "frequency")
        taken = {name for flag in flags for name in self.chosen(flag, getattr(reading, flag))}
        return [name for name in self.cells if name not in taken]


def joined(parts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The columns of several named tables, one below the other."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    cells: dict[str, list[Any]] = {name: [] for part in parts.values() for name in part}
    labels = []
    for label, part in parts.items():
        rows = max(map(len, part.values()), default=0)
        labels += [label] * rows
        for name, column in cells.items():
            column.extend(part.get(name, [None] * rows))
    return cells | {PART: labels}
