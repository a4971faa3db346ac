"""Frozen, validated settings. Flags, help and result columns all derive from these classes."""

import dataclasses
import difflib
import math
import os
from collections.abc import Callable, Iterable
from typing import Any

from emjax.errors import Error

# The numbers travel to the device as int32 and float32.
_LARGEST = {int: 2**31 - 1, float: 3e38}


@dataclasses.dataclass(frozen=True)
class Spec:
    """What a setting means and allows. Its type is that of its default."""

    default: Any
    help: str
    choices: tuple[str, ...] = ()
    least: float = 0
    most: float = math.inf
    sweepable: bool = True
    raisable: bool = False  # may grow when a work directory is resumed
    stored: bool = True  # false for a place on this machine, which is no part of a result
    applies: Callable[[Any], bool] = lambda settings: True
    needs: str = ""  # the flags that make it apply, if it is a mistake to give it without them

    def parse(self, name: str, value: Any) -> Any:
        """`value`, perhaps a flag's text, in the setting's type."""
        kind = type(self.default)
        if kind in _LARGEST:
            return self._number(name, value, kind)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if self.choices:
            value = value.strip() if isinstance(value, str) else value
            if value not in self.choices:
                raise Error(f"--{name}={value} is unknown: choose from {', '.join(self.choices)}.")
        if not isinstance(value, kind):
            raise Error(f"--{name}={value!r} should be a {kind.__name__}.")
        return value

    def _number(self, name: str, value: Any, kind: type) -> Any:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or (kind is int and not number.is_integer()):
            wanted = "a whole number" if kind is int else "a finite number"
            raise Error(f"--{name}={value} is not {wanted}.")
        if number < self.least:
            raise Error(f"--{name}={value} is too small: the least is {self.least}.")
        if number > (most := min(self.most, _LARGEST[kind])):
            raise Error(f"--{name}={value} is too large: the most is {most}.")
        return kind(number)

    def parse_list(self, name: str, given: Any) -> list[Any]:
        """The distinct values of a list, a comma list or one value, in a fixed order."""
        if isinstance(given, str):
            given = given.split(",") if self.stored else [given]
        values = {self.parse(name, v) for v in (given if isinstance(given, Iterable) else [given])}
        if not values:
            raise Error(f"--{name} has no value.")
        if len(values) > 1 and not (self.sweepable and self.stored):
            raise Error(f"--{name} takes one value, not a list.")
        return sorted(values, key=self.choices.index if self.choices else None)


def setting(default: Any, help: str, **rules: Any) -> Any:
    """A field of a `Settings` class. `rules` are the other fields of `Spec`."""
    return dataclasses.field(default=default, metadata={"spec": Spec(default, help, **rules)})


def choice(choices: str, help: str, **rules: Any) -> Any:
    """A setting with named values, separated by spaces. The first is the default, unless given."""
    names = tuple(choices.split())
    return setting(rules.pop("default", names[0]), help, choices=names, **rules)


def like(owner: "type[Settings]", name: str, **changes: Any) -> Any:
    """A field that is `owner`'s setting `name`, but for `changes` to its `Spec`."""
    return setting(**vars(owner.specs()[name]) | changes)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A setting that does not apply falls back to its default, so that equal runs are equal."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.parse(name, getattr(self, name)))
        for name, spec in self.specs().items():
            if not spec.applies(self):
                object.__setattr__(self, name, spec.default)
        self.check()

    def check(self) -> None:
        """Raises `Error` if the settings contradict one another."""

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        if any(isinstance(value, dataclasses.Field) for value in vars(cls).values()):
            raise Error(f"{cls.__name__} needs @dataclass(frozen=True, kw_only=True).")
        return {field.name: field.metadata["spec"] for field in dataclasses.fields(cls)}

    @classmethod
    def stored_specs(cls) -> dict[str, Spec]:
        return {name: spec for name, spec in cls.specs().items() if spec.stored}

    def columns(self) -> dict[str, Any]:
        """Every stored setting by name, with None for those that do not apply."""
        specs = self.stored_specs().items()
        return {name: getattr(self, name) if s.applies(self) else None for name, s in specs}

    def applicable(self) -> dict[str, Any]:
        return {name: value for name, value in self.columns().items() if value is not None}


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean --{close[0]}?" if close else ""
            raise Error(f"--{name} is not a setting.{hint}")


def as_flag(name: str, values: Iterable[Any]) -> str:
    return f"--{name}={','.join(map(str, values))}"
