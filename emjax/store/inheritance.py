"""--init_from: the agents with which a sweep's runs start, taken from another work directory.

The new work directory gets a copy of them, so that it can resume without the other.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.job import Inheritance
from emjax.store import ancestry
from emjax.store.agents import read_arrays, write_arrays
from emjax.store.archive import Archive, Found
from emjax.store.manifest import Manifest
from emjax.store.naming import as_arrays
from emjax.store.opening import Opener
from emjax.store.workdir import Workdir
from emjax.support.digests import digest
from emjax.support.errors import Error
from emjax.support.settings import as_flag, assignments
from emjax.support.trees import take
from emjax.sweep import splits
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.keys import first_keys
from emjax.sweep.plan import Group
from emjax.sweep.run_state import has_diverged

ArraysByPath = dict[str, np.ndarray]
Origin = dict[str, Any]
"""The other sweep's "run", "generation" and "step", and the "digest" of the agents there."""


class Origins(NamedTuple):
    """Where the runs of a sweep get their agents.

    Attributes:
        of_runs: the origin of each run, by its name.
        new: the agents that have yet to be copied, by their digests.
    """

    of_runs: dict[str, Origin]
    new: dict[str, ArraysByPath]

    def copy_into(self, workdir: Workdir) -> None:
        for name, arrays in self.new.items():
            write_arrays(_path(workdir, name), arrays)


def _path(workdir: Workdir, name: str) -> Path:
    return workdir.path / "inherited" / f"{name}.npz"


def _wanted(job: Any, group: Group) -> dict[str, Any]:
    """The shapes of the agents that a run inherits, by their names."""
    params = group.compilations[0].functions[0].shape.learner.params
    return {name: own for name, own in params.items() if name in job.inheritance.agents}


def find(
    workdir: Workdir,
    old: Manifest | None,
    sweep: Sweep,
    groups: Sequence[Group],
    opener: Opener,
    warn: Callable[[str], None],
) -> Origins:
    """Refuses agents that do not fit. `old` has the runs that exist. It writes nothing."""
    branch = _Branch(sweep, groups, old.origins if old else {}, opener, warn)
    origins = Origins(dict(branch.known), {})
    stored = {run for runs in old.groups for run in runs} if old else set()
    is_copied = functools.cache(lambda name: _path(workdir, name).exists())
    for run in sweep.runs:
        inheritance, known = sweep.jobs[run.setting].inheritance, branch.known.get(run.name)
        if not inheritance or (is_copied(known["digest"]) if known else run in stored):
            continue
        try:
            if inheritance.agents:
                origin, arrays = branch.agents_for(run)
                origins.of_runs[run.name], origins.new[origin["digest"]] = origin, arrays
            else:  # A control takes nothing, but must be the control of something.
                branch.source(inheritance.workdir).parent_of(sweep.jobs[run.setting], run.seed)
        except Error as error:
            raise Error(f"--init_from={inheritance.workdir}: {error}") from error
    return origins


def inherited(workdir: Workdir, manifest: Manifest, sweep: Sweep, group: Group) -> Any:
    """The variables [runs, ...] of the networks that `group` starts with, and any "scalings"."""
    shapes = _wanted(sweep.jobs[group.runs[0].setting], group)
    paths = (_path(workdir, manifest.origins[run.name]["digest"]) for run in group.runs)
    each = [read_arrays(path, as_arrays(shapes)) for path in paths]
    split = group.compilations[0].functions[0].shape.learner.split
    scalings = (split and split.train.scalings) or {}
    if kept := {name: x for name, x in scalings.items() if f"scalings.{name}.mean" in each[0]}:
        shapes |= {"scalings": kept}
    leaves = [np.stack([arrays[name] for arrays in each]) for name in as_arrays(shapes)]
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


class _Branch:
    """The sweep that inherits. Runs that it gains keep to the origins that are `known` already."""

    def __init__(
        self,
        sweep: Sweep,
        groups: Sequence[Group],
        known: dict[str, Origin],
        opener: Opener,
        warn: Callable[[str], None],
    ) -> None:
        self._sweep, self.known = sweep, known
        self._groups = {run: group for group in groups for run in group.runs}
        self._earlier = {run.setting: run for run in sweep.runs if run.name in known}
        self.source = functools.cache(lambda place: _Parent(place, opener, warn))
        self._anchor = functools.cache(self._find_anchor)
        self._splits: dict[Any, Any] = {}
        self._checked: set[int] = set()  # Settings.

    def agents_for(self, run: Run) -> tuple[Origin, ArraysByPath]:
        job: Any = self._sweep.jobs[run.setting]
        source, shapes = self.source(job.inheritance.workdir), self._shapes(run)
        parent, moment = self._parent(run, source)
        origin, arrays, state = source.agents(parent, moment, job, shapes)
        if run.name in self.known:  # Its copy was lost.
            _check_same(self.known[run.name], origin)
        theirs = source.sweep.jobs[parent.setting]
        if run.setting not in self._checked and run.setting not in self._earlier:
            source.opened.check_agents(parent.setting)
            ancestry.check_settings(
                theirs.settings, job.settings, job.inheritance, self._sweep.given
            )
            self._checked.add(run.setting)
        if not (theirs.inputs.objects and job.inputs.objects):
            return origin, arrays
        trained_on = source.trained_on(parent, state, job)
        if run.name not in self.known:
            ancestry.check_unseen(self._held_out_by(run), trained_on, theirs, job)
        return origin, arrays | _scalings(state, theirs, job) | trained_on

    def _shapes(self, run: Run) -> dict[str, Any]:
        return _wanted(self._sweep.jobs[run.setting], self._groups[run])

    def _parent(self, run: Run, source: "_Parent") -> tuple[Run, dict[str, Any]]:
        """The other sweep's run, and its generation and step."""
        if (anchor := self._anchor(run.setting)) is None:
            return source.parent_of(self._sweep.jobs[run.setting], run.seed)
        origin = self.known[anchor.name]
        if anchor.setting == run.setting:
            source.check_seed(run.seed)
            return Run(Run.named(origin["run"]).setting, run.seed), _moment(origin)
        return source.parent_of(self._sweep.jobs[run.setting], run.seed)[0], _moment(origin)

    def _find_anchor(self, setting: int) -> Run | None:
        """An earlier run of this setting, or else of one with the same flags for its source."""
        jobs: Any = self._sweep.jobs
        inheritance: Inheritance = jobs[setting].inheritance
        alike = [x for i, x in self._earlier.items() if jobs[i].inheritance[:2] == inheritance[:2]]
        if not alike:
            return None
        source, anchor = self.source(inheritance.workdir), self._earlier.get(setting, alike[0])
        known = self.known[anchor.name]
        parent, job = Run.named(known["run"]), jobs[anchor.setting]
        _check_same(known, source.agents(parent, _moment(known), job, self._shapes(anchor))[0])
        for earlier in () if anchor.setting == setting else alike:
            chosen, _ = source.parent_of(jobs[earlier.setting], earlier.seed)
            if chosen.name != self.known[earlier.name]["run"]:
                raise Error(
                    "it has gained settings since this sweep began, so new settings here would get "
                    "their agents by another rule than the old ones. Choose another --workdir."
                )
        return anchor

    def _held_out_by(self, run: Run) -> np.ndarray:
        """The rows of the objects that a run holds out, or validates on."""
        job, seeds = self._sweep.jobs[run.setting], self._sweep.seeds
        if (kind := splits.kind_of_split(job)) not in self._splits:
            data = splits.data_to_split(job)
            self._splits[kind] = splits.splits_of(job.learner.cast, first_keys(seeds), data)
        split = take(self._splits[kind], seeds.index(run.seed))
        return np.concatenate([x.rows[: x.size] for x in (split.holdout, split.validation) if x])


def _moment(origin: Origin) -> dict[str, Any]:
    return {name: origin[name] for name in ("generation", "step")}


def _check_same(known: Origin, found: Origin) -> None:
    if known != found:
        raise Error(
            f"the agents of {known['run']} are not those that they were when this sweep began. "
            "--restart trains this sweep afresh."
        )


def _scalings(state: Any, theirs: Any, ours: Any) -> ArraysByPath:
    """Agents keep the scaling that they learnt with, for the features that are the same."""
    own = ours.inputs.features()
    same = [name for name, array in theirs.inputs.features().items() if own.get(name) == array]
    return as_arrays({"scalings": {name: state.split.train.scalings[name] for name in same}})


class _Parent:
    """The sweep that is inherited from."""

    def __init__(self, place: str, opener: Opener, warn: Callable[[str], None]) -> None:
        self.opened, self._opener = opener.open(place), opener
        self._workdir, self._manifest, self.sweep = self.opened
        self._archive, self._warn = Archive(self._workdir, self._manifest, self.sweep, warn), warn

    def check_seed(self, seed: int) -> None:
        if seed not in (seeds := self.sweep.seeds):
            raise Error(
                f"it has the seeds {seeds[0]} to {seeds[-1]}, and runs are paired by seed, so "
                f"there is none for the seed {seed}. Change --seeds or --first_seed."
            )

    def parent_of(self, job: Any, seed: int) -> tuple[Run, dict[str, Any]]:
        """The run that the flags of `job` choose, and any generation and step that they name."""
        where: dict[str, Any] = assignments("init_where", job.inheritance.where)
        moment = {x: _whole(x, where.pop(x)) for x in list(where) if x in ("generation", "step")}
        self.check_seed(seed)
        sweep, own = self.sweep, job.settings.applicable()
        applying = {name for each in sweep.jobs for name in each.settings.applicable()}
        for name in where.keys() & sweep.jobs[0].settings.stored_specs.keys() - applying:
            raise Error(f"--init_where names {name}, which applies to none of its runs.")
        shared = {name: own[name] for name in sweep.varied if own.get(name) in sweep.axes[name]}
        try:
            return sweep.find(seed, shared | where), moment
        except Error as error:
            raise Error(f"{error} --init_where='NAME=VALUE ...' chooses among its runs.") from error

    def _at(self, run: Run, moment: dict[str, Any]) -> Found:
        if run.setting >= len(self.sweep.jobs) or run.seed not in self.sweep.seeds:
            raise Error(f"it no longer has {run.name}. --restart trains this sweep afresh.")
        return self._archive.at(run, **moment)

    def agents(
        self, run: Run, moment: dict[str, Any], job: Any, shapes: dict[str, Any]
    ) -> tuple[Origin, ArraysByPath, Any]:
        """Where a run of `job` gets its agents, their arrays, and the state they are from."""
        position, state = self._at(run, moment)
        if has_diverged(state, np):
            raise Error(f"{run.name} diverged, and has no usable agents.")
        theirs: Any = self.sweep.jobs[run.setting]
        arrays: ArraysByPath = {}
        if "listener" in shapes and not theirs.learner.plays:
            raise Error("it has trained no listener. Use --init_agents=speaker.")
        for name, own in shapes.items():
            arrays |= _fitted(name, state.learner.params.get(name, {}), theirs, own, job)
        generation = theirs.phases[position.phase].generation
        origin = {"run": run.name, "generation": generation, "step": position.step}
        return origin | {"digest": digest(arrays)}, arrays, state.learner

    def trained_on(self, run: Run, state: Any, ours: Any) -> ancestry.Seen:
        """All that a run with this `state`, or its ancestors, trained on."""
        theirs: Any = self.sweep.jobs[run.setting]
        ancestry.recall_objects(self._workdir, theirs, ours)
        own = ancestry.seen_in(theirs, state.split.train.rows[: state.split.train.size])
        if (origin := self._manifest.origins.get(run.name)) is None:
            return own
        earlier = read_arrays(_path(self._workdir, origin["digest"]), {})
        if ancestry.OBJECTS not in earlier:  # Format 3 can only point to its own source.
            source, parent = (
                _Parent(theirs.inheritance.workdir, self._opener, self._warn),
                Run.named(origin["run"]),
            )
            earlier = source.trained_on(
                parent, source._at(parent, _moment(origin)).state.learner, ours
            )
        return ancestry.joined(own, earlier, theirs)


def _whole(name: str, text: str) -> int:
    if not text.isdecimal():
        raise Error(f"{name}={text} in --init_where is not a whole number.")
    return int(text)


def _fitted(network: str, variables: Any, theirs: Any, shapes: Any, ours: Any) -> ArraysByPath:
    """The `variables` of a network of the point `theirs`, for the point `ours`.

    One agent may stand for all of a population, and a population's first for a lone agent.
    """
    stored, expected = as_arrays({network: variables}), as_arrays({network: shapes})
    had, needed = theirs.learner.members(network) if stored else None, ours.learner.members(network)
    if had != needed and min(had or 1, needed or 1) > 1:
        raise Error(f"it has {had} of the {network}, which cannot start {needed}.")
    for name in {**expected, **stored}:
        there = list(stored[name].shape[bool(had) :]) if name in stored else None
        here = list(expected[name].shape[bool(needed) :]) if name in expected else None
        if there != here:
            found, wanted = (
                f"has the shape {x}" if x is not None else "is missing" for x in (there, here)
            )
            raise Error(f"{name} {found} there, and {wanted} here.{_differences(theirs, ours)}")
    if had and (needed or 1) == 1:
        stored = {name: x[0] for name, x in stored.items()}
    return {
        name: np.broadcast_to(stored[name], x.shape).astype(x.dtype) for name, x in expected.items()
    }


def _differences(theirs: Any, ours: Any) -> str:
    """The settings that might account for another shape."""
    specs, own = theirs.settings.specs, ours.settings.applicable()
    flags = [
        as_flag(name, [value])
        for name, value in theirs.settings.applicable().items()
        if own.get(name, value) != value
        and not isinstance(value, float)
        and specs[name].sweepable
        and not specs[name].optional
    ]
    return f" That sweep had {' '.join(flags)}." if flags else ""
