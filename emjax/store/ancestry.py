"""What must hold between a run and the agents that it inherits, for its results to be honest.

It must not be tested on an object that any ancestor was trained on, nor on their classes if it
holds classes out. And no default may change what those agents compute. An object's *identity* is a
64-bit digest of what the agents see of it, and a class's is one of its name.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emjax.job import Inheritance
from emjax.readers.cells import NUMBER
from emjax.store.agents import read_arrays, write_arrays
from emjax.store.workdir import Workdir
from emjax.support.digests import digest, identities_of
from emjax.support.errors import Error
from emjax.support.settings import Values, as_flag
from emjax.sweep.grid import Sweep

_OF_SPLITS = ("holdout", "holdout_fraction", "holdout_size", "validation_fraction", "data_seed")

OBJECTS, CLASSES = "trained_on", "classes_trained_on"
Seen = dict[str, np.ndarray]
"""The identities of the `OBJECTS` and of the `CLASSES` that a line of agents has trained on."""

_UNLABELLED = np.zeros(1, np.uint64)  # The class of an object whose labels are not known.


def _path(workdir: Workdir, array: str) -> Path:
    return workdir.path / "objects" / f"{array}.npz"


def keep_objects(workdir: Workdir, sweep: Sweep) -> None:
    """Stores what a branch must know of a user's features and labels, and cannot work out."""
    for array in sweep.jobs[0].inputs.features().values():
        if not (path := _path(workdir, array)).exists() or "aliases" not in read_arrays(path, {}):
            write_arrays(path, {"identities": array.identities, "aliases": array.aliases})
    if (labels := _labels(sweep.jobs[0])) and not _path(workdir, labels).exists():
        write_arrays(_path(workdir, labels), {"codes": labels.codes})


def _labels(job: Any) -> Any:
    return job.inputs.objects and job.inputs.objects.label_table()


def recall_objects(workdir: Workdir, theirs: Any, ours: Any) -> None:
    """Gives `theirs`, a point of the sweep in `workdir`, back what `keep_objects` stored."""
    at_hand = {array: array for array in ours.inputs.features().values()}
    for array in (x for x in theirs.inputs.features().values() if x.identities is None):
        if array in at_hand:
            stored = {"identities": at_hand[array].identities, "aliases": at_hand[array].aliases}
        elif _path(workdir, array).exists():
            stored = read_arrays(_path(workdir, array), {})
        else:
            raise Error(
                "it was trained on other features, and does not say which objects those had. Run "
                "its own command once more, which records them and trains nothing."
            )
        array.identities, array.stored_aliases = stored["identities"], stored.get("aliases")
    if (labels := _labels(theirs)) and labels.codes is None and labels == _labels(ours):
        labels.codes = _labels(ours).codes
    recall_labels(workdir, theirs)


def recall_labels(workdir: Workdir, job: Any) -> None:
    """Gives a point of the sweep in `workdir` back any labels that it lacks."""
    if (labels := _labels(job)) and labels.codes is None and _path(workdir, labels).exists():
        labels.codes = read_arrays(_path(workdir, labels), {})["codes"]


def seen_in(job: Any, rows: np.ndarray) -> Seen:
    """What agents have seen once they have trained on these rows."""
    source, classes = job.inputs.objects, [_UNLABELLED]
    if (labels := source.labels_of(rows)) is not None:
        every = range(labels.shape[1])
        classes = [_classes(source.legend(), labels, x) for x in (every, *([n] for n in every))]
    return {OBJECTS: np.unique(source.identities(rows)), CLASSES: np.unique(np.hstack(classes))}


def joined(own: Seen, earlier: Seen, job: Any) -> Seen:
    """What `job` and its ancestors saw. Those from before 0.4.0 kept no classes."""
    unknown = _UNLABELLED if job.inputs.features() else _UNLABELLED[:0]
    return {name: np.union1d(x, earlier.get(name, unknown)) for name, x in own.items()}


def _classes(legend: Any, labels: np.ndarray, attributes: Sequence[int]) -> np.ndarray:
    """For each row of `labels`, the identity of its values for these attributes together.

    A word names its class in any table. A number means nothing without its column's name.
    """
    columns = []
    for at in attributes:
        codes, places = np.unique(labels[:, at], return_inverse=True)
        values = (str(legend.values[at][code]).casefold() for code in codes)
        column = legend.attributes[at].casefold()
        named = (digest([column, x] if NUMBER.fullmatch(x) else x) for x in values)
        columns.append(np.array([int(x, 16) for x in named], np.uint64)[places])
    return identities_of(np.sort(np.stack(columns, axis=1), axis=1))


def check_unseen(rows: np.ndarray, seen: Seen, theirs: Any, ours: Any) -> None:
    """`rows` are those that `ours` holds out, and `seen` is what its ancestors trained on."""
    source, what = ours.inputs.objects, "the objects that this sweep holds out or validates on"
    known = np.isin(source.identities(rows), seen[OBJECTS]).any(axis=1)
    kind, attributes = source.held_together()
    if attributes and not known.any():
        what = f"the {kind} that this sweep holds out or validates on"
        held = _classes(source.legend(), source.labels_of(rows), attributes)
        known = np.isin(np.unique(held), seen[CLASSES])
        if not known.any() and np.isin(_UNLABELLED, seen[CLASSES]).any():
            raise Error(
                f"its agents, or their ancestors, were trained on objects whose labels it does not "
                f"have, and which may be of {what}. Start from a sweep that has --labels. If this "
                "one had them, run its own command once more, which records them."
            )
    if not known.any():
        return
    own = ours.settings.columns()
    flags = [
        as_flag(name, [value])
        for name, value in theirs.settings.applicable().items()
        if name in _OF_SPLITS and own.get(name) != value
    ]
    advice = f"That sweep had {' '.join(flags)}." if flags else "Hold out only what they held out."
    raise Error(
        f"its agents, or their ancestors, were trained on {known.mean():.0%} of {what}, so those "
        f"would be no test. {advice}"
    )


def check_settings(
    theirs: Values, ours: Values, inheritance: Inheritance, given: Collection[str]
) -> None:
    """Refuses a setting that is not `given`, if its default changes what the agents compute."""
    differing = {
        name: theirs[name]
        for name in theirs.stored_specs
        if name in ours.stored_specs and name not in given and theirs[name] != ours[name]
    }

    def computed(settings: dict[str, Any]) -> str | None:
        try:
            return inheritance.computed(settings)
        except Exception:  # Nothing has checked that these settings go together.
            return None

    if (inherited := computed(differing)) == (own := inheritance.computed({})):
        return
    # A setting may matter only beside another, as --encoder does beside --attention=none.
    names = [
        name
        for name, value in differing.items()
        if name in theirs.applying
        if computed({name: value}) != own
        or computed({x: y for x, y in differing.items() if x != name}) != inherited
    ]
    if names:
        was, now = (" ".join(as_flag(x, [side[x]]) for x in names) for side in (theirs, ours))
        raise Error(
            f"its agents were trained with {was}, and this sweep's default is {now}, which would "
            "change what they compute. Give the first to keep them as they are, or the second if "
            "that change is meant."
        )
