"""Finds the class of the experiment in a work directory, and opens the sweep with it."""

import importlib
import os
from typing import Any

from emjax.authoring.experiment import DEFINED, Experiment
from emjax.authoring.reconstruction import Reconstruction
from emjax.authoring.referential import Referential
from emjax.authoring.stored import stored_sweep
from emjax.catalog import BUILT_IN
from emjax.store.opening import Opened, Opener
from emjax.store.workdir import Workdir
from emjax.support.errors import Error
from emjax.sweep.startup import start_jax_for_reading

_BASES = Referential, Reconstruction


def classes_named(name: str) -> list[type[Experiment]]:
    """Every class that this name may stand for, oldest first. A built-in one is loaded only now."""
    if name in BUILT_IN:
        _built_in(name)
    return [kind for kind in DEFINED.get(name, ()) if kind not in _BASES]


def check_name(kind: type[Experiment]) -> None:
    """Refuses the name of a built-in experiment, unless one of the bases has it too."""
    taken = BUILT_IN.keys() - {base.name for base in _BASES}
    if kind.name in taken and kind is not _built_in(kind.name):
        raise Error(
            f"{kind.__name__} needs a `name` of its own: a built-in experiment has {kind.name!r}."
        )


def _built_in(name: str) -> type[Experiment]:
    module, _, kind = BUILT_IN[name].partition(".")
    return getattr(importlib.import_module(f"emjax.catalog.{module}"), kind)


def open_sweep(place: str | os.PathLike[str], **unstored: Any) -> Opened:
    """The sweep in `place`. Of the classes with its name, it takes the most like its own."""
    start_jax_for_reading()
    workdir = Workdir(place, flag="")
    if (manifest := workdir.manifest()) is None:
        raise Error(f"There is no sweep in {place}.")
    if not (kinds := classes_named(manifest.experiment)):
        raise Error(
            f"{place} holds the experiment {manifest.experiment}, which is not one of emjax's. "
            "Run its own command again, or import its class first and then use the Python API."
        )
    fitting, refusals = [], []
    for kind in reversed(kinds):
        try:
            workdir.check_meanings(manifest, sweep := stored_sweep(manifest, kind, **unstored))
            opened = Opened(workdir, manifest, sweep)
            fitting.append((opened.distance(), opened))
        except Exception as error:  # A notebook may hold an earlier class that was broken.
            refusals.append(error)
            continue
        if not fitting[-1][0]:
            break
    if not fitting:
        if not isinstance(refusals[0], Error):
            raise refusals[0]
        raise Error(f"Cannot open {place}: {refusals[0]}") from refusals[0]
    return min(fitting, key=lambda found: found[0])[1]


def _has_figures(name: str) -> bool:
    return any(kind.figures is not Experiment.figures for kind in DEFINED.get(name, ()))


OPENER = Opener(open_sweep, _has_figures)
