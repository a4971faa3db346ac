"""`emjax.load`: a run's agents, back from a work directory."""

import os
import warnings
from typing import Any, NamedTuple

import numpy as np

from emjax.api.opening import open_sweep
from emjax.api.team import Team
from emjax.api.trained import agents_of
from emjax.job import Job
from emjax.store.archive import Archive
from emjax.store.opening import Opened
from emjax.support.errors import Error
from emjax.sweep.grid import Run
from emjax.sweep.recording import Position
from emjax.sweep.run_state import has_diverged


class StoredAgents(NamedTuple):
    """The `state` of one pair or team, at a `position` in a run. `speaker` is a number."""

    opened: Opened
    run: Run
    position: Position
    speaker: int
    state: Any

    @property
    def job(self) -> Job:
        return self.opened.sweep.jobs[self.run.setting]


def load(
    workdir: str | os.PathLike[str],
    *,
    seed: int | None = None,
    speaker: int = 0,
    listener: int = 0,
    generation: int | None = None,
    step: int | None = None,
    **settings: Any,
) -> Any:
    """The (speaker, listener) of one run, as functions of NumPy arrays. Its `named` has them all.

    In a game of episodes it is a team, which can play more of them.

    Args:
        workdir: a sweep's work directory. It is only read, and the sweep may still be running.
        seed: the run's seed, if the sweep has several.
        speaker, listener: which members, in a population. In episodes, the environment's first
            agent is the speaker, and all the others have the listener's number.
        generation: whose agents, counted from 1. By default they are the latest.
        step: after how many steps of play in that generation, if --keep_every kept that step.
        **settings: the run's value for each setting that the sweep varies.
    """
    found = find(
        workdir,
        seed=seed,
        speaker=speaker,
        listener=listener,
        generation=generation,
        step=step,
        **settings,
    )
    job, state = found.job, found.state
    if job.learner.cast.game.has_episodes:
        return Team(job, job.learner.cast, state.params, state.split)
    return agents_of(job, state)


def find(
    workdir: str | os.PathLike[str],
    /,
    *,
    seed: int | None = None,
    speaker: int = 0,
    listener: int = 0,
    generation: int | None = None,
    step: int | None = None,
    data_dir: str | os.PathLike[str] = "",
    **settings: Any,
) -> StoredAgents:
    """The agents that `load` gives for these arguments, as a state."""
    unstored = {"data_dir": os.fspath(data_dir)} if data_dir else {}
    folder, manifest, sweep = opened = open_sweep(workdir, **unstored)
    run = sweep.find(seed, settings)
    try:
        opened.check_agents(run.setting)
    except Error as error:
        raise Error(f"Cannot load from {workdir}: {error}") from error
    job = sweep.jobs[run.setting]
    archive = Archive(folder, manifest, sweep, warnings.warn)
    is_latest = generation is None and step is None
    position, state = archive.latest(run) if is_latest else archive.at(run, generation, step)
    if has_diverged(state, np):
        raise Error(f"{run.name} diverged, and has no usable agents.")
    if is_latest and position != (len(job.phases) - 1, job.phases[-1].steps):
        warnings.warn(f"{run.name} is unfinished, at step {position.step:,}.", stacklevel=3)
    learner, roles = job.learner, job.learner.cast.game.roles
    for name, number, role in (
        ("speaker", speaker, roles[0]),
        ("listener", listener, roles[:2][-1]),
    ):
        if number not in range(size := learner.members(role) or 1):
            raise Error(f"{name}={number!r} must be from 0 to {size - 1}.")
    trained = getattr(state.learner, "finished", state.learner)  # Before any teaching.
    return StoredAgents(opened, run, position, speaker, learner.member(trained, speaker, listener))
