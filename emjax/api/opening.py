"""Finds the class of the experiment in a work directory, and opens the sweep with it."""

import importlib
import os

from emjax.authoring.experiment import DEFINED, Experiment
from emjax.authoring.stored import stored_sweep
from emjax.catalog import BUILT_IN
from emjax.store.opening import Opened, Opener
from emjax.store.workdir import Workdir
from emjax.support.errors import Error
from emjax.sweep.startup import start_jax_for_reading


def classes_named(name: str) -> list[type[Experiment]]:
    """Every class that this name may stand for, oldest first. A built-in one is loaded only now."""
    if name not in BUILT_IN:
        return DEFINED.get(name, [])
    module, _, kind = BUILT_IN[name].partition(".")
    return [getattr(importlib.import_module(f"emjax.catalog.{module}"), kind)]


def open_sweep(place: str | os.PathLike[str]) -> Opened:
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
            workdir.check_meanings(manifest, sweep := stored_sweep(manifest, kind))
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


OPENER = Opener(open_sweep, knows=lambda name: name in DEFINED.keys() - BUILT_IN.keys())
