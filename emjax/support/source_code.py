"""Digests of source code, by which an edit is told when an upgrade has changed every trace."""

import ast
import functools
import inspect
import os
import site
import sys
import sysconfig
import textwrap
import types
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from emjax.support.digests import closure_of, digest
from emjax.support.settings import Settings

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


def digest_of_source(value: Any, package: str = "", but: Collection[str] = ()) -> str | None:
    """A digest of a function, or None if it is a library's, whose version is recorded instead.

    The function counts with the values of its variables, and with the statements of its file that
    define what it names, `but` for some names. Comments and docstrings do not count. A module that
    those statements use counts as a whole file. `package` is no library, even if it is installed.
    """
    function = _function_in(value)
    if function is None or not _can_be_edited(function.__module__, package):
        return None
    own, scope = _tree_of(function.__code__), function.__globals__
    definitions = _definitions(_text_of(sys.modules.get(function.__module__)))
    nodes, names = list[ast.AST]([own]), set(but)
    for node in nodes:  # The list grows while it is read.
        new = {getattr(x, "id", None) or getattr(x, "attr", "") for x in ast.walk(node)} - names
        nodes += [x for name in sorted(new) for x in definitions.get(name, ())]
        names |= new
    variables = {x.id for x in ast.walk(own) if isinstance(x, ast.Name)}
    variables = variables if own.body else _names_in(function.__code__)
    values = {name: scope[name] for name in variables & scope.keys()} | closure_of(function)
    values = {name: x for name, x in values.items() if not isinstance(x, Settings)}
    modules = _files_of(map(scope.get, sorted(names)), package, {function.__module__})
    said = _syntax(nodes) if own.body else _compiled(function.__code__)
    return PREFIX + digest([said, values, sorted(modules)])


def names_read(kind: type, methods: Iterable[str], but: Collection[str] = ()) -> set[str]:
    """The names in some `methods` of a class, and in the methods and helpers that those call.

    It does not look into the other methods that `but` names.
    """
    found, waiting = set[str](), [(name, inspect.getattr_static(kind, name)) for name in methods]
    while waiting:
        name, value = waiting.pop()
        if function := _function_in(value):
            names = _names_in(function.__code__)
            new = (names | {name} if "super" in names else names) - found
            found |= new
            waiting += [(n, vars(x)[n]) for x in kind.__mro__ for n in new - {*but} if n in vars(x)]
            helpers = filter(inspect.isfunction, map(function.__globals__.get, new))
            waiting += [(x.__name__, x) for x in helpers if _can_be_edited(x.__module__)]
    return found


def names_in(value: Any) -> set[str]:
    """The names in a function's own code. Any other value has none."""
    return _names_in(function.__code__) if (function := _function_in(value)) else set()


def _can_be_edited(module: str, package: str = "") -> bool:
    """emjax and the installed packages are libraries."""
    top, path = str(module).partition(".")[0], getattr(sys.modules.get(module), "__file__", "")
    if top == "emjax" or top in sys.builtin_module_names:
        return False
    return top in (package, "__main__") or not os.path.realpath(path or "/").startswith(
        _LIBRARY_FOLDERS
    )


def _function_in(value: Any) -> types.FunctionType | None:
    """The function inside a method, a property, a `partial` or a decorator."""
    for name in ("__func__", "fget", "func", "__wrapped__"):
        if inspect.getattr_static(value, name, None) is not None:
            return _function_in(getattr(value, name))
    is_object = callable(value) and not isinstance(value, type | types.FunctionType)
    found = type(value).__call__ if is_object else value
    return found if isinstance(found, types.FunctionType) else None


def _text_of(module: types.ModuleType | None) -> str:
    path = getattr(module, "__file__", None) or ""
    return (
        Path(path).read_text("utf-8", "replace")
        if path.endswith(".py") and os.path.isfile(path)
        else ""
    )


def _files_of(values: Iterable[Any], package: str, seen: set[str]) -> Iterator[str]:
    """The text of each module that is among `values` or defines one, and of those that it uses."""
    for value in filter(lambda x: inspect.ismodule(x) or callable(x), values):
        name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
        if name in sys.modules and name not in seen and _can_be_edited(name, package):
            seen.add(name)
            yield _text_of(sys.modules[name])
            yield from _files_of(list(vars(sys.modules[name]).values()), package, seen)


def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:  # Such as the line of a lambda amid other code, which counts as text.
        return ast.Module([ast.Return(ast.Constant(text.strip()))], [])


def _tree_of(code: types.CodeType) -> ast.Module:
    """A function's syntax tree. It is empty without source, as for one typed at a prompt."""
    try:
        return _parsed(textwrap.dedent(inspect.getsource(code)))
    except OSError:
        return _parsed("")


@functools.lru_cache(16)
def _definitions(text: str) -> dict[str, list[ast.stmt]]:
    """The statements at the top of a file and of its classes, by the names that they define."""
    found, top = defaultdict[str, list[ast.stmt]](list), _parsed(text).body
    for node in (*top, *(x for kind in top if isinstance(kind, ast.ClassDef) for x in kind.body)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name].append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = (x for x in ast.walk(node) if isinstance(getattr(x, "ctx", None), ast.Store))
            for target in (x for own in targets for x in ast.walk(own) if isinstance(x, ast.Name)):
                found[target.id].append(node)
    return dict(found)


def _names_in(code: types.CodeType) -> set[str]:
    """A function's attributes and global variables, and its strings, which `getattr` may get."""
    inner = (name for x in code.co_consts if inspect.iscode(x) for name in _names_in(x))
    return {*code.co_names, *inner, *(x for x in code.co_consts if isinstance(x, str))}


def _compiled(code: Any) -> Any:
    """What stands for a function that has no source. It holds for one version of Python."""
    is_code = inspect.iscode(code)
    return [code.co_code, code.co_names, list(map(_compiled, code.co_consts))] if is_code else code


def _syntax(node: Any) -> Any:
    """A tree as lists, without docstrings, annotations or the empty fields of newer Pythons."""
    if isinstance(node, list):
        return [_syntax(x) for x in node if not _is_docstring(x)]
    if not isinstance(node, ast.AST):
        return repr(node)
    unread = ("annotation", "returns", "type_comment", "kind")
    fields = ((name, x) for name, x in ast.iter_fields(node) if name not in unread)
    return [type(node).__name__, *([n, _syntax(x)] for n, x in fields if x is not None and x != [])]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
