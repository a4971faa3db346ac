"""What a work directory remembers of a user's class, to tell it from another of the same name.

Everything but the names is a digest, so the directory gives away no path and no code.
"""

import contextlib
import functools
import sys
from pathlib import Path
from typing import Any

import flax.linen as nn

from emjax.catalog.namesakes import GENERATED, code_of
from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Experiment, built_in_base, is_ours, users_classes
from emjax.settings import own_fields
from emjax.sweep.grid import Sweep

_REMEDY = 'If the experiment is really the same, delete "provenance" from its sweep.json.'


def of_sweep(sweep: Sweep, stored: dict[str, Any]) -> dict[str, Any]:
    """What to store, given what was `stored`. A built-in experiment's settings say everything."""
    if is_ours(sweep.experiment):
        return {}
    kind: Any = sweep.experiment
    return _of_class(kind) | {
        "overrides": sweep.points[0].replaced_parts(),
        "code": list(dict.fromkeys([*stored.get("code", []), _code(sweep)])),
        "data": [point.data_digests() for point in sweep.points],
        "parts": [_part_digests(point) for point in sweep.points],
    }


@functools.cache
def _of_class(kind: Any) -> dict[str, Any]:
    place = content = None  # A notebook has no file.
    with contextlib.suppress(KeyError, AttributeError, TypeError, OSError):
        path = Path(sys.modules[kind.__module__].__file__).resolve()  # type: ignore[arg-type]
        place, content = digest(str(path)), digest(path.read_text("utf-8", "replace"))
    base = built_in_base(kind).__name__
    return {"class": kind.__qualname__, "base": base, "file": place, "file_content": content}


def _written_by_user(kind: type) -> list[type]:
    return [each for each in users_classes(kind) if not each.__module__.startswith("flax.")]


def _code(sweep: Sweep) -> str:
    """Of the methods of the class and of its parts. Bytecode depends on Python's version."""
    kinds = [sweep.experiment, *map(type, sweep.points[0].own_parts().values())]
    methods = [
        {
            name: code
            for name, x in vars(each).items()
            if (code := code_of(x)) and name not in GENERATED
        }
        for kind in kinds
        for each in _written_by_user(kind)
    ]
    return f"{sys.implementation.cache_tag} {digest(methods)}"


def _part_digests(point: Experiment) -> dict[str, str]:
    """Of each part's class name, and the fields that the user declared. Libraries may add more."""

    def declared(part: Any) -> dict[str, Any]:
        fields = (name for each in _written_by_user(type(part)) for name in own_fields(each))
        values = {
            name: getattr(part, name, None) for name in fields if name not in ("parent", "name")
        }
        return {name: declared(x) if isinstance(x, nn.Module) else x for name, x in values.items()}

    parts = point.own_parts().items()
    return {name: digest([type(part).__name__, declared(part)]) for name, part in parts}


def check_class(stored: dict[str, Any], kind: Any) -> None:
    """Refuses another class. Its file may have been edited, or moved, but not both."""
    if not stored:
        return
    now = _of_class(kind)
    if any(stored[key] != now[key] for key in ("class", "base")):
        was, found = (f"{x['class']}({x['base']})" for x in (stored, now))
        raise Error(f"it was made by the class {was}, and {found} only has the same name.")
    if all(stored[key] != now[key] for key in ("file", "file_content")):
        raise Error(f"it was made by a class {stored['class']} in another file. {_REMEDY}")


def code_changed(stored: dict[str, Any], sweep: Sweep) -> bool:
    """Whether the user's methods are known to differ from all that have run on this sweep."""
    comparable = [
        x for x in stored.get("code", []) if x.startswith(f"{sys.implementation.cache_tag} ")
    ]
    return bool(comparable) and _code(sweep) not in comparable


def changed_part(stored: dict[str, Any], sweep: Sweep) -> str | None:
    """The first method that gives another game, agent or channel than it gave, if any does."""
    for was, point in zip(stored.get("parts", []), sweep.points, strict=False):
        for name, now in _part_digests(point).items():
            if was.get(name, now) != now:
                return name
    return None


def check_methods(stored: dict[str, Any], sweep: Sweep, resuming: bool) -> None:
    """Refuses other overridden methods and other meanings, and if `resuming` other arrays or parts.

    Those may differ in their rounding on another machine, which must not keep results from opening.
    """
    was, now = stored["overrides"], sweep.points[0].replaced_parts()
    if changed := sorted(set(was) ^ set(now)):
        how = "with" if changed[0] in was else "without"
        raise Error(f"it was made by a class {stored['class']} {how} its own {changed[0]}().")
    for digests, point in zip(stored["data"], sweep.points, strict=False):
        for name in (name for name in digests if resuming or name == "meanings"):
            check_digest(name, digests[name], point.data_digests()[name])
    if resuming and (part := changed_part(stored, sweep)):
        raise Error(f"{part}() gives another {part} now than its runs were trained with. {_REMEDY}")


def check_digest(method: str, was: str, now: str) -> None:
    if was != now:
        raise Error(f"{method}() gives other data now than its runs were trained on.")
