"""Digests of a user's own code, with all that it reaches: helpers, modules, constants and closures.

Comments, docstrings, layout and the place of a file count for nothing. The code of libraries, emjax
included, counts by its name alone, so a digest outlasts an upgrade.
"""

import ast
import dataclasses
import enum
import functools
import inspect
import linecache
import os
import site
import sys
import sysconfig
import types
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from emjax.digests import digest
from emjax.settings import Settings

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


def digest_of_code(value: Any, owner: type | None = None) -> str:
    """`value` is usually a function. If that is a method of an experiment, `owner` is its class."""
    return digest(_Walk(owner).whole(value))


def names_read_by(value: Any, owner: type | None = None) -> set[str]:
    """The attributes and variables that the user's code in `value` names, or code that it calls."""
    (walk := _Walk(owner)).whole(value)
    return walk.names | walk.texts


def users_attributes(kind: type) -> dict[str, Any]:
    """What `kind` has from a user's classes, whether itself or by inheritance."""
    own = (each for each in reversed(kind.__mro__) if _is_users(each.__module__, kind))
    return {name: value for each in own for name, value in vars(each).items()}


def tree_of_module(name: str) -> ast.Module | None:
    """The syntax of a module's file, if it has one."""
    source = "".join(linecache.getlines(getattr(sys.modules.get(name), "__file__", None) or ""))
    return _parsed(source)[0] if source else None


def _is_users(module: str | None, owner: type | None) -> bool:
    """An installed package is a library, unless the experiment `owner` comes from it."""
    package = (module or "").partition(".")[0]
    if package == "emjax" or package in sys.builtin_module_names:
        return False
    if owner and package in (each.__module__.partition(".")[0] for each in owner.__mro__[:-1]):
        return True
    path = getattr(sys.modules.get(module or ""), "__file__", None)
    return not (path and package != "__main__" and _is_installed(path))


@functools.cache
def _is_installed(path: str) -> bool:
    return os.path.realpath(path).startswith(_LIBRARY_FOLDERS)


class _Walk:
    """Describes a value as nested lists of numbers, text and arrays, which `digest` takes.

    Of a module or an experiment it takes only the attributes that the code names somewhere. So a
    script's plotting is no part of its loss.
    """

    def __init__(self, owner: type | None) -> None:
        self.names: set[str] = set()
        self.texts: set[str] = set()  # Those in closures, which `getattr` may be given.
        self._owner = owner
        self._seen: dict[int, tuple[int, Any]] = {}  # Holding each value keeps its id unique.
        self._namespaces: list[tuple[dict[str, Any], set[str]]] = []

    def whole(self, value: Any) -> list[Any]:
        found = [self._of(value), self._owner and self._of(self._owner)]
        while waiting := [
            (name, attributes[name], done)
            for attributes, done in self._namespaces
            for name in sorted(self.names & attributes.keys() - done)
        ]:
            for name, attribute, done in waiting:
                done.add(name)
                found.append([name, self._of(attribute)])
        return found

    def _of(self, value: Any) -> Any:
        if value is None or isinstance(value, str | bytes | int | float):
            return value
        if isinstance(value, np.dtype | enum.Enum | range | slice | complex | os.PathLike):
            return str(value)
        if isinstance(value, jax.Array) or hasattr(type(value), "__array__"):
            return _of_array(value)
        if isinstance(value, tuple):  # Python shares equal tuples, or not, as it likes.
            return [self._of(x) for x in value]
        if id(value) in self._seen:
            return ["again", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, Mapping):
            return [[self._of(key), self._of(x)] for key, x in value.items()]
        if isinstance(value, list):
            return [self._of(x) for x in value]
        if isinstance(value, set | frozenset):
            return [self._of(x) for x in sorted(value, key=repr)]
        if isinstance(value, types.ModuleType):
            if not _is_users(value.__name__, self._owner):
                return value.__name__
            self._namespaces.append((dict(vars(value)), set()))
            return "module"
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, types.FunctionType):
            return self._of_function(value)
        return self._of_object(value)

    def _of_class(self, kind: type) -> Any:
        if issubclass(kind, Settings):  # The work directory has the settings' values.
            own = users_attributes(kind).items()
            self._namespaces.append(({n: x for n, x in own if n not in kind.specs()}, set()))
            return "experiment"
        if not _is_users(kind.__module__, self._owner):
            return kind.__name__
        own_fields = inspect.get_annotations(kind).keys() - _GENERATED
        attributes = [
            [name, self._of(x)]
            for name, x in sorted(vars(kind).items())
            if self._is_written_by_user(x) or not (name in _GENERATED or name.startswith("__"))
        ]
        return [self._of(kind.__bases__), sorted(own_fields), attributes]

    def _is_written_by_user(self, method: Any) -> bool:
        """A dataclass makes its `__init__` and the like from text, which has no file."""
        if not isinstance(method, types.FunctionType):
            return False
        inner = inspect.unwrap(method)
        is_generated = "__create_fn__" in getattr(inner, "__code__", method.__code__).co_qualname
        return not is_generated and self._has_users_code(inner)

    def _has_users_code(self, function: Any) -> bool:
        module = getattr(function, "__globals__", {"__name__": "builtins"}).get("__name__")
        return _is_users(module, self._owner)

    def _of_function(self, function: types.FunctionType) -> Any:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        # `super()` is a cell that holds the class. A cell is empty until its variable is assigned.
        held = {n: x.cell_contents for n, x in cells.items() if x != types.CellType()}
        if not self._has_users_code(function):
            if hasattr(function, "__wrapped__"):
                return self._of(function.__wrapped__)
            # Such as what `optax.adam(0.001)` gives, which holds the user's numbers.
            kept = (x for x in held.values() if isinstance(x, float | tuple | types.FunctionType))
            return [function.__name__, *map(self._of, kept)]
        written, variables, names = _reading(function.__code__)
        self.names |= names
        self.texts |= {x for x in held.values() if isinstance(x, str)}
        scope = {n: function.__globals__[n] for n in variables if n in function.__globals__}
        scope |= {n: sys.modules[n] for n in _imports(function.__code__) if n in sys.modules}
        defaults = function.__defaults__, function.__kwdefaults__
        return [written, self._of(defaults), self._of(dict(sorted((scope | held).items())))]

    def _of_object(self, value: Any) -> Any:
        if isinstance(value, Settings):
            return self._of(type(value))
        for kind, parts in _PARTS.items():
            if isinstance(value, kind):
                return self._of(parts(value))
        if (inner := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            return self._of(inner)  # Such as what `jax.jit` or `functools.cache` gives.
        if dataclasses.is_dataclass(value):  # A library may add fields, which have defaults.
            fields = (x for x in dataclasses.fields(value) if x.name not in _GENERATED)
            given = ((x.name, getattr(value, x.name, x.default), x.default) for x in fields)
            state = {n: x for n, x, default in given if digest(x) != digest(default) or callable(x)}
        elif _is_users(type(value).__module__, self._owner):
            state = getattr(value, "__dict__", {})
        else:
            return [type(value).__name__, str(getattr(value, "__name__", ""))]
        return [self._of(type(value)), self._of(dict(sorted(state.items())))]


_PARTS: dict[Any, Callable[[Any], tuple[Any, ...]]] = {
    functools.partial: lambda x: (x.func, x.args, x.keywords),
    types.MethodType: lambda x: (x.__func__, x.__self__),
    types.SimpleNamespace: lambda x: (vars(x),),
    property: lambda x: (x.fget,),
    functools.cached_property: lambda x: (x.func,),
    staticmethod | classmethod: lambda x: (x.__func__,),
}


def _of_array(value: Any) -> Any:
    """An array, or what has one, such as a DataFrame."""
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    try:
        array = np.asarray(value)
    except (TypeError, RuntimeError):  # Its numbers are not to be had, as a tracer's are not.
        return type(value).__name__
    return array.tolist() if array.dtype.hasobject else array


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _imports(code: types.CodeType) -> set[str]:
    """The modules that a function imports in its own body."""
    nodes = (x for node in _definitions(code) for x in ast.walk(node))
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None)
            names |= {package} if package else set()
            names |= {f"{package}.{x.name}" if package else x.name for x in node.names}
    return names


def _reading(code: types.CodeType) -> tuple[Any, set[str], set[str]]:
    """What a function says, the global variables that it may read, and every name in it.

    Its source is the same under every version of Python. Without that, it is the compiled code.
    """
    parts = list(_nested(code))
    names = {name for part in parts for name in part.co_names}
    texts = {x for part in parts for x in part.co_consts if isinstance(x, str)}  # For `getattr`.
    if not (nodes := _definitions(code)):
        return _compiled(code), names, names | texts
    variables = {x.id for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name)}
    return _syntax(nodes), names & variables, names | texts


def _compiled(code: Any) -> Any:
    if isinstance(code, types.CodeType):
        return [code.co_code, code.co_names, list(map(_compiled, code.co_consts))]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)


_known_definitions: dict[tuple[str, types.CodeType], list[ast.AST]] = {}


def _definitions(code: types.CodeType) -> list[ast.AST]:
    """Where the source defines `code`. That is nowhere if it was edited since its import."""
    if (key := (code.co_filename, code)) not in _known_definitions:
        linecache.checkcache(code.co_filename)
        tree, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
        named = (x for x in _nested(compiled) if x.co_qualname == code.co_qualname)
        line = next((x.co_firstlineno for x in named if _compiled(x) == _compiled(code)), None)
        _known_definitions[key] = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            and getattr(node, "name", "<lambda>") == code.co_name
            and min(x.lineno for x in (node, *getattr(node, "decorator_list", ()))) == line
        ]
    return _known_definitions[key]


@functools.lru_cache(64)
def _parsed(source: str) -> tuple[ast.Module, types.CodeType]:
    with warnings.catch_warnings(action="ignore"):  # Importing it has given them already.
        try:
            return ast.parse(source), compile(source, "", "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return _parsed("")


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
