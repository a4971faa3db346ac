"""Asks a module which shortcuts it has. Each gives the numbers of the plain way, for less work."""

from collections.abc import Sequence
from typing import Any


def offers(module: Any, shortcut: str, in_place_of: Sequence[str]) -> bool:
    """Whether `module` has the attribute `shortcut`, and it still stands for those methods.

    It does not if a subclass has overridden one of them, and has left the shortcut as it was.
    """
    for kind in type(module).__mro__:
        if shortcut in vars(kind):
            return True
        if any(name in vars(kind) for name in in_place_of):
            return False
    return False


def scores_tables(listener: Any) -> bool:
    """Whether a listener scores each candidate alone, and so can score a table of them once."""
    return offers(listener, "score_table", in_place_of=("__call__",))


def for_one_hot(module: Any) -> Any:
    """`module`, as it is when each part of its objects is one-hot, if it has a use for that."""
    return module.for_one_hot() if hasattr(module, "for_one_hot") else module


def has_gate(module: Any) -> bool:
    """Whether its `attention_gate` makes it attend with 1, and average an object's parts with 0.

    A subclass may have changed any of what that rests on, so it must say so itself.
    """
    return bool(vars(type(module)).get("has_gate")) and module.pooling in ("none", "average")
