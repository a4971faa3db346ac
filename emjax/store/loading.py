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
from emjax.store import fingerprints, migrations
from emjax.store.archive import Archive
from emjax.store.manifest import Manifest
from emjax.store.workdir import Workdir
from emjax.sweep.grid import Sweep
from emjax.sweep.phase import has_diverged
from emjax.sweep.startup import start_jax


def open_sweep(place: str | os.PathLike[str], flag: str = "") -> tuple[Workdir, Manifest, Sweep]:
    """The sweep in `place`. Of the classes with its name, it takes the most like its own."""
    start_jax()
    workdir = Workdir(place, flag)
    if (manifest := workdir.manifest()) is None:
        raise Error(f"There is no sweep in {place}.")
    if manifest.experiment not in Experiment.known:
        raise Error(
            f"{place} holds the experiment {manifest.experiment}, which is not one of emjax's. "
            "Run its own command again, or import its class first and then use the Python API."
        )
    fitting, refusals = [], []
    for kind in reversed(Experiment.known[manifest.experiment]):
        try:
            workdir.check_meanings(manifest, sweep := manifest.sweep(kind))
            fitting.append((_distance(manifest, sweep), sweep))
        except Exception as error:  # A notebook may hold an earlier class that was broken.
            refusals.append(error)
            continue
        if not fitting[-1][0]:
            break
    if not fitting:
        if not isinstance(refusals[0], Error):
            raise refusals[0]
        raise Error(f"Cannot open {place}: {refusals[0]}") from refusals[0]
    return workdir, manifest, min(fitting, key=lambda found: found[0])[1]


def _distance(manifest: Manifest, sweep: Sweep) -> int:
    if manifest.fingerprints:
        return fingerprints.distance(manifest.fingerprints[0], sweep.experiment)
    return 0 if migrations.fits(manifest.legacy, sweep.points) else 1


def check_agents(manifest: Manifest, sweep: Sweep, setting: int) -> None:
    """Refuses a class whose agents are no longer those that this setting's weights are for."""
    if manifest.fingerprints:
        fingerprints.check_agents(manifest.fingerprints[setting], sweep.points[setting])
    else:
        migrations.check_parts(manifest.legacy, setting, sweep.points[setting], fingerprints.AGENTS)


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
    run = sweep.find(seed, settings)
    try:
        check_agents(manifest, sweep, run.setting)
    except Error as error:
        raise Error(f"Cannot load from {workdir}: {error}") from error
    point, archive = sweep.points[run.setting], Archive(folder, manifest, sweep, warnings.warn)
    is_latest = generation is None and step is None
    position, state = archive.latest(run) if is_latest else archive.at(run, generation, step)
    if has_diverged(state):
        raise Error(f"{run.name} diverged, and has no usable agents.")
    if is_latest and position != (len(phases := point.phases()) - 1, phases[-1].steps):
        warnings.warn(f"{run.name} is unfinished, at step {position.step:,}.", stacklevel=2)
    return agents_of(point, state.learner, speaker, listener)
