"""What one cell holds: a word, a number, or a list as Python, NumPy, PyTorch or JAX prints it."""

import ast
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

Words = tuple[str, ...]

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
PRINTED = re.compile(r"[\w.]*[\[(].*[\])]", re.DOTALL)
NO_VALUES = {
    "",
    "na",
    "n/a",
    "nan",
    "null",
    "<na>",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#num!",
    "#name?",
}
TRUTHS = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}
_WHOLE = re.compile(r"-?\d+\.0+")
_SCIENTIFIC = re.compile(r"-?\d\.\d+e[-+]\d\d")

_WRAPPER = r"(?:(?:\w+\.)*(?:[tT]ensor|\w*[aA]rray)|np\.\w+)\("
_OPENS = re.compile(rf"{_WRAPPER}|[\[(]")
_INTEGERS = re.compile(r"\[[-\d\s,]*\]")
_TOKEN = re.compile(
    rf"""(?P<option>\w+=(?:\([^)]*\)|[^,)]*))|(?P<open>{_WRAPPER}|[\[(])|(?P<close>[\])])"""
    r"""|(?P<quoted>b?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))|(?P<bare>[^\s,\[\]()]+)"""
)
_CONSTANTS = {"True", "False", "true", "false", "nan", "inf", "-inf"}
_DEEPEST = 32


class Unreadable(ValueError):
    """What is wrong with a cell. Whoever catches it knows the file and the line."""


@functools.lru_cache(2**16, typed=True)
def word(value: Any) -> str:
    """A value as text, with one spelling for a whole number, which some tools write as 3.0."""
    text = str(value).strip()
    if "." in text and _WHOLE.fullmatch(text):
        return text.partition(".")[0]
    if _SCIENTIFIC.fullmatch(text) and float(text).is_integer():  # as numpy.savetxt writes it
        return str(int(float(text)))
    return text


def is_missing(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value)


def parse(cell: Any) -> Any:
    """The cell's nested lists, if it has or prints any, or else its value."""
    if isinstance(cell, str):
        text = cell.strip()
        if text.startswith("{"):
            return _dictionary(text)
        if _INTEGERS.fullmatch(text):
            return text[1:-1].replace(",", " ").split()
        return _printed(text) if _OPENS.match(text) else text
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    if isinstance(cell, list | tuple) and not set(map(type, cell)) <= {int, float, str}:
        return [item if isinstance(item, str) else parse(item) for item in cell]
    return list(cell) if isinstance(cell, tuple) else cell


def split(text: str) -> list[str]:
    """The values of a text, between spaces or commas."""
    return text.replace(",", " ").split()


def counts_rows(column: Sequence[Any]) -> bool:
    """Whether it is 0, 1, 2 and so on, or the same from 1."""
    first = word(column[0])
    return (
        len(column) > 2
        and first in ("0", "1")
        and all(word(x) == str(n) for n, x in enumerate(column, int(first)))
    )


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _dictionary(text: str) -> Any:
    try:
        return [parse(value) for _, value in sorted(ast.literal_eval(text).items())]
    except (ValueError, SyntaxError, TypeError, AttributeError, MemoryError, RecursionError):
        return text


def _printed(text: str) -> Any:
    """The list that `text` prints. Words that merely have brackets come back as they are."""
    if text[0] == "(" and "," not in text and text != "()":
        return text
    stack: list[tuple[str, list[Any]]] = [("", [])]
    has_words, depth, is_cut = False, 0, False
    for token in _TOKEN.finditer(text):
        kind, piece = token.lastgroup, token[0]
        opener, items = stack[-1]
        if kind == "open" and len(stack) < _DEEPEST:
            stack.append((piece, []))
            depth = max(depth, sum(len(opener) == 1 for opener, _ in stack))
        elif len(stack) == 1 or kind == "open":
            return text
        elif kind == "close":
            stack.pop()
            stack[-1][1].extend([items] if len(opener) == 1 else items[:1])
        elif kind == "quoted":
            items.append(piece.removeprefix("b")[1:-1])
        elif piece == "...":
            is_cut = True
        elif kind == "bare" or len(opener) == 1:  # An option such as dtype=int32 is no value.
            is_value = piece in _CONSTANTS or NUMBER.fullmatch(piece)
            has_words |= not is_value and piece not in ("None", "null")
            piece += "0" * bool(is_value and piece.endswith("."))
            items.append(None if piece in ("None", "null") else piece)
    found = stack[0][1]
    if len(stack) > 1 and not has_words and re.search(r"[\d'\"]", text):
        raise Unreadable(f"the list {text!r:.60} is not closed.")
    if len(stack) > 1 or len(found) != 1 or (has_words and (depth > 1 or len(found[0]) == 1)):
        return text
    if is_cut:
        raise Unreadable(
            f"{text!r:.60} was printed with '...' for some of its values. Save it with .tolist()."
        )
    return found[0]
