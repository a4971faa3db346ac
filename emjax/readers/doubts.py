"""Refuses what a careful person would have to ask about, and names the flag for each answer."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from emjax.readers import cells
from emjax.readers.cells import Words
from emjax.readers.columns import IN_PYTHON, PART, Columns, are_sides, as_advice, key, listed
from emjax.support.errors import Error

_FRACTION = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?|-?\de-\d+")
_SEVERAL = re.compile(r"[\w.]*[\[(]|-?[\d.]+ -?\d")
_JOINED = re.compile(
    r"[^\W_]\s?[-_/\\+|:;.&=#~*>\u00b7\u00d7\u2013\u2014\u3001\uff0c\uff1b]+\s?[^\W_]"
)
_MOST_COMPARED = 2000  # rows
_MOST_LEVELS = 10  # An attribute may have so many fractions as its values.
_OF_A_GROUP, _OF_A_MESSAGE = "tells several languages apart", "is more of the message"
_NAMES = {
    _OF_A_MESSAGE: r"(message|msg|symbol|sym|token|word|utterance|signal)s?\d*|[ms]\d+",
    _OF_A_GROUP: r"seed|run|epoch|step|gen(eration)?|iter(ation)?|language|speaker|sender|agent"
    r"|chain|participant|subject|dyad|pair|session|block|condition|group|team|cohort|population|sweep",
    "is a score or a result": r"correct|acc|accuracy|loss|reward|score|success|entropy|topsim"
    r"|(log)?prob(ability)?s?|confidence|holdout|split|pred|prediction|guess|response|outputs?|rt"
    r"|time(stamp)?|date|count|freq(uency)?|len(gth)?s?",
    "counts or names the rows": r"id|index|idx|trial|round|unnamed",
}
_OF_A_CLASS = re.compile(r"(.*[\W_])?(class|label|target|category|digit|y|fold|cluster)s?(_?id)?")


def is_constant(column: Iterable[object]) -> bool:
    return len(set(map(str, column))) == 1


def by_name(name: str) -> str | None:
    """What a column of this name usually is, if not an attribute."""
    words = re.split(r"[\W_]+", key(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
    if len(words) > 1 and words[-1] in ("id", "idx", "index", "name", "label"):  # as in color_id
        words.pop()
    found = (kind for kind, rule in _NAMES.items() if any(re.fullmatch(rule, x) for x in words))
    return next(found, None)


def of_columns(
    columns: Columns,
    names: Sequence[str],
    meanings: Sequence[Words] | None,
    ignored: Sequence[str],
    odd_values: str,
) -> None:
    """For columns that would be the meaning only because nothing said otherwise.

    `meanings` is None if they are wanted as numbers, which may well differ in every row.
    """
    distinct, doubts = set(meanings or ()), {}
    # A language names each item again and again. Among labels, a class may decide all the others.
    items = len(distinct) if columns.message else len(columns)
    for at, name in enumerate(names if len(names) > 1 else ()):
        values, kind = {meaning[at] for meaning in distinct}, by_name(name)
        if kind in (_OF_A_MESSAGE, _OF_A_GROUP) and not columns.message:
            kind = None
        if re.search(r".#\d+$", name):
            doubts[name] = "has the name of another column"
        elif name.isdigit() and columns.has_names and not all(map(str.isdigit, names)):
            doubts[name] = "has no name"
        elif kind and len(values) != 1:
            doubts[name] = f"looks as if it {kind}"
        elif meanings is None:
            doubts |= {name: "counts the rows"} if cells.counts_rows(columns[name]) else {}
        elif len(values) >= max(0.8 * items, 3):
            doubts[name] = "differs in nearly every row, as a name or a count does"
        elif sum(map(bool, map(_FRACTION.fullmatch, values))) > _MOST_LEVELS:
            doubts[name] = "has real numbers"
        elif all(map(_SEVERAL.match, values)) and odd_values != "keep":
            doubts[name] = "has several values in a cell, which --odd_values=keep takes as one"
    if not doubts:
        return
    groups = [name for name, doubt in doubts.items() if doubt.endswith(_OF_A_GROUP)]
    others = [*ignored, *(name for name in doubts if name not in groups)]
    flags = [as_advice(x, own) for x, own in (("group_by", groups), ("ignore", others)) if own]
    causes = ", and ".join(f"{name!r} {doubt}" for name, doubt in list(doubts.items())[:6])
    it = "they are attributes" if len(doubts) > 1 else "it is an attribute"
    raise Error(
        f"{columns.source}: {causes}. If {it}, give {as_advice('meaning', names)}. If not, give "
        f"{' '.join(flags)}."
    )


def of_one_column(columns: Columns, name: str, meanings: Sequence[Words]) -> None:
    """A name such as red_box.png has attributes within it, which TopSim would never see."""
    distinct = [x for (x,) in dict.fromkeys(meanings)]
    joined = [x for x in distinct if _JOINED.search(x) and not cells.NUMBER.fullmatch(x)]
    if len(distinct) > 2 and 2 * len(joined) > len(distinct):
        raise columns.error(
            meanings.index((joined[0],)),
            f"{joined[0]!r:.60} may be one value, or have attributes joined within it. "
            f"For one value, give {as_advice('meaning', [name])}. Otherwise split it in Python, "
            "and call emjax.measure(meanings, messages).",
        )


def of_fractions(
    columns: Columns, names: Sequence[str], meanings: Sequence[Words], are_numbers: bool
) -> None:
    """A few fractions are categories, and those that never repeat a vector. These are between."""
    vector = ", or --meaning_distance=euclidean if the whole meaning is a vector"
    for name, column in zip(names, zip(*meanings, strict=False), strict=False):
        if sum(map(bool, map(_FRACTION.fullmatch, set(column)))) > _MOST_LEVELS:
            raise Error(
                f"{columns.source}: {name!r} has numbers with fractions, which may be categories "
                "or real values. Give --meaning_distance=hamming for categories"
                f"{vector if are_numbers else ''}. {IN_PYTHON}"
            )


def of_vocabularies(
    columns: Columns, names: Sequence[str], meanings: Sequence[Words], messages: Sequence[Words]
) -> None:
    """Rows that name the same objects again, and reuse symbols that no others use, are a language.

    `names` are the columns that would be the attributes of `meanings`.
    """
    rows = list(zip(meanings, messages, strict=True))[:: -(-len(meanings) // _MOST_COMPARED)]

    def parts_languages(at: int) -> bool:
        symbols, objects = defaultdict[str, list[str]](list), defaultdict[str, set[Words]](set)
        for meaning, message in set(rows):
            symbols[meaning[at]] += message
            objects[meaning[at]].add(meaning[:at] + meaning[at + 1 :])
        sizes = [len(set(own)) for own in symbols.values()]
        are_apart = sum(sizes) == len(set().union(*symbols.values())) and len(sizes) > 1
        are_reused = 2 * sum(sizes) <= sum(map(len, symbols.values()))
        return are_apart and are_reused and len(set.intersection(*objects.values())) > 2

    if found := [name for at, name in enumerate(names) if parts_languages(at)]:
        raise Error(
            f"{columns.source}: each value of {found[0]!r} has its own symbols, as if it "
            f"{_OF_A_GROUP}. If it is an attribute, give {as_advice('meaning', names)}. If not, "
            f"give {as_advice('group_by', found[:1])}."
        )


def of_values(
    columns: Columns, name: str, column: Words, odd_values: str, letter_case: str
) -> Words:
    """The values of one attribute. Red and red may be one value or two, and NA one or none."""
    spellings: dict[str, list[str]] = {}
    for value in dict.fromkeys(column):
        folded = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
        spellings.setdefault(folded, []).append(value)
    words = [
        own[0] for own in spellings.values() if not cells.NUMBER.fullmatch(own[0].replace(",", "."))
    ]
    odd = [
        x for x in words if x.casefold() in cells.NO_VALUES or (x.isascii() and not x.isprintable())
    ]
    sums = [x for x in words if x.casefold() == "total" and column.index(x) == len(column) - 1]
    if len(words) == 1 and len(spellings) > 2 and column.count(words[0]) == 1:
        odd += words
    if (odd := sums + odd) and odd_values != "keep":
        what, row = f"has {odd[0]!r:.60}" if odd[0] else "is blank", column.index(odd[0])
        other = "If a value is missing, fill it in, or leave the column out with --ignore."
        if sums:
            other = "If this row sums up the others, delete it."
        raise columns.error(
            row,
            f"{name!r} {what}. If that is a value like any other, give --odd_values=keep. {other}",
        )
    if letter_case == "fold":
        usual = {
            x: max(own, key=column.count) for own in spellings.values() for x in own if own[1:]
        }
        return tuple(usual.get(value, value) for value in column)
    for first, second, *_ in (x for x in spellings.values() if x[1:] and letter_case == "auto"):
        raise columns.error(
            column.index(second),
            f"{name!r} has both {first!r:.60} and {second!r:.60}. Give --letter_case=fold if they "
            "are one value, or --letter_case=keep if they are two.",
        )
    return column


def of_left_out(columns: Columns, settled: Collection[str], is_chosen: bool) -> None:
    """A column that is no attribute may still show that the file has several languages.

    `settled` are the columns that have a use, or are ignored. With `is_chosen`, the user has left
    out all the others.
    """
    for name in (name for name in columns.cells if name not in settled):
        if name == PART and name in columns.aside:
            around = [x for x in columns.aside if x != PART]  # Batches have one epoch around them.
            is_one = around and all(x in settled or is_constant(columns[x]) for x in around)
            is_suspect = not (is_one or are_sides(set(columns[name])))
        else:
            is_suspect = (
                not is_chosen and name not in columns.aside and by_name(name) == _OF_A_GROUP
            )
        if is_suspect and (count := len(set(map(str, columns[name])))) > 1:
            raise Error(
                f"{columns.source} may have {count:,} languages, by its column {name!r}. Give "
                f"{as_advice('group_by', [name])} to measure each, or "
                f"{as_advice('ignore', [name])} to take them as one."
            )


def among_features(names: Sequence[str], blocks: Sequence[np.ndarray]) -> dict[str, str]:
    """The columns that may be no features, each with the reason. `blocks` are their numbers."""
    are_whole = [bool(np.all(block[:1000] % 1 == 0)) for block in blocks]
    has_vectors, doubts = any(block.shape[1] > 1 for block in blocks), {}
    for at, (name, block) in enumerate(zip(names, blocks, strict=True)):
        is_outer = (
            at in (0, len(names) - 1) and sum(are_whole) <= 2 < len(names) - sum(are_whole) + 1
        )
        if len(names) == 1 or block.shape[1] > 1:
            continue
        if are_whole[at] and cells.counts_rows(block[:, 0].tolist()):
            doubts[name] = "counts the rows"
        elif are_whole[at] and _OF_A_CLASS.fullmatch(key(name)) and "x" not in map(key, names):
            doubts[name] = "is named like a class"
        elif by_name(name) == "counts or names the rows" and are_whole[at]:
            doubts[name] = "is named like a row's number"
        elif has_vectors:
            doubts[name] = "is one number beside a vector"
        elif are_whole[at] and is_outer and np.ptp(block) > 0:
            doubts[name] = "has whole numbers beside real ones, as a class does"
    return doubts


def no_message(columns: Columns, may_be_symbols: bool) -> Error:
    """`may_be_symbols` says whether --symbols would make a message of all the columns."""
    has = "the columns" if columns.has_names else "no header, and the columns"
    bare = " If each cell is one symbol, give --symbols=words." if may_be_symbols else ""
    return Error(
        f"{columns.source} has no column named 'message'. It has {has} "
        f"{listed(columns.cells, 40)}. Name the message's with --message.{bare} If a row is not "
        "one meaning with its message, read it in Python, and call "
        "emjax.measure(meanings, messages)."
    )
