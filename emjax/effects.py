"""Finds the built-in settings that a user's own methods have left without any effect.

A class with its own optimiser has no use for --optimizer, and results must not record one. A
setting has an effect if another value gives another computation. Most are soon seen to, because
another value gives other parts. Only the rest are tried by tracing.
"""

import dataclasses
import functools
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from emjax.errors import Error
from emjax.experiment import Experiment, built_in_base
from emjax.settings import Spec, as_flag
from emjax.sweep.compilation import Compilation
from emjax.sweep.grid import Sweep
from emjax.terminal import say


def unused_settings(points: Sequence[Experiment], compilations: Sequence[Compilation]) -> list[str]:
    """Those that apply to some of `points`, and change none. Each point has its compilation."""
    if not points[0].replaced_parts():
        return []
    specs, built_in = points[0].stored_specs(), built_in_base(type(points[0])).specs()
    names = [name for name, spec in specs.items() if name in built_in and spec.sweepable]
    unused = [name for name in names if any(map(specs[name].applies, points))]
    for compilation, point in dict(zip(compilations, points, strict=True)).items():
        applying = [name for name in unused if specs[name].applies(point)]
        used = set(_used(point, compilation, applying))
        unused = [name for name in unused if name not in used]
    return unused


def check_flags(sweep: Sweep, unused: Sequence[str], stored: Mapping[str, list[Any]]) -> None:
    """Refuses to train the same runs for several values, unless they are `stored` already."""
    methods = ", ".join(f"{name}()" for name in sweep.points[0].replaced_parts())
    cause = f"{sweep.experiment.__name__} has its own {methods}"
    for name in unused:
        if name in sweep.varied and stored.get(name) != sweep.axes[name]:
            raise Error(
                f"{as_flag(name, sweep.axes[name])} would train the same runs again: {cause}, "
                f"and nothing there uses self.{name}. Use it there, or give one value."
            )
    if ignored := [f"--{name}" for name in unused if name in sweep.given]:
        say(f"{cause}, so training does not use these, nor record them: {' '.join(ignored)}.")


def _used(point: Experiment, compilation: Compilation, names: list[str]) -> Iterator[str]:
    """Those of `names` that change what `point` computes, or that might."""
    yield from (name for name in names if name in compilation.used_numbers)
    specs, parts, doubtful = point.specs(), _parts_with(point, {}), {}
    for name in (name for name in names if name not in compilation.traced):
        others = _other_values(specs[name], getattr(point, name))
        if others and parts and all(_parts_with(point, {name: x}) == parts for x in others):
            doubtful[name] = others[0]
        else:
            yield name
    yield from _read_while_tracing(point, compilation, list(doubtful.items()))


def _other_values(spec: Spec, value: Any) -> list[Any]:
    """Free text, such as a path, has none that could be tried."""
    if spec.choices:
        return [choice for choice in spec.choices if choice != value]
    if isinstance(value, str):
        return []
    return [value + 1 if isinstance(value, int) else value / 2 or 0.5]


def _parts_with(point: Experiment, changes: dict[str, Any]) -> Any:
    """What the parts hold with these other values, or None if they cannot be made."""
    try:
        return _contents(point.with_traced(changes)._parts_of_runs(), ())
    except Exception:  # Nothing has checked the other values, and whatever fails on one uses it.
        return None


def _read_while_tracing(
    point: Experiment, compilation: Compilation, changes: list[tuple[str, Any]]
) -> list[str]:
    """A user's function may read a setting only when it is called. Usually none does."""
    if not changes:
        return []
    try:
        other = Compilation(point.with_traced(dict(changes)), compilation.traced)
        if other.computations == compilation.computations:
            return []
    except Exception:  # As above.
        pass
    if len(changes) == 1:
        return [changes[0][0]]
    halves = changes[: len(changes) // 2], changes[len(changes) // 2 :]
    return [name for half in halves for name in _read_while_tracing(point, compilation, half)]


def _contents(value: Any, enclosing: tuple[int, ...]) -> Any:
    """The numbers and the text that some parts hold, in their fields and in their closures."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return value.shape, value.flat[:1000].tobytes()
    held: Any = ()
    if isinstance(value, Mapping):
        held = value.items()
    elif isinstance(value, list | tuple):
        held = value
    elif isinstance(value, functools.partial):
        held = value.func, value.args, value.keywords
    elif isinstance(value, types.FunctionType):
        cells = (x.cell_contents for x in value.__closure__ or () if x != types.CellType())
        held = value.__qualname__, *cells
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | Experiment):
        held = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    inner = () if id(value) in enclosing else held
    return type(value).__name__, [_contents(x, (*enclosing, id(value))) for x in inner]
