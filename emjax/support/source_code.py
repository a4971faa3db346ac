"""Digests of source code, by which an edit is told when an upgrade has changed every trace.

In the files of an experiment's classes, a function counts without its comments and docstrings, and
with all that it names. Any other file counts as a whole. Libraries count by their versions, which
are recorded elsewhere.
"""

import ast
import dataclasses
import dis
import functools
import inspect
import os
import site
import sys
import sysconfig
import textwrap
import types
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from emjax.support.digests import closure_of, digest, parts_of
from emjax.support.settings import Settings, specs_of

PREFIX = "source:"
"""Each digest starts with this. Those of emjax 0.3.0 and before, which had another form, do not."""

_LIBRARY_FOLDERS = tuple(
    os.path.join(os.path.realpath(folder), "")
    for folder in (
        *map(sysconfig.get_path, ("stdlib", "platstdlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)

# What Python, dataclasses and Flax put into a class. It differs between their versions.
_GENERATED = {"name", "parent", "scope", "_state", "_parent_ref", "_abc_impl", "_id"}
_WRAPPED = ("__func__", "__wrapped__", "fget", "func")  # Methods, decorators and properties.


def digest_of_source(value: Any, owner: type = object) -> str | None:
    """None if `value` reaches no code that can be edited. `owner` is the experiment's class."""
    files = {x.__module__ for x in owner.__mro__} | {getattr(_unwrapped(value), "__module__", "")}
    packages = {x.__module__.partition(".")[0] for x in owner.__mro__[:-1]}
    seen: dict[int, Any] = {}  # Holding each value keeps its id unique.
    edited: list[Any] = []

    def parts(value: Any) -> list[Any]:
        if isinstance(value, Settings) or (id(value) in seen and not isinstance(value, tuple)):
            return []  # A work directory has the settings' values.
        seen[id(value)] = value
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if (inner := _unwrapped(value)) is not value:
            return [inner, getattr(value, "__self__", None)]
        if not isinstance(value, types.FunctionType | types.ModuleType | type):
            return _state_of(value)
        module = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
        if not _can_be_edited(module, packages):
            held = closure_of(value).values() if isinstance(value, types.FunctionType) else ()
            numbers = (x for x in held if isinstance(x, float | tuple | types.FunctionType))
            return [value.__name__, *numbers]  # Such as the rate that `optax.adam` holds.
        edited.append(value)
        if isinstance(value, types.ModuleType) or module not in files:
            return sorted(_texts(module, packages, set()))
        return _members(value) if isinstance(value, type) else _reached(value, owner, packages)

    found = digest(value, parts)
    return PREFIX + found if edited else None


def names_read(kind: type, methods: Iterable[str], but: Collection[str] = ()) -> set[str]:
    """The names in some `methods` of a class, and in the methods and helpers that those call.

    It does not look into the other methods that `but` names.
    """
    found, waiting = set[str](), [inspect.getattr_static(kind, name) for name in methods]
    while waiting:
        if isinstance(function := _unwrapped(waiting.pop()), types.FunctionType):
            new = _names(function.__code__) - found
            found |= new
            waiting += [vars(x)[n] for x in kind.__mro__ for n in new - {*but} if n in vars(x)]
            helpers = (function.__globals__.get(name) for name in new)
            waiting += [x for x in helpers if _can_be_edited(getattr(x, "__module__", ""), ())]
    return found


def _can_be_edited(module: str, packages: Collection[str]) -> bool:
    """An installed package is a library, unless it is among the experiment's own `packages`."""
    package, path = (
        str(module).partition(".")[0],
        getattr(sys.modules.get(module), "__file__", None),
    )
    if package == __package__.partition(".")[0] or package in sys.builtin_module_names:
        return False
    is_installed = path and os.path.realpath(path).startswith(_LIBRARY_FOLDERS)
    return package in (*packages, "__main__") or not is_installed


def _unwrapped(value: Any) -> Any:
    wrappers = (x for x in _WRAPPED if inspect.getattr_static(value, x, None) is not None)
    is_wrapper = (
        callable(value) or inspect.isdatadescriptor(value) or inspect.ismethoddescriptor(value)
    )
    name = next(wrappers, None) if is_wrapper and not isinstance(value, type) else None
    return value if name is None else _unwrapped(getattr(value, name))


def _state_of(value: Any) -> list[Any]:
    """A library may add fields to a dataclass, so those that have their defaults do not count."""
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if dataclasses.is_dataclass(value):
        fields = (x for x in dataclasses.fields(value) if x.name not in _GENERATED)
        given = ((x.name, getattr(value, x.name, x.default), x.default) for x in fields)
        return [
            type(value),
            {n: x for n, x, usual in given if callable(x) or digest(x) != digest(usual)},
        ]
    is_key = str(getattr(value, "dtype", "")).startswith("key")  # It prints its numbers.
    if is_key or isinstance(value, np.dtype | range | slice | complex | os.PathLike):
        return [str(value)]
    if hasattr(type(value), "__array__"):  # Such as a DataFrame.
        return [np.asarray(value).tolist()]
    is_plain = isinstance(value, types.SimpleNamespace) or _can_be_edited(
        type(value).__module__, ()
    )
    return [type(value), getattr(value, "__dict__", {})] if is_plain else parts_of(value)


def _members(kind: type) -> list[Any]:
    """Those of an experiment count only where a function names them."""
    own = {
        name: x
        for name, x in vars(kind).items()
        if name not in _GENERATED and (not name.startswith("__") or _source_of(_unwrapped(x)))
    }
    return [] if issubclass(kind, Settings) else [kind.__bases__, own]


def _reached(function: types.FunctionType, owner: type, packages: Collection[str]) -> list[Any]:
    """What a function says, its defaults, and the values of all that it names."""
    names = sorted(_names(function.__code__))
    classes = [x for x in owner.__mro__ if _can_be_edited(x.__module__, packages)]
    settings = specs_of(owner) if issubclass(owner, Settings) else ()
    attributes = [vars(x)[n] for x in classes for n in names if n in vars(x) and n not in settings]
    said = _source_of(function) or _compiled(function.__code__)
    variables = {
        n: function.__globals__[n] for n in _globals(function.__code__) if n in function.__globals__
    }
    return [
        said,
        function.__defaults__,
        function.__kwdefaults__,
        variables,
        closure_of(function),
        attributes,
    ]


def _texts(module: str, packages: Collection[str], seen: set[str]) -> Iterator[bytes]:
    """The file of a module, and those of the modules that it imports."""
    if module in seen or not _can_be_edited(module, packages) or module not in sys.modules:
        return
    seen.add(module)
    if os.path.isfile(path := getattr(sys.modules[module], "__file__", None) or ""):
        yield Path(path).read_bytes()
    for value in list(vars(sys.modules[module]).values()):
        if isinstance(value, types.ModuleType):
            yield from _texts(value.__name__, packages, seen)
        elif isinstance(value, types.FunctionType | type):
            yield from _texts(value.__module__, packages, seen)


def _nested(code: types.CodeType) -> list[types.CodeType]:
    inner = (x for x in code.co_consts if isinstance(x, types.CodeType))
    return [code, *(x for each in inner for x in _nested(each))]


def _names(code: types.CodeType) -> set[str]:
    """Its attributes and global variables, and its strings, which `getattr` may be given."""
    return {
        x for own in _nested(code) for x in (*own.co_names, *own.co_consts) if isinstance(x, str)
    }


def _globals(code: types.CodeType) -> set[str]:
    steps = (x for own in _nested(code) for x in dis.get_instructions(own))
    return {x.argval for x in steps if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _compiled(code: types.CodeType) -> list[Any]:
    """What stands for a function that has no source. It holds for one version of Python."""
    return [
        (x.co_code, x.co_names, [y for y in x.co_consts if not inspect.iscode(y)])
        for x in _nested(code)
    ]


def _source_of(function: Any) -> Any:
    """Its syntax, or None. A lambda amid other code has the text of its line."""
    try:
        text = textwrap.dedent(inspect.getsource(function.__code__))
        return _syntax(ast.parse(text).body)
    except SyntaxError:
        return text.strip()
    except (AttributeError, OSError, TypeError):
        return None


def _syntax(node: Any) -> Any:
    """Without docstrings and annotations, and without the empty fields that newer Pythons add."""
    if isinstance(node, list):
        return [_syntax(x) for x in node if not _is_docstring(x)]
    if not isinstance(node, ast.AST):
        return repr(node)
    unread = ("annotation", "returns", "type_comment", "kind")
    fields = ((name, x) for name, x in ast.iter_fields(node) if name not in unread)
    return [type(node).__name__, *([n, _syntax(x)] for n, x in fields if x is not None and x != [])]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
