"""`emjax.load`: a run's agents, back from a work directory."""

import os
import warnings
from typing import Any

from emjax.errors import Error
from emjax.sweep.experiment import Experiment
from emjax.sweep.grid import Sweep
from emjax.sweep.workdir import Manifest, Workdir


def open_sweep(workdir: str | os.PathLike[str]) -> tuple[Workdir, Manifest, Sweep]:
    folder = Workdir(workdir)
    if (manifest := folder.manifest()) is None:
        raise Error(f"There is no sweep in {workdir}.")
    if manifest.experiment not in Experiment.known:
        raise Error(
            f"{workdir} holds the experiment {manifest.experiment}, which is not one of emjax's. "
            "Run its own command again, or import its class first and then use the Python API."
        )
    return folder, manifest, manifest.sweep(Experiment.known[manifest.experiment])


def load(
    workdir: str | os.PathLike[str],
    *,
    seed: int | None = None,
    speaker: int = 0,
    listener: int = 0,
    **settings: Any,
) -> Any:
    """The (speaker, listener) of one run, as functions of NumPy arrays.

    Args:
        workdir: a sweep's work directory. It is only read, and the sweep may still be running.
        seed: the run's seed, if the sweep has several.
        speaker, listener: which ones, in a population.
        **settings: the run's value for each setting that the sweep varies.
    """
    folder, manifest, sweep = open_sweep(workdir)
    run = sweep.find(seed, settings)
    point = sweep.points[run.setting]
    index, runs = next((i, runs) for i, runs in enumerate(manifest.groups) if run in runs)

    from emjax.sweep.placement import start_jax, take
    from emjax.sweep.plan import programs_of
    from emjax.sweep.program import has_diverged

    start_jax()
    programs = programs_of(point)
    records = folder.records(index)
    saved = records.checkpoints.restore(lambda phase: programs[phase].shape, warnings.warn)
    if saved is None:
        raise Error(f"{run.name} has no checkpoint yet.")
    state = take(saved.state, runs.index(run))
    if has_diverged(state):
        raise Error(f"{run.name} diverged, and has no usable agents.")
    if saved.position != (len(programs) - 1, point.phases()[-1].steps):
        warnings.warn(f"{run.name} is unfinished, at step {saved.position.step:,}.", stacklevel=2)
    return point.agents(state.learner, speaker, listener)
