"""Named columns of cells: what every file is read into, before a use is made of them."""

import dataclasses
import fnmatch
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from emjax.readers.arrays import Stream
from emjax.readers.cells import Unreadable
from emjax.support.errors import Error
from emjax.support.user_file import check_size

MESSAGE_NAMES = ("message", "messages", "msg")
PART = "part"
"""The column that tells the tables of a file apart, if it has several."""

TRAINED = ("false", "0", "no", "train", "training")
VALIDATED = ("val", "valid", "validation", "dev")
HELD_OUT = ("true", "1", "yes", "test", "holdout", *VALIDATED)

_MEASURING = "in Python, and call emjax.measure(meanings, messages)."
IN_PYTHON, ONLY_IN_PYTHON = f"Or read it {_MEASURING}", f"Read the file {_MEASURING}"


def key(name: Any) -> str:
    """A name as it is compared. NumPy starts a header with #."""
    return str(name).casefold().removeprefix("#").strip()


def last(name: Any) -> str:
    """The key of a nested name's last part."""
    return key(str(name).rpartition(".")[2])


def are_sides(names: Iterable[Any]) -> bool:
    """Whether these are names such as train and test."""
    return all(last(name) in TRAINED + HELD_OUT and last(name).isalpha() for name in names)


def message_keys(flag: str) -> list[str]:
    """The names of which a file needs one to have a message, given the text of --message."""
    return [key(flag), key(flag.split(",")[0])] if flag else list(MESSAGE_NAMES)


def listed(items: Iterable[Any], most: int = 12) -> str:
    """Some names or values in a line for the terminal."""
    shown = [text if (text := str(x)).isprintable() else repr(text) for x in items]
    more = f", and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(text if len(text) <= 40 else text[:37] + "..." for text in shown[:most]) + more


def typed(name: str) -> str:
    """A name as a flag's comma list can have it. ? stands for any one letter."""
    return "".join(x if x.isprintable() and x != "," else "?" for x in name)


def as_advice(flag: str, names: Iterable[str]) -> str:
    return f"--{flag}={shlex.quote(','.join(map(typed, names)))}"


@dataclasses.dataclass
class Columns:
    """The rows of a file.

    Attributes:
        source, format: the file's name, and its format's, for the user.
        cells: the columns, as lists, arrays or streams of one length. Index the table itself to
            get one. Those with no name are called by their number, and two of one name NAME#NUMBER.
        lines: each row's line, in the formats where it has one of its own.
        message, meaning: the columns that the format itself gives those roles.
        aside: columns that are left out unless a flag names them, such as an index.
        separator: between the cells, if it is a table in text.
        has_names: false if it is a table with no header.
        unusable: for each column that must be left out, the refusal of any other use.
        notes: what else its owner should know of how it was read.
    """

    source: str
    format: str
    cells: dict[str, Any]
    lines: Sequence[int] | None = None
    message: Sequence[str] = ()
    meaning: Sequence[str] = ()
    aside: Sequence[str] = ()
    separator: str | None = None
    has_names: bool = True
    unusable: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if not any(isinstance(column, Stream) for column in self.cells.values()):
            check_size(self.source, rows=len(self))
        if not len(self):
            raise Error(f"{self.source} has no rows.")

    def __len__(self) -> int:
        own = [column for name, column in self.cells.items() if name not in self.aside]
        return max(map(len, own or self.cells.values()), default=0)

    def __getitem__(self, name: str) -> Any:
        """A stream is read only now, so one that is left out costs nothing."""
        if name in self.unusable:
            raise Error(self.unusable[name])
        if isinstance(self.cells[name], Stream):
            self.cells[name] = self.cells[name].whole(self.source)
        if (rows := len(self.cells[name])) != len(self):
            raise Error(
                f"{self.source}: {name!r} has {rows:,} rows, and others have {len(self):,}. If it "
                f"is of no use, give {as_advice('ignore', [name])}."
            )
        return self.cells[name]

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row + 1}"

    def error(self, row: int, cause: str) -> Error:
        return Error(f"{self.source}, {self.place(row)}: {cause}")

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
        """The column of that name or number, those nested under it, or the one that it ends."""
        wanted, names = key(wanted), list(self.cells)
        ending = [name for name in names if last(name) == wanted]
        return (
            [name for name in names if key(name) == wanted][:1]
            or [name for name in names if key(name).startswith((f"{wanted}.", f"{wanted}#"))]
            or (ending if len(ending) == 1 else [])
            or [x for x in names if fnmatch.fnmatchcase(key(x), wanted) and x not in self.aside]
            or [name for number, name in enumerate(names, 1) if str(number) == wanted]
        )

    def chosen(self, flag: str, given: str) -> list[str]:
        """The columns in a flag's comma list."""
        found = []
        for name in [given] if given and self.named(given) else filter(None, given.split(",")):
            if not (own := self.named(name)):
                raise Error(
                    f"--{flag}={given}: {self.source} has no {name.strip()!r}, only "
                    f"{listed(self.cells, 40)}."
                )
            if flag != "ignore" and key(own[0]).startswith(f"{key(name)}#"):
                options = " or ".join(as_advice(flag, [x]) for x in own)
                raise Error(f"{self.source} has several columns named {name!r}. Give {options}.")
            found += own
        return list(dict.fromkeys(found))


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
