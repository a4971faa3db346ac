"""Finds what a user's class has for its own purposes, under a name that emjax has since taken.

A program that was written before there was a `--layers` flag or a `split` hook may have used those
names, and must keep its meaning. What tells it from a program that means the flag or the hook is
that it uses the attribute itself. That is read from its bytecode, since a notebook has no source.
"""

import dis
import inspect
import itertools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from emjax.errors import Error
from emjax.experiment import built_in_base, users_classes
from emjax.settings import Spec, Unrelated, own_fields

# The dataclass decorator writes these methods, which read every field.
GENERATED = ("__init__", "__repr__", "__eq__", "__hash__")


def code_of(attribute: Any) -> types.CodeType | None:
    """The code of a method, a property or the like."""
    for inner in ("attribute", "fget", "func", "__func__"):
        attribute = getattr(attribute, inner, attribute)
    return getattr(inspect.unwrap(attribute), "__code__", None) if callable(attribute) else None


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def _attributes(code: types.CodeType, of: Callable[[str, Any], bool]) -> set[str]:
    """The attributes that `code` reads, just after an instruction for which `of` is true."""
    instructions = (x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG")
    return {
        read.argval
        for last, read in itertools.pairwise(instructions)
        if read.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and of(last.opname, last.argval[-1] if isinstance(last.argval, tuple) else last.argval)
    }


def used_around(kind: type) -> frozenset[str]:
    """While `kind` is being defined: the attributes that the code around it may read of it."""
    frame: Any = inspect.currentframe()
    while frame.f_globals.get("__name__", "").startswith("emjax."):
        frame = frame.f_back

    def may_be_it(operation: str, name: Any) -> bool:
        variable = operation.startswith("LOAD_") and "ATTR" not in operation
        return operation.startswith("CALL") or (
            variable and not inspect.ismodule(frame.f_globals.get(name))
        )

    return frozenset(
        name
        for code in _with_nested(frame.f_code)
        if kind.__name__
        in (*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars)
        and f"{kind.__qualname__}.".split(".<locals>.")[-1] not in f"{code.co_qualname}."
        for name in _attributes(code, may_be_it)
    )


def _uses(kind: type) -> dict[str, set[str]]:
    """For each of a user's methods, the other attributes of the class that it reads."""
    uses: dict[str, set[str]] = {}
    class_names = {each.__name__ for each in users_classes(kind)}
    for each in users_classes(kind):
        for name, attribute in vars(each).items():
            if name not in GENERATED and (code := code_of(attribute)) is not None:
                selves = {*code.co_varnames[: min(1, code.co_argcount)], *class_names}
                for part in _with_nested(code):
                    read = _attributes(part, lambda _, x, selves=selves: x in selves)  # type: ignore[misc]
                    uses.setdefault(name, set()).update(read - {name})
    return uses


def is_used(kind: type, name: str) -> bool:
    """Whether the user's own code reads the attribute `name` of their class."""
    around = (vars(each).get("_used_around", ()) for each in users_classes(kind))
    return any(name in names for names in (*_uses(kind).values(), *around))


def is_reached(kind: type, name: str, callers: Iterable[str]) -> bool:
    """Whether one of the methods `callers` reads `name`, perhaps through other methods."""
    uses, waiting = _uses(kind), set(callers)
    reached: set[str] = set()
    while waiting:
        found = uses.get(waiting.pop(), set()) - reached
        reached |= found
        waiting |= found
    return name in reached


def set_aside_flags(kind: type) -> frozenset[str]:
    """The newer flags whose names the class has for itself. This keeps those attributes visible."""
    found = set()
    for name, spec in built_in_base(kind).specs().items():
        for each in users_classes(kind) if spec.before is not None else ():
            field = own_fields(each).get(name)
            if field and "spec" in field.metadata:
                found.add(name)
            elif not field and name in vars(each) and _is_unrelated(kind, each, name, spec):
                found.add(name)
                if not isinstance(vars(each)[name], Unrelated):
                    setattr(each, name, Unrelated(vars(each)[name]))
    return frozenset(found)


def _is_unrelated(kind: type, owner: type, name: str, spec: Spec) -> bool:
    """A plain value that the flag could take, and that the program never reads, is its default."""
    if any(name in own_fields(each) for each in users_classes(owner)):
        return False  # It is the new default of a user's own setting.
    try:
        spec.parse(name, vars(owner)[name])
    except Error:
        return True
    return is_used(kind, name)
