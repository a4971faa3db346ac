"""Makes a language of a table's columns: its meanings, its messages and its groups."""

from typing import NamedTuple

import numpy as np

from emjax.readers import cells, doubts, tables
from emjax.readers.cells import Unreadable, Words
from emjax.readers.columns import IN_PYTHON, MESSAGE_NAMES, Columns, listed
from emjax.readers.description import describe
from emjax.readers.lines import BARE
from emjax.readers.meanings import Meanings, TakeAs, read_meanings
from emjax.readers.messages import read_messages
from emjax.readers.reading import Reading
from emjax.readers.roles import read_frequencies
from emjax.support.errors import Error
from emjax.support.user_file import File

_MOST_GROUPS = 10_000


class Corpus(NamedTuple):
    """The rows of a file, as they were understood.

    Attributes:
        columns: the file's cells.
        groups: for each language in it, the values of --group_by, and its rows.
        frequencies: [rows], if --frequency names a column.
        description: says what was read, in a few lines.
    """

    columns: Columns
    meanings: Meanings | None
    messages: list[Words]
    groups: list[tuple[dict[str, str], np.ndarray]]
    frequencies: np.ndarray | None
    description: str


def columns_of(path: object, reading: Reading) -> Columns:
    file = File(path, reading.encoding)
    known = [reading.group_by, reading.frequency, reading.prior]
    columns = tables.read(file, reading, reading.message, known)
    if file.picked:
        raise Error(
            f"{file.path} has no sheet {file.picked!r}. --message and --meaning pick columns."
        )
    return columns


def read_language(columns: Columns, reading: Reading, take_as: TakeAs = "either") -> Corpus:
    """`take_as` is what the values of a meaning are wanted as."""
    flags = ("group_by", "frequency", "ignore", "meaning")
    group_by, frequency, ignored, given = (columns.chosen(x, getattr(reading, x)) for x in flags)
    if len(frequency) > 1:
        raise Error(f"--frequency takes one column, not {listed(frequency)}.")
    prior = columns.named(reading.prior) if reading.prior else []  # It may be in another table.
    columns.message = _message(columns, reading, {*group_by, *frequency, *prior, *ignored, *given})
    messages = read_messages(columns, reading.symbols, reading.eos)
    if not columns.has_names and reading.symbols == "auto" and not reading.message:
        _doubt_bare(columns, messages)
    taken = [*columns.message, *group_by, *frequency, *prior]
    meanings = read_meanings(columns, reading, taken, take_as)
    is_guess = meanings and meanings.columns == meanings.attributes and not (given or group_by)
    if is_guess and meanings and meanings.categories:
        doubts.of_vocabularies(columns, meanings.columns, meanings.categories, messages)
    settled = [*taken, *ignored, *(meanings.columns if meanings else ())]
    doubts.of_left_out(columns, settled, is_chosen=bool(given))
    uses = {"group by": group_by, "frequency": frequency, "prior": prior}
    description = describe(columns, meanings, messages[0], uses)
    weights = (read_frequencies(columns, x, "frequency", reading.decimal) for x in frequency)
    groups = _groups(columns, group_by)
    return Corpus(columns, meanings, messages, groups, next(weights, None), description)


def _message(columns: Columns, reading: Reading, used: set[str]) -> list[str]:
    """The columns of the message. `used` are those that flags give another use."""
    usual = next(filter(columns.named, MESSAGE_NAMES), "")
    if names := columns.chosen("message", reading.message or ("" if columns.message else usual)):
        return names
    rest = [name for name in columns.cells if name not in used and name not in columns.aside]
    if columns.message:
        return list(columns.message)
    # Each of s1, s2 and s3 is a symbol. With no header that is known only if the user says so.
    stems = {name.rstrip("0123456789") for name in rest}
    are_places = len(stems) == 1 and rest[0] not in stems and columns.separator
    values = [x for name in rest for x in columns[name][:100] if x] if are_places else []
    are_symbols = bool(are_places) and all(
        len(x if reading.symbols == "letters" else x.split()) == 1 for x in values
    )
    if are_symbols and (columns.has_names or reading.symbols != "auto"):
        return rest
    raise doubts.no_message(columns, are_symbols)


def _doubt_bare(columns: Columns, messages: list[Words]) -> None:
    """Numbers, and lists, are taken for messages. Words without any header could be anything."""
    if len(columns.cells) > 1:
        return
    sample = messages[:1000]
    places = [set(place) for place in zip(*sample, strict=False)]
    is_word = [any(len(x) > 1 and not cells.NUMBER.fullmatch(x) for x in own) for own in places]
    is_apart = sum(map(len, places)) == len(set().union(*places))
    if len(messages) > 2 and len(places) > 2 and any(is_word) and (is_apart or not all(is_word)):
        raise columns.error(
            0,
            "this may be a message, or a row of a table with its meaning. Give --symbols=words for "
            f"a message, or else number the message's columns, as in --message={len(places)}.",
        )
    lines = columns[columns.message[0]] if columns.format == BARE else ()
    for row, (line, message) in enumerate(zip(lines, sample, strict=False)):
        if not (cells.PRINTED.fullmatch(line) or all(map(cells.NUMBER.fullmatch, message))):
            raise columns.error(
                row,
                "the file has no header, and nothing says what this line is. If each line is one "
                f"message, with no meaning, give --symbols=words. {IN_PYTHON}",
            )


def _groups(columns: Columns, names: list[str]) -> list[tuple[dict[str, str], np.ndarray]]:
    if not names:
        return [({}, np.arange(len(columns)))]

    def label(cell: object) -> str:
        if cells.is_missing(value := cells.parse(cell)):
            raise Unreadable("a column of --group_by has no value.")
        return " ".join(map(cells.word, map(str, cells.leaves(value))))

    rows: dict[Words, list[int]] = {}
    labels = zip(*(columns.each(label, columns[name]) for name in names), strict=True)
    for row, values in enumerate(labels):
        rows.setdefault(values, []).append(row)
    if len(rows) > _MOST_GROUPS:
        raise Error(f"--group_by gives {len(rows):,} languages, and the most is {_MOST_GROUPS:,}.")
    return [(dict(zip(names, values, strict=True)), np.array(own)) for values, own in rows.items()]
