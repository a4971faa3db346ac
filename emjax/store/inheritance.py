"""--init_from: the agents with which a sweep's runs start, taken from another work directory.

The new work directory gets a copy of them, so that it can resume without the other.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Inheritance
from emjax.settings import as_flag
from emjax.store.agents import read_arrays, write_arrays
from emjax.store.archive import Archive
from emjax.store.loading import open_sweep
from emjax.store.naming import as_arrays
from emjax.store.workdir import Workdir
from emjax.sweep.cases import assignments
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.phase import has_diverged
from emjax.sweep.plan import Group

Arrays = dict[str, np.ndarray]


class Origins(NamedTuple):
    """Where the runs of a sweep get their agents.

    Attributes:
        of_runs: for each run's name, the other sweep's "run", "generation" and "step", and the
            "digest" of its agents.
        new: the agents that have yet to be copied, by their digests.
    """

    of_runs: dict[str, Any]
    new: dict[str, Arrays]

    def copy_into(self, workdir: Workdir) -> None:
        for name, arrays in self.new.items():
            write_arrays(_path(workdir, name), arrays)


def _path(workdir: Workdir, name: str) -> Path:
    return workdir.path / "inherited" / f"{name}.npz"


def _wanted(point: Any, group: Group) -> dict[str, Any]:
    """The shapes of the networks that a run inherits. One that both agents share is among them."""
    params = group.compilations[0].functions[0].shape.learner.params
    fresh = {"speaker", "listener"} - set(point._inheritance().agents)
    return {name: own for name, own in params.items() if name not in fresh}


def find(
    workdir: Workdir, sweep: Sweep, groups: Sequence[Group], warn: Callable[[str], None]
) -> Origins:
    """Refuses agents that do not fit. It writes nothing."""
    manifest = workdir.manifest()
    origins = Origins(dict(manifest.origins) if manifest else {}, {})
    source_at = functools.cache(lambda place: _Source(place, warn))
    is_copied = functools.cache(lambda name: _path(workdir, name).exists())
    # Runs that are added later start from the same step, even if the other sweep has gone on.
    pinned = {
        _choice(sweep.points[run.setting]): origins.of_runs[run.name]
        for run in sweep.runs
        if run.name in origins.of_runs
    }
    for group in groups:
        for run in group.runs:
            point, known = sweep.points[run.setting], origins.of_runs.get(run.name)
            if not (inheritance := point._inheritance()) or (known and is_copied(known["digest"])):
                continue
            try:
                source, shapes = source_at(inheritance.workdir), _wanted(point, group)
                origin, arrays = source.agents(point, run.seed, shapes, pinned.get(_choice(point)))
                if known and known != origin:
                    raise Error(f"the agents of {known['run']} are not those that they were.")
            except Error as error:
                raise Error(f"--init_from={inheritance.workdir}: {error}") from error
            origins.of_runs[run.name], origins.new[origin["digest"]] = origin, arrays
    return origins


def _choice(point: Any) -> tuple[str, str]:
    inheritance: Inheritance = point._inheritance()
    return inheritance.workdir, inheritance.where


def inherited(workdir: Workdir, sweep: Sweep, group: Group) -> Any:
    """The variables [runs, ...] of the networks that the runs of `group` start with."""
    manifest: Any = workdir.manifest()
    shapes = _wanted(sweep.points[group.runs[0].setting], group)
    names = as_arrays(shapes)
    each = [
        read_arrays(_path(workdir, manifest.origins[run.name]["digest"]), names)
        for run in group.runs
    ]
    leaves = [np.stack([arrays[name] for arrays in each]) for name in names]
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


class _Source:
    def __init__(self, place: str, warn: Callable[[str], None]) -> None:
        workdir, manifest, self._sweep = open_sweep(place)
        self._archive = Archive(workdir, self._sweep, manifest.groups, warn)

    def agents(
        self, point: Any, seed: int, shapes: dict[str, Any], pinned: dict[str, Any] | None
    ) -> tuple[dict[str, Any], Arrays]:
        """The record of where a run of `point` gets its agents, and their arrays."""
        where: dict[str, Any] = assignments("init_where", point._inheritance().where)
        names = (x for x in ("generation", "step") if x not in self._sweep.experiment.specs())
        moment = {name: _whole(name, where.pop(name)) for name in names if name in where}
        moment = {name: pinned[name] for name in ("generation", "step")} if pinned else moment
        run = self._partner(point, seed, where)
        position, state = self._archive.at(run, **moment)
        if has_diverged(state):
            raise Error(f"{run.name} diverged, and has no usable agents.")
        theirs: Any = self._sweep.points[run.setting]
        arrays: Arrays = {}
        if "listener" in shapes and not theirs.plays:
            raise Error("it has trained no listener. Use --init_agents=speaker.")
        for name, own in shapes.items():
            arrays |= _fitted(name, state.learner.params.get(name, {}), theirs, own, point)
        generation = theirs.phases()[position.phase].generation
        origin = {"run": run.name, "generation": generation, "step": position.step}
        return origin | {"digest": digest(arrays)}, arrays

    def _partner(self, point: Any, seed: int, where: dict[str, Any]) -> Run:
        sweep, own = self._sweep, point.applicable()
        if seed not in sweep.seeds:
            raise Error(
                f"it has the seeds {sweep.seeds[0]} to {sweep.seeds[-1]}, and runs are paired by "
                f"seed, so there is none for the seed {seed}. Change --seeds or --first_seed."
            )
        shared = {name: own[name] for name in sweep.varied if own.get(name) in sweep.axes[name]}
        try:
            return sweep.find(seed, shared | where)
        except Error as error:
            raise Error(f"{error} --init_where='NAME=VALUE ...' chooses among its runs.") from error


def _whole(name: str, text: str) -> int:
    if not text.isdecimal():
        raise Error(f"{name}={text} in --init_where is not a whole number.")
    return int(text)


def _fitted(network: str, variables: Any, theirs: Any, shapes: Any, ours: Any) -> Arrays:
    """The `variables` of a network of the point `theirs`, for the point `ours`.

    One agent may stand for all of a population, and a population's first for a lone agent.
    """
    stored, expected = as_arrays({network: variables}), as_arrays({network: shapes})
    flag = f"{network}s"
    had, needed = getattr(theirs, flag, 1), getattr(ours, flag, 1)
    if had != needed and min(had, needed) > 1:
        raise Error(f"it has --{flag}={had}, which cannot start --{flag}={needed}.")
    for name in {**expected, **stored}:
        there = list(stored[name].shape[theirs._populous :]) if name in stored else None
        here = list(expected[name].shape[ours._populous :]) if name in expected else None
        if there != here:
            found, wanted = (
                f"has the shape {x}" if x is not None else "is missing" for x in (there, here)
            )
            raise Error(f"{name} {found} there, and {wanted} here.{_differences(theirs, ours)}")
    if theirs._populous and needed == 1:
        stored = {name: x[0] for name, x in stored.items()}
    return {
        name: np.broadcast_to(stored[name], x.shape).astype(x.dtype) for name, x in expected.items()
    }


def _differences(theirs: Any, ours: Any) -> str:
    """The settings that might account for another shape."""
    specs, own = theirs.specs(), ours.applicable()
    flags = [
        as_flag(name, [value])
        for name, value in theirs.applicable().items()
        if own.get(name, value) != value
        and not isinstance(value, float)
        and specs[name].sweepable
        and specs[name].before != ""
    ]
    return f" That sweep had {' '.join(flags)}." if flags else ""
