"""Checks on the values that a user's own code returns. They look at shapes, so work under jit."""

import inspect
import numbers
from collections.abc import Mapping
from typing import Any

from emjax.support.errors import Error


def describe(value: Any) -> str:
    """What `value` is, in words that fit after "It gave"."""
    if isinstance(value, type):
        return f"the class {value.__name__}, not an instance of it"
    if hasattr(value, "shape"):
        return f"an array of the shape {list(value.shape)}"
    if isinstance(value, tuple | list | Mapping):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"a value of the type {type(value).__name__}"


def check_shape(value: Any, what: str, **axes: int | None) -> None:
    """Raises `Error` unless `value` is an array with these named axes. None allows any size.

    `what` starts the message, as in "The term 'mine' must give one number".
    """
    shape = getattr(value, "shape", () if isinstance(value, numbers.Real) else None)
    fits = shape is not None and len(shape) == len(axes)
    if fits and all(size in (None, n) for size, n in zip(axes.values(), shape or (), strict=True)):
        return
    sizes = ", ".join(name if size is None else str(size) for name, size in axes.items())
    wanted = f" [{', '.join(axes)}], here [{sizes}]" if axes else ""
    raise Error(f"{what}{wanted}. It gave {describe(value)}.")


def check_objects(value: Any, what: str, count: int | None = None) -> None:
    """Raises `Error` unless `value` has an array of any shape for each of `count` objects."""
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) < 2 or count not in (None, shape[0]):
        here = "" if count is None else f", where n is {count}"
        raise Error(
            f"{what} an array for each of n objects, such as [n, features], [n, parts, features] "
            f"or [n, height, width, channels]{here}. It gave {describe(value)}."
        )


def is_zero(number: Any) -> bool:
    """Whether `number` is known to be 0, so that its work can be left out. A tracer never is."""
    return isinstance(number, numbers.Real) and number == 0


def takes(function: Any, count: int) -> bool:
    """Whether `function` can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        pass
    return not isinstance(function, type)
