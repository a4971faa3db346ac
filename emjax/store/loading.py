"""`emjax.load`: a run's agents, back from a work directory."""

import os
import warnings
from typing import Any

from emjax.catalog import (  # noqa: F401  Importing them makes them known.
    fashion,
    ilm_shapes,
    ilm_symbolic,
    onehot,
    reconstruction_game,
    referential_game,
)
from emjax.catalog.trained import TrainedAgents, agents_of
from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.store import provenance
from emjax.store.archive import Archive
from emjax.store.workdir import Manifest, Workdir
from emjax.sweep.grid import Sweep
from emjax.sweep.phase import has_diverged
from emjax.sweep.startup import start_jax


def open_sweep(workdir: str | os.PathLike[str]) -> tuple[Workdir, Manifest, Sweep]:
    """The sweep in `workdir`, with the class that made it, if several have its name."""
    start_jax()
    folder = Workdir(workdir)
    if (manifest := folder.manifest()) is None:
        raise Error(f"There is no sweep in {workdir}.")
    if manifest.experiment not in Experiment.known:
        raise Error(
            f"{workdir} holds the experiment {manifest.experiment}, which is not one of emjax's. "
            "Run its own command again, or import its class first and then use the Python API."
        )
    fitting, refusals, stored = [], [], manifest.provenance
    for kind in reversed(Experiment.known[manifest.experiment]):
        try:
            provenance.check_class(stored, kind)
            folder.check_methods(manifest, sweep := manifest.sweep(kind), resuming=False)
        except Exception as error:  # A notebook may hold an earlier class that was broken.
            refusals.append(error)
            continue
        changes = (
            bool(provenance.changed_part(stored, sweep)),
            provenance.code_changed(stored, sweep),
        )
        fitting.append((changes, sweep))
        if not any(changes):
            break
    if not fitting:
        if not isinstance(refusals[0], Error):
            raise refusals[0]
        raise Error(f"Cannot open {workdir}: {refusals[0]}") from refusals[0]
    _, sweep = min(fitting, key=lambda found: found[0])
    if part := provenance.changed_part(stored, sweep):
        warnings.warn(
            f"{part}() gives another {part} now than {workdir} was trained with.", stacklevel=3
        )
    return folder, manifest, sweep


def load(
    workdir: str | os.PathLike[str],
    *,
    seed: int | None = None,
    speaker: int = 0,
    listener: int = 0,
    generation: int | None = None,
    step: int | None = None,
    **settings: Any,
) -> TrainedAgents:
    """The (speaker, listener) of one run, as functions of NumPy arrays.

    Args:
        workdir: a sweep's work directory. It is only read, and the sweep may still be running.
        seed: the run's seed, if the sweep has several.
        speaker, listener: which ones, in a population.
        generation: whose agents, counted from 1. By default they are the latest.
        step: after how many steps of play in that generation, if --keep_every kept that step.
        **settings: the run's value for each setting that the sweep varies.
    """
    folder, manifest, sweep = open_sweep(workdir)
    if step is not None and "step" in sweep.experiment.specs():  # It is a user's own setting.
        settings, step = settings | {"step": step}, None
    run = sweep.find(seed, settings)
    point, archive = (
        sweep.points[run.setting],
        Archive(folder, sweep, manifest.groups, warnings.warn),
    )
    is_latest = generation is None and step is None
    position, state = archive.latest(run) if is_latest else archive.at(run, generation, step)
    if has_diverged(state):
        raise Error(f"{run.name} diverged, and has no usable agents.")
    if is_latest and position != (len(phases := point.phases()) - 1, phases[-1].steps):
        warnings.warn(f"{run.name} is unfinished, at step {position.step:,}.", stacklevel=2)
    return agents_of(point, state.learner, speaker, listener)
