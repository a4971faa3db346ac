"""Values as text that neither a terminal nor a spreadsheet takes for a command."""

import re
from collections.abc import Callable, Sequence

# The control characters but for the tab and the line feed, and those that reverse the direction.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SIGNED_NUMBER = re.compile(r"[-+][\d.]*(e[-+]\d+)?")


def printable(text: str) -> str:
    """`text` with each control character spelt as in Python's source, such as \\x1b."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def in_full(value: object) -> str:
    """`value` as text, with all its digits."""
    return "-" if value is None else printable(str(value))


def as_shown(value: object) -> str:
    """`value` for a person to read. A long float, as a search draws them, has four digits."""
    if isinstance(value, float) and value != float(f"{value:.6g}"):
        value = float(f"{value:.4g}")
    return in_full(value)


def writer_for(values: Sequence[object]) -> Callable[[object], str]:
    """`as_shown`, unless its rounding would make two of these `values` read alike."""
    stay_apart = len(set(map(as_shown, values))) == len(set(map(in_full, values)))
    return as_shown if stay_apart else in_full


def as_cell(text: str) -> str:
    """`text` for a CSV file. An apostrophe keeps a spreadsheet from running it as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    return printable(f"'{text}" if is_formula and not _SIGNED_NUMBER.fullmatch(text) else text)
