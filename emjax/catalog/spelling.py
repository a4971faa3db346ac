"""Refuses a misspelt hook or setting. Python would take it for a new name, which does nothing."""

import ast
from collections.abc import Collection
from typing import Any

from rapidfuzz.distance import OSA

from emjax.catalog.hooks import HOOKS
from emjax.errors import Error
from emjax.experiment import built_in_base, users_classes
from emjax.options import Options
from emjax.user_code import names_read_by, tree_of_module, users_attributes

_SHORTEST = 4  # Almost any shorter name is one letter from another.
_LONG = 8  # A name of so many letters may be two from the one that was meant.


def check_experiment(kind: Any) -> None:
    """Looks at every name that the user's classes add to the built-in experiment `kind`."""
    base = built_in_base(kind)
    meant = {name: f"the method {name}()" for name in HOOKS if hasattr(base, name)} | {
        "presets": "`presets`"
    }
    meant |= {name: f"the setting `{name}`" for name in kind.specs()}
    meant |= {
        name: f"--{name}? That belongs to a sweep, so give it to emjax.train, or in a preset"
        for name in Options.specs()
    }
    for name in _added(kind, base):
        # A user's own settings may be as alike as they wish.
        own = kind.specs().keys() - base.specs().keys() if name in kind.specs() else set()
        _check(kind, name, {x: words for x, words in meant.items() if x not in own})


def check_part(kind: type, base: type) -> None:
    """The same for a game or a channel, whose class `kind` inherits from `base`."""
    meant = {name: f"`{name}`" for name in dir(base) if not name.startswith("_")}
    for name in _added(kind, built_in_base(kind) if issubclass(kind, base) else base):
        _check(kind, name, meant)


def _added(kind: type, base: type) -> list[str]:
    known = {"name", *dir(base)}  # Every experiment is given a `name` as it is defined.
    return [x for x in users_attributes(kind) if not x.startswith("_") and x not in known]


def _check(kind: type, name: str, meant: dict[str, str]) -> None:
    if (likely := _nearest(name, meant)) and not _is_used(kind, name):
        ending = "." if "?" in meant[likely] else "?"
        raise Error(
            f"Nothing uses {kind.__name__}.{name}. Did you mean {meant[likely]}{ending} If it is "
            "a helper of your own, start its name with an underscore."
        )


def _nearest(name: str, known: Collection[str]) -> str | None:
    """The name that is one slip of the keys away, or two if it is long. Case is no difference."""

    def letters(text: str) -> str:
        return text.lower().replace("_", "")

    distances = {x: OSA.distance(letters(name), letters(x)) for x in known}
    near = (x for x in known if distances[x] <= (2 if len(letters(x)) >= _LONG else 1))
    return min(near, key=distances.__getitem__, default=None) if len(name) >= _SHORTEST else None


def _is_used(kind: type, name: str) -> bool:
    """Whether the class's other code reads the attribute, or any code in its files does."""
    others = [x for other, x in users_attributes(kind).items() if other != name]
    if name in names_read_by([x for x in others if not isinstance(x, str)], kind):
        return True
    trees = (tree_of_module(each.__module__) for each in users_classes(kind))
    return any(_reads(tree, name) for tree in trees if tree)


def _reads(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Attribute) and node.attr == name:
        return True
    if isinstance(node, ast.ClassDef):  # Its body reads its own attributes by their bare names.
        values = (x.value for x in node.body if isinstance(x, ast.Assign | ast.AnnAssign))
        nodes = (x for value in values if value for x in ast.walk(value))
        if any(isinstance(x, ast.Name) and x.id == name for x in nodes):
            return True
    is_itself = isinstance(node, ast.FunctionDef) and node.name == name
    return not is_itself and any(_reads(x, name) for x in ast.iter_child_nodes(node))
