"""What must hold between a run and the agents that it inherits, for its results to be honest.

It must not be tested on an object that any ancestor was trained on, and no default may change
what those agents compute. An object's *identity* is a 64-bit digest of what the agents see of it.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from emjax.errors import Error
from emjax.settings import as_flag
from emjax.store.agents import read_arrays, write_arrays
from emjax.store.workdir import Workdir
from emjax.sweep.grid import Sweep

_OF_SPLITS = ("holdout", "holdout_fraction", "holdout_size", "validation_fraction", "data_seed")


def _path(workdir: Workdir, array: str) -> Path:
    return workdir.path / "objects" / f"{array}.npz"


def keep_objects(workdir: Workdir, sweep: Sweep) -> None:
    """Stores the identities of a user's features, which a branch cannot work out without them."""
    for array in sweep.points[0]._feature_arrays().values():
        if not _path(workdir, array).exists():
            write_arrays(_path(workdir, array), {"identities": array.identities})


def recall_objects(workdir: Workdir, theirs: Any, ours: Any) -> None:
    """Gives the features of `theirs`, a point of the sweep in `workdir`, their identities back."""
    at_hand = {array: array.identities for array in ours._feature_arrays().values()}
    for array in theirs._feature_arrays().values():
        if array.identities is not None:
            continue
        if array not in at_hand and not _path(workdir, array).exists():
            raise Error(
                "it was trained on other features, and does not say which objects those had. Run "
                "its own command once more, which records them and trains nothing."
            )
        found = at_hand.get(array)
        stored = (
            {"identities": found} if array in at_hand else read_arrays(_path(workdir, array), {})
        )
        array.identities = stored["identities"]


def check_unseen(held_out: np.ndarray, trained_on: np.ndarray, theirs: Any, ours: Any) -> None:
    """These are the identities of what `ours` holds out, and of what its ancestors trained on."""
    if not (seen := np.isin(held_out := np.unique(held_out), trained_on)).any():
        return
    own = ours.columns()
    flags = [
        as_flag(name, [value])
        for name, value in theirs.applicable().items()
        if name in _OF_SPLITS and own.get(name) != value
    ]
    advice = f"That sweep had {' '.join(flags)}." if flags else "Hold out only what they held out."
    raise Error(
        f"its agents, or their ancestors, were trained on {seen.mean():.0%} of the objects that "
        f"this sweep holds out or validates on, so those would be no test. {advice}"
    )


def check_settings(theirs: Any, ours: Any, agents: Collection[str], given: Collection[str]) -> None:
    """Refuses a setting that is not `given`, if its default changes what the `agents` compute."""
    specs, own = ours.stored_specs(), ours._what_agents_compute(agents)
    differing = {
        name: getattr(theirs, name)
        for name in theirs.stored_specs()
        if name in specs and name not in given and getattr(theirs, name) != getattr(ours, name)
    }

    def computed(settings: dict[str, Any]) -> str | None:
        try:
            return str(ours.with_traced(settings)._what_agents_compute(agents))
        except Exception:  # Nothing has checked that these settings go together.
            return None

    if (inherited := computed(differing)) == own:
        return
    # A setting may matter only beside another, as --encoder does beside --attention=none.
    names = [
        name
        for name, value in differing.items()
        if theirs.specs()[name].applies(theirs)
        if computed({name: value}) != own
        or computed({x: y for x, y in differing.items() if x != name}) != inherited
    ]
    if names:
        was, now = (" ".join(as_flag(x, [getattr(p, x)]) for x in names) for p in (theirs, ours))
        raise Error(
            f"its agents were trained with {was}, and this sweep's default is {now}, which would "
            "change what they compute. Give the first to keep them as they are, or the second if "
            "that change is meant."
        )
