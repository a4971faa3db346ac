"""The one place that writes into frozen dataclasses, past their own checks."""

from typing import Any, TypeVar

Frozen = TypeVar("Frozen")


def set_fields(value: Any, **fields: Any) -> None:
    """Sets attributes of an object that is still being made."""
    vars(value).update(fields)


def with_fields(value: Frozen, **fields: Any) -> Frozen:
    """A copy with other attributes. Unlike `dataclasses.replace`, this runs no `__init__`."""
    copy = object.__new__(type(value))
    set_fields(copy, **vars(value) | fields)
    return copy
