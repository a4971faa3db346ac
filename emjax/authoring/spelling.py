"""Refuses a misspelt hook or setting. Python would take it for a new name, which does nothing."""

import ast
import inspect
import sys
from collections.abc import Collection

from rapidfuzz.distance import OSA

from emjax.authoring.experiment import Experiment
from emjax.authoring.hooks import hooks_of
from emjax.authoring.one_round import OneRound
from emjax.support.errors import Error
from emjax.support.settings import once_a_class, specs_of
from emjax.support.source_code import names_read
from emjax.sweep.options import Options

_SHORTEST = 4  # Almost any shorter name is one letter from another.
_LONG = 8  # A name of so many letters may be two from the one that was meant.


@once_a_class
def check_experiment(kind: type[Experiment]) -> None:
    """Looks at every name of an experiment's class that is neither a hook nor in a group."""
    grouped = [name for name, spec in specs_of(kind).items() if spec.section]
    meant = {name: f"the method {name}()?" for name in hooks_of(kind)} | {"presets": "`presets`?"}
    meant |= {name: f"the setting `{name}`?" for name in grouped}
    meant |= {
        name: f"--{name}? That belongs to a sweep, so give it to emjax.train, or in a preset."
        for name in specs_of(Options)
    }
    own = {name: f"the setting `{name}`?" for name in specs_of(kind) if name not in grouped}
    lacking = {*hooks_of(OneRound), *specs_of(OneRound)}
    for name in _added(kind, {*dir(Experiment), *hooks_of(kind), *grouped}):
        if name in own:  # A class's own settings may be as alike as they wish.
            _check(kind, name, meant)
        elif name in lacking and not _is_used(kind, name):
            raise Error(
                f"{kind.__name__}.{name} would have no effect: only a game of one round has that. "
                "If it is a helper of your own, start its name with an underscore."
            )
        else:
            _check(kind, name, meant | own)


@once_a_class
def check_part(kind: type, base: type) -> None:
    """Refuses a misspelt method of a game, its rules or a channel, which inherits from `base`."""
    meant = {name: f"`{name}`?" for name in dir(base) if not name.startswith("_")}
    for name in _added(kind, meant):
        _check(kind, name, meant)


def _added(kind: type, known: Collection[str]) -> list[str]:
    return [name for name in dir(kind) if not name.startswith("_") and name not in known]


def _check(kind: type, name: str, meant: dict[str, str]) -> None:
    if (likely := _nearest(name, meant)) and not _is_used(kind, name):
        raise Error(
            f"Nothing uses {kind.__name__}.{name}. Did you mean {meant[likely]} If it is a helper "
            "of your own, start its name with an underscore."
        )


def _nearest(name: str, known: Collection[str]) -> str | None:
    """The name that is one slip of the keys away, or two if it is long. Case is no difference."""

    def letters(text: str) -> str:
        return text.lower().replace("_", "")

    distances = {x: OSA.distance(letters(name), letters(x)) for x in known}
    near = (x for x in known if distances[x] <= (2 if len(letters(x)) >= _LONG else 1))
    return min(near, key=distances.__getitem__, default=None) if len(name) >= _SHORTEST else None


def _is_used(kind: type, name: str) -> bool:
    """Whether the class that has the attribute reads it, or a subclass, or code in their files."""
    owner = next(each for each in kind.__mro__ if name in vars(each))
    classes = kind.__mro__[: kind.__mro__.index(owner) + 1]
    others = {other for each in classes for other in vars(each) if other != name}
    if name in names_read(kind, others, but=dir(kind)):
        return True
    return any(_reads(_tree_of(each.__module__), name) for each in classes)


def _tree_of(module: str) -> ast.Module:
    try:
        return ast.parse(inspect.getsource(sys.modules[module]))
    except (KeyError, OSError, SyntaxError, TypeError):  # It has no file, as in a notebook.
        return ast.parse("")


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
