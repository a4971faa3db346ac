"""Warnings where a file may mean something else than it is taken to. Each names the remedy."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Sequence

from emjax.readers import cells
from emjax.readers.cells import Words
from emjax.readers.columns import PART, Columns, key

_NO_VALUES = {"na", "n/a", "#n/a", "nan", "null", "inf", "#div/0!", "#value!", "#ref!", "total"}
_FRACTION = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?|-?\de-\d+")
_OF_A_GROUP = "a label of several languages"
_OF_A_MESSAGE = "more of the message"
_NAMES = {
    _OF_A_MESSAGE: r"(message|msg|symbol|sym|token|word|utterance|signal)s?\d*|[ms]\d+",
    _OF_A_GROUP: r"seed|run|epoch|step|generation|language|speaker|agent|chain|participant"
    r"|condition",
    "a score or a result": r"correct|acc|accuracy|loss|reward|score|success|(log)?prob(ability)?s?"
    r"|entropy|confidence|topsim|holdout|split|pred|prediction|guess|outputs?|rt|time(stamp)?"
    r"|count|freq(uency)?|len(gth)?s?",
    "a name for the row": r"id|index|idx|trial|name|row|round|labels?",
}


def by_name(name: str) -> str | None:
    """What a column of this name usually is, if not an attribute."""
    words = re.split(r"[\W_]+", key(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
    if len(words) > 1 and words[-1] in ("id", "idx", "index", "name", "label"):  # as in color_id
        words.pop()
    found = (kind for kind, rule in _NAMES.items() if any(re.fullmatch(rule, x) for x in words))
    return next(found, None)


def of_columns(columns: Columns, names: Sequence[str], meanings: Sequence[Words]) -> None:
    """For columns that are attributes only because nothing said otherwise."""
    distinct = set(meanings)
    for at, name in enumerate(names if len(names) > 1 else ()):
        values, kind = {meaning[at] for meaning in distinct}, by_name(name)
        if len(values) == 1:
            doubt = "is the same in every row"
        elif kind:
            doubt = f"looks like {kind}"
        elif len(values) >= max(0.8 * len(distinct), 3):
            doubt = f"is different in {'nearly ' * (len(values) < len(distinct))}every row"
        elif all(re.match(r"[\w.]*[\[(]|-?[\d.]+ -?\d", value) for value in values):
            doubt = "has several values in a cell, like a message or a whole meaning"
        else:
            continue
        flag = shlex.quote(name)
        remedy = f"Leave it out with --ignore={flag}, or choose the attributes with --meaning."
        if columns.message and len(values) > 1 and kind == _OF_A_GROUP:
            remedy = f"Measure each with --group_by={flag}, or leave it out with --ignore={flag}."
        elif columns.message and kind == _OF_A_MESSAGE:
            remedy = f"Add it to --message, or leave it out with --ignore={flag}."
        columns.file.warn(f"{name!r} {doubt}. It still counts as an attribute. {remedy}")


def of_values(columns: Columns, names: Sequence[str], meanings: Sequence[Words]) -> None:
    """Red and red may be one value or two, and n/a a value or none."""
    for name, column in zip(names, zip(*meanings, strict=True), strict=True):
        seen: dict[str, str] = {}
        for value in sorted(set(column)):
            folded = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
            if (other := seen.setdefault(folded, value)) != value:
                columns.file.warn(f"{name!r} has both {other!r} and {value!r}, as two values.")
                break
        words = [value for value in seen.values() if not cells.NUMBER.fullmatch(value)]
        odd = {seen[folded] for folded in _NO_VALUES & seen.keys()}
        odd |= {value for value in words if not value.isprintable() and value.isascii()}
        if len(words) == 1 and len(seen) > 2 and column.count(words[0]) == 1:  # among numbers
            odd |= set(words)
        for value in sorted(odd)[:3]:
            columns.file.warn(f"{name!r} has {value!r}, which is taken as a value.")


def of_fractions(columns: Columns, names: Sequence[str], meanings: Sequence[Words]) -> None:
    """0.5 may be a category, a coordinate or a score."""
    for name, column in zip(names, zip(*meanings, strict=True), strict=True):
        if fraction := min(filter(_FRACTION.fullmatch, set(column)), default=None):
            remedy = "For real vectors, give --meaning_distance=euclidean. " * bool(columns.message)
            columns.file.warn(
                f"{name!r} has numbers such as {fraction}, and each is taken as a category. "
                f"{remedy}Leave out a score with --ignore."
            )
            return


def of_messages(columns: Columns, messages: Sequence[Words], symbols: str, eos: str) -> None:
    """`symbols` and `eos` are the flags of those names."""
    warn, distinct = columns.file.warn, set(messages)
    vocabulary = {symbol for message in distinct for symbol in message}
    if len(messages) == 1:
        warn("it is taken as one message. Several need a line, a row or a list each.")
    if fraction := min(filter(_FRACTION.fullmatch, vocabulary), default=None):
        warn(f"numbers such as {fraction} are taken as symbols. Check --message.")
    elif not symbols and len(columns.message) == 1 and _may_be_letters(columns, distinct):
        warn(
            "the symbols are taken to be whole words, between spaces. If they are the letters, "
            "give --symbols=letters. --symbols=words ends this warning."
        )
    if len(set(map(len, distinct))) == 1 and all(
        len(m) > 2 and m.count("1") == 1 == len(m) - m.count("0") for m in distinct
    ):
        warn(
            "each message may be one symbol as a one-hot vector, but its 0s and 1s are taken as "
            "symbols. If so, save it as floats, or save its argmax."
        )
    if not eos and "0" in vocabulary and columns.format.startswith("EGG"):
        warn(
            "0 is taken as an ordinary symbol. If it ends a message, as usual in EGG, give --eos=0."
        )
    for pad in sorted(
        vocabulary & {"-1", "-100", "<pad>", "<eos>", "[PAD]", "nan"} if not eos else ()
    ):
        warn(
            f"{pad} is taken as a symbol. If it ends or pads a message, give "
            f"--eos={shlex.quote(pad)}."
        )


def _may_be_letters(columns: Columns, messages: set[Words]) -> bool:
    """Whether most messages are one word of several letters, or of words that hardly recur."""
    cell = columns.cells[columns.message[0]][0]
    if not isinstance(cell, str) or isinstance(cells.parse(cell), list):
        return False
    words = [word for message in messages for word in message]
    are_long = 2 * sum(len(word) > 1 for word in words) > len(words)
    if 2 * sum(len(message) == 1 for message in messages) > len(messages):
        return are_long
    are_rare = 2 * len(set(words)) > len(words)
    return are_long and are_rare and not all(map(cells.NUMBER.fullmatch, words))


def of_left_out(columns: Columns, used: Collection[str]) -> None:
    """A column that is no attribute may still show that the file has several languages."""
    for name, column in columns.cells.items():
        is_suspect = name not in used and name not in columns.aside and by_name(name) == _OF_A_GROUP
        if is_suspect and len(set(map(str, column))) > 1:
            columns.file.warn(
                f"{name!r} looks like {_OF_A_GROUP}, and they are taken as one. Measure each with "
                f"--group_by={shlex.quote(name)}, or name it in --ignore."
            )


def of_parts(columns: Columns, group_by: Sequence[str]) -> None:
    if PART in columns.aside and PART in columns.cells and not group_by:
        columns.file.warn(
            f"its {len(set(columns.cells[PART]))} tables are taken as one."
            + f" For a result from each, give --group_by={PART}." * bool(columns.message)
        )
