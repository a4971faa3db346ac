"""What a work directory remembers of a user's class, to tell it from another of the same name.

Everything but the names is a digest, so the directory gives away no path and no code.
"""

import contextlib
import functools
import platform
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from emjax.catalog.namesakes import code_of
from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import built_in_base, is_ours, users_classes
from emjax.sweep.grid import Sweep


def of_sweep(sweep: Sweep) -> dict[str, Any]:
    """Empty for a built-in experiment, whose settings say everything."""
    if is_ours(sweep.experiment):
        return {}
    parts, data = sweep.points[0].replaced_parts(), [x.data_digests() for x in sweep.points]
    kind: Any = sweep.experiment
    return _of_class(kind) | {"parts": parts, "data": data}


@functools.cache
def _of_class(kind: Any) -> dict[str, Any]:
    place = content = None  # A notebook has no file.
    with contextlib.suppress(KeyError, AttributeError, TypeError, OSError):
        path = Path(sys.modules[kind.__module__].__file__).resolve()  # type: ignore[arg-type]
        place, content = digest(str(path)), digest(path.read_text("utf-8", "replace"))
    methods = [
        {name: code for name, x in vars(each).items() if name[:2] != "__" and (code := code_of(x))}
        for each in users_classes(kind)
    ]
    return {
        "class": kind.__qualname__,
        "base": built_in_base(kind).__name__,
        "file": place,
        "file_content": content,
        "python": ".".join(platform.python_version_tuple()[:2]),
        "code": digest(methods),
    }


def check_class(stored: dict[str, Any], kind: Any) -> None:
    """Refuses another class. Its file may have been edited, or moved, but not both."""
    if not stored:
        return
    now = _of_class(kind)
    if any(stored[key] != now[key] for key in ("class", "base")):
        was, found = (f"{x['class']}({x['base']})" for x in (stored, now))
        raise Error(f"it was made by the class {was}, and {found} only has the same name.")
    if all(stored[key] != now[key] for key in ("file", "file_content")):
        raise Error(
            f"it was made by a class {stored['class']} in another file. If this is the same "
            'experiment, moved and edited, delete "provenance" from its sweep.json.'
        )


def code_changed(stored: dict[str, Any], kind: Any) -> bool:
    """Whether the class's methods are known to differ. Bytecode depends on Python's version."""
    now = _of_class(kind) if stored else {}
    return bool(stored) and stored["python"] == now["python"] and stored["code"] != now["code"]


def check_parts(stored: dict[str, Any], sweep: Sweep, data: Collection[str]) -> None:
    """Refuses if other methods are overridden, or if one of the methods `data` gives other data."""
    was, now = stored["parts"], sweep.points[0].replaced_parts()
    if changed := sorted(set(was) ^ set(now)):
        how = "with" if changed[0] in was else "without"
        raise Error(f"it was made by a class {stored['class']} {how} its own {changed[0]}().")
    for digests, point in zip(stored["data"], sweep.points, strict=False):
        for name in set(digests) & set(data):
            check_digest(name, digests[name], point.data_digests()[name])


def check_digest(method: str, was: str, now: str) -> None:
    if was != now:
        raise Error(f"{method}() gives other data now than its runs were trained on.")
