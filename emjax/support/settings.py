"""Frozen, validated settings. Flags, help and result columns all derive from these classes."""

import dataclasses
import difflib
import functools
import inspect
import math
import os
import shlex
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np

from emjax.support import paths
from emjax.support.errors import Error
from emjax.support.floats import short_float
from emjax.support.frozen import set_fields

# The numbers travel to the device as int32 and float32.
_LARGEST = {int: 2**31 - 1, float: 3e38}
_SMALLEST = 1.2e-38
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


@dataclasses.dataclass(frozen=True)
class Spec:
    """What a setting means and allows. Its type is that of its default.

    Attributes:
        sweepable: whether it takes a list of values.
        raisable: whether it may grow when a work directory is resumed.
        stored: false for a place on this machine, which is no part of a result.
        applies: a function of all the settings, which says whether this one has any effect.
        needs: the flags that make it apply, if it is a mistake to give it without them.
        static: true for a float that sets a shape, so that each value is compiled apart.
        off: a value of a float that leaves work out of the step, and so is compiled apart.
        optional: true for text such as a path, which is empty if it is not given.
        read: turns the flag's name and a value, which may be a matrix, into the text that is kept.
        restore: for a setting that stands for a user's file, makes its value again from what a
            work directory keeps, which is what the value's `as_json()` gave.
        section: its title in --help. A setting has one if, and only if, it comes in a group.
    """

    default: Any
    help: str
    choices: tuple[str, ...] = ()
    least: float = 0
    most: float = math.inf
    sweepable: bool = True
    raisable: bool = False
    stored: bool = True
    applies: Callable[[Any], bool] = lambda settings: True
    needs: str = ""
    static: bool = False
    off: float | None = None
    optional: bool = False
    read: Callable[[str, Any], str] | None = None
    restore: Callable[..., Any] | None = None
    section: str = ""

    def parse(self, name: str, value: Any) -> Any:
        """`value`, perhaps a flag's text, in the setting's type."""
        kind, value = type(self.default), self.read(name, value) if self.read else value
        if kind in _LARGEST:
            return self._number(name, value, kind)
        if kind is bool:
            if (truth := _TRUTHS.get(str(value).strip().lower())) is None:
                raise Error(f"--{name}={value} is neither true nor false.")
            return truth
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if self.choices:
            value = value.strip() if isinstance(value, str) else value
            if value not in self.choices:
                raise Error(f"--{name}={value} is unknown: choose from {', '.join(self.choices)}.")
        if not isinstance(value, kind):
            raise Error(f"--{name}={value!r} should be a {kind.__name__}.")
        if not paths.is_text(value):
            raise Error(f"--{name}={value!a} has bytes that are no text.")
        return value

    def _number(self, name: str, value: Any, kind: type) -> Any:
        try:
            number = math.nan if isinstance(value, bool | np.bool_) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or (kind is int and not number.is_integer()):
            wanted = "a whole number" if kind is int else "a finite number"
            raise Error(f"--{name}={value} is not {wanted}.")
        if number < self.least:
            raise Error(f"--{name}={value} is too small: the least is {self.least}.")
        if number > (most := min(self.most, _LARGEST[kind])):
            raise Error(f"--{name}={value} is too large: the most is {most}.")
        if 0 < abs(number) < _SMALLEST:
            raise Error(f"--{name}={value} is too close to 0, and would be taken for it.")
        return kind(number)

    def parse_list(self, name: str, given: Any) -> list[Any]:
        """The distinct values of a list, a comma list or one value, in a fixed order."""
        if isinstance(given, str):
            given = given.split(",") if self.stored else [given]
        several = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
        several = several and not (self.read and _is_matrix(given))
        values = {self.parse(name, value) for value in (given if several else [given])}
        if not values:
            raise Error(f"--{name} has no value.")
        if len(values) > 1 and not (self.sweepable and self.stored):
            raise Error(f"--{name} takes one value, not a list.")
        return sorted(values, key=self.choices.index if self.choices else None)


def _is_matrix(given: Any) -> bool:
    is_table = isinstance(given, list | tuple) and all(isinstance(x, list | tuple) for x in given)
    return is_table or getattr(given, "ndim", 0) == 2


def setting(default: Any, help: str, **rules: Any) -> Any:
    """A field of an experiment, which becomes a flag and a column of the results.

    Args:
        default: a whole number, a float, a bool or a string. It gives the setting its type.
        help: what the flag's help says.
        **rules: `least` and `most` bound a number. Any other field of `Spec` is allowed too.
    """
    if isinstance(default, np.generic):
        default = short_float(default) if isinstance(default, np.floating) else default.item()
    if not isinstance(default, int | float | str):
        raise Error(
            f"The setting with the default {default!r} needs a whole number, a float, a bool or a "
            "string instead, so that it can be a flag and be stored. For a tuple, use a setting "
            "for each part. For None, use extend.choice or a number that stands for none."
        )
    return dataclasses.field(default=default, metadata={"spec": Spec(default, help, **rules)})


def choice(choices: str | Iterable[str], help: str, **rules: Any) -> Any:
    """A setting with named values, given as a list or as one string with spaces between them.

    The first is the default, unless `default=` names another.
    """
    names = tuple(choices.split() if isinstance(choices, str) else choices)
    if not names or not all(isinstance(name, str) and "," not in name for name in names):
        raise Error(f"The choices {choices!r} must be strings with no commas.")
    if (default := rules.pop("default", names[0])) not in names:
        raise Error(f"The default {default!r} is not among the choices {', '.join(names)}.")
    return setting(default, help, choices=names, **rules)


def adjusted(**rules: Any) -> Any:
    """An inherited setting with other `rules`, such as its `help`, its `choices` or `applies`."""
    return dataclasses.field(metadata={"adjusted": rules})


_SECTIONS: dict[type, str] = {}
Function = TypeVar("Function", bound=Callable[..., Any])


def once_a_class(function: Function) -> Function:
    """`functools.cache` for a function of classes. mypy takes a dataclass for unhashable there."""
    return cast(Function, functools.cache(function))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A dataclass of settings. In a subclass, `width = 32` gives a setting a new default.

    A setting that does not apply falls back to its default, so that equal runs are equal. The class
    has no names of its own, so that a subclass may use any. With the keyword `section`, a subclass
    is a *group*, which other classes inherit their settings from.
    """

    def __init_subclass__(cls, section: str = "") -> None:
        _SECTIONS[cls] = section
        for name, field in vars(cls).items():
            if isinstance(field, dataclasses.Field) and "adjusted" in field.metadata:
                field.default = field.metadata["adjusted"].get(
                    "default", inherited(cls)[name].default
                )

    def __new__(cls, *args: Any, **given: Any) -> Self:
        # The dataclass's `__init__` does not know of defaults that have no annotation.
        defaults = {name: spec.default for name, spec in specs_of(cls).items() if name not in given}
        set_fields(self := super().__new__(cls), __defaults__=defaults)
        return self

    def __post_init__(self) -> None:
        specs, defaults = specs_of(type(self)), vars(self).pop("__defaults__", {})
        given = {name: getattr(self, name) for name in specs if name not in defaults}
        set_fields(self, **defaults, **{x: specs[x].parse(x, given[x]) for x in given})
        for name, spec in specs.items():
            if not spec.applies(self):
                set_fields(self, **{name: spec.default})


@once_a_class
def specs_of(kind: type) -> types.MappingProxyType[str, Spec]:
    """What each setting of a class means and allows, by its name."""
    if any(isinstance(value, dataclasses.Field) for value in vars(kind).values()):
        raise Error(f"{kind.__name__} needs @dataclass(frozen=True, kw_only=True).")
    return types.MappingProxyType(_collected(kind.__mro__))


def inherited(kind: type) -> dict[str, Spec]:
    """The settings that a class has from its bases. It need not be a dataclass yet."""
    return _collected(kind.__mro__[1:])


def _collected(classes: Sequence[type]) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    for kind in reversed(classes):
        fields = _own_fields(kind)
        for name in dict(vars(kind)) | fields:
            old, rules = specs.get(name), fields[name].metadata if name in fields else {}
            if "spec" in rules:
                new = rules["spec"]
                specs[name] = dataclasses.replace(
                    new, section=new.section or _SECTIONS.get(kind, "")
                )
            elif old and "adjusted" in rules:
                specs[name] = dataclasses.replace(old, **rules["adjusted"])
            elif old and name in vars(kind):
                specs[name] = _with_default(old, kind, name)
            elif name in fields and not old:
                raise Error(
                    f"{kind.__name__}.{name} needs = extend.setting(default, help) to be a "
                    "setting, or no annotation to be a constant."
                )
    return specs


def _own_fields(kind: type) -> dict[str, dataclasses.Field]:
    """The dataclass fields that `kind` declares itself."""
    if "__dataclass_fields__" not in vars(kind):
        return {}
    annotated = inspect.get_annotations(kind)
    return {field.name: field for field in dataclasses.fields(kind) if field.name in annotated}


def applies(settings: Settings, name: str) -> bool:
    """Whether the setting `name` has any effect, beside the others."""
    return specs_of(type(settings))[name].applies(settings)


def assigned(kind: type, base: type) -> set[str]:
    """The settings to which `kind`, or a class between it and `base`, gives a new default."""
    between = kind.__mro__[: kind.__mro__.index(base)]
    return {name for each in between for name in vars(each) if name in specs_of(kind)}


@dataclasses.dataclass(frozen=True)
class Values:
    """The values of some settings, without the class that declared them.

    Attributes:
        specs: what each setting means and allows.
        by_name: the value of each.
        applying: the stored settings that have an effect, beside the others.
    """

    specs: Mapping[str, Spec]
    by_name: Mapping[str, Any]
    applying: frozenset[str]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        specs = specs_of(type(settings))
        applying = frozenset(
            n for n, spec in specs.items() if spec.stored and spec.applies(settings)
        )
        return cls(specs, {name: getattr(settings, name) for name in specs}, applying)

    def __getitem__(self, name: str) -> Any:
        return self.by_name[name]

    @property
    def stored_specs(self) -> dict[str, Spec]:
        return {name: spec for name, spec in self.specs.items() if spec.stored}

    def columns(self) -> dict[str, Any]:
        """Every stored setting by name, with None for those that do not apply or are not given."""
        return {
            name: self[name]
            if name in self.applying and (self[name] or not spec.optional)
            else None
            for name, spec in self.stored_specs.items()
        }

    def applicable(self) -> dict[str, Any]:
        """The columns that are not empty."""
        return {name: value for name, value in self.columns().items() if value is not None}


def _with_default(spec: Spec, kind: type, name: str) -> Spec:
    try:
        return dataclasses.replace(spec, default=spec.parse(name, vars(kind)[name]))
    except Error as error:
        raise Error(
            f"{kind.__name__}.{name} is the default of a setting, and {error} If it is not meant "
            "for emjax, rename it."
        ) from None


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean --{close[0]}?" if close else ""
            raise Error(f"--{name} is not a setting.{hint}")


def as_flag(name: str, values: Iterable[Any]) -> str:
    return f"--{name}={','.join(map(str, values))}"


def assignments(flag: str, text: str) -> dict[str, str]:
    """The names and values in words of the form NAME=VALUE, which are quoted as in a shell."""
    try:
        words = [word.removeprefix("--").partition("=") for word in shlex.split(text)]
    except ValueError as error:
        raise Error(f"--{flag} cannot be read at {text.strip()!r}: {error}.") from None
    found: dict[str, str] = {}
    for name, equals, value in words:
        if not (name and equals):
            raise Error(f"--{flag} takes words of the form NAME=VALUE, and has {name + equals!r}.")
        if name in found:
            raise Error(f"--{flag} names {name} twice in {text.strip()!r}.")
        found[name] = value
    return found
