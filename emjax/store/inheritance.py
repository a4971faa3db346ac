"""--init_from: the agents with which a sweep's runs start, taken from another work directory.

The new work directory gets a copy of them, so that it can resume without the other.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.building import first_keys
from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Inheritance, is_ours
from emjax.settings import as_flag
from emjax.store import ancestry
from emjax.store.agents import read_arrays, write_arrays
from emjax.store.archive import Archive, Found
from emjax.store.manifest import Manifest
from emjax.store.naming import as_arrays
from emjax.store.opening import check_agents, open_sweep
from emjax.store.workdir import Workdir
from emjax.sweep.cases import assignments
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.phase import has_diverged
from emjax.sweep.plan import Group

Arrays = dict[str, np.ndarray]
Origin = dict[str, Any]
"""The other sweep's "run", "generation" and "step", and the "digest" of the agents there."""


class Origins(NamedTuple):
    """Where the runs of a sweep get their agents.

    Attributes:
        of_runs: the origin of each run, by its name.
        new: the agents that have yet to be copied, by their digests.
    """

    of_runs: dict[str, Origin]
    new: dict[str, Arrays]

    def copy_into(self, workdir: Workdir) -> None:
        for name, arrays in self.new.items():
            write_arrays(_path(workdir, name), arrays)


def _path(workdir: Workdir, name: str) -> Path:
    return workdir.path / "inherited" / f"{name}.npz"


def _wanted(point: Any, group: Group) -> dict[str, Any]:
    """The shapes of the agents that a run inherits, by their names."""
    params = group.compilations[0].functions[0].shape.learner.params
    return {name: own for name, own in params.items() if name in point._inheritance().agents}


def find(
    workdir: Workdir,
    old: Manifest | None,
    sweep: Sweep,
    groups: Sequence[Group],
    warn: Callable[[str], None],
) -> Origins:
    """Refuses agents that do not fit. `old` has the runs that exist. It writes nothing."""
    branch = _Branch(sweep, groups, old.origins if old else {}, warn)
    origins = Origins(dict(branch.known), {})
    stored = {run for runs in old.groups for run in runs} if old else set()
    is_copied = functools.cache(lambda name: _path(workdir, name).exists())
    for run in sweep.runs:
        inheritance, known = sweep.points[run.setting]._inheritance(), branch.known.get(run.name)
        if not inheritance or (is_copied(known["digest"]) if known else run in stored):
            continue
        try:
            if inheritance.agents:
                origin, arrays = branch.agents_for(run)
                origins.of_runs[run.name], origins.new[origin["digest"]] = origin, arrays
            else:  # A control takes nothing, but must be the control of something.
                branch.source(inheritance.workdir).parent_of(sweep.points[run.setting], run.seed)
        except Error as error:
            raise Error(f"--init_from={inheritance.workdir}: {error}") from error
    return origins


def inherited(workdir: Workdir, manifest: Manifest, sweep: Sweep, group: Group) -> Any:
    """The variables [runs, ...] of the networks that `group` starts with, and any "scalings"."""
    shapes = _wanted(sweep.points[group.runs[0].setting], group)
    paths = (_path(workdir, manifest.origins[run.name]["digest"]) for run in group.runs)
    each = [read_arrays(path, as_arrays(shapes)) for path in paths]
    scalings = group.compilations[0].functions[0].shape.learner.split.train.scalings or {}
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
        warn: Callable[[str], None],
    ) -> None:
        self._sweep, self.known = sweep, known
        self._groups = {run: group for group in groups for run in group.runs}
        self._earlier = {run.setting: run for run in sweep.runs if run.name in known}
        self.source = functools.cache(lambda place: _Source(place, warn))
        self._anchor = functools.cache(self._find_anchor)
        self._held_out: dict[Any, list[np.ndarray]] = {}
        self._checked: set[int] = set()  # Settings.

    def agents_for(self, run: Run) -> tuple[Origin, Arrays]:
        point: Any = self._sweep.points[run.setting]
        source, shapes = self.source(point._inheritance().workdir), self._shapes(run)
        parent, moment = self._parent(run, source)
        origin, arrays, state = source.agents(parent, moment, point, shapes)
        if run.name in self.known:  # Its copy was lost.
            _check_same(self.known[run.name], origin)
        theirs = source.sweep.points[parent.setting]
        if run.setting not in self._checked and run.setting not in self._earlier:
            source.check_class(parent.setting)
            ancestry.check_settings(theirs, point, list(shapes), self._sweep.given)
            self._checked.add(run.setting)
        trained_on = source.trained_on(parent, state, point)
        if run.name not in self.known:
            ancestry.check_unseen(self._held_out_by(run), trained_on, theirs, point)
        return origin, arrays | _scalings(state, theirs, point) | trained_on

    def _shapes(self, run: Run) -> dict[str, Any]:
        return _wanted(self._sweep.points[run.setting], self._groups[run])

    def _parent(self, run: Run, source: "_Source") -> tuple[Run, dict[str, Any]]:
        """The other sweep's run, and its generation and step."""
        if (anchor := self._anchor(run.setting)) is None:
            return source.parent_of(self._sweep.points[run.setting], run.seed)
        origin = self.known[anchor.name]
        if anchor.setting == run.setting:
            source.check_seed(run.seed)
            return Run(Run.named(origin["run"]).setting, run.seed), _moment(origin)
        return source.parent_of(self._sweep.points[run.setting], run.seed)[0], _moment(origin)

    def _find_anchor(self, setting: int) -> Run | None:
        """An earlier run of this setting, or else of one with the same flags for its source."""
        points: Any = self._sweep.points
        inheritance: Inheritance = points[setting]._inheritance()
        alike = [
            x for i, x in self._earlier.items() if points[i]._inheritance()[:2] == inheritance[:2]
        ]
        if not alike:
            return None
        source, anchor = self.source(inheritance.workdir), self._earlier.get(setting, alike[0])
        known = self.known[anchor.name]
        parent, point = Run.named(known["run"]), points[anchor.setting]
        _check_same(known, source.agents(parent, _moment(known), point, self._shapes(anchor))[0])
        for earlier in () if anchor.setting == setting else alike:
            chosen, _ = source.parent_of(points[earlier.setting], earlier.seed)
            if chosen.name != self.known[earlier.name]["run"]:
                raise Error(
                    "it has gained settings since this sweep began, so new settings here would get "
                    "their agents by another rule than the old ones. Choose another --workdir."
                )
        return anchor

    def _held_out_by(self, run: Run) -> np.ndarray:
        """In a built-in experiment, the settings that share a compilation have the same splits."""
        point: Any = self._sweep.points[run.setting]
        kind = self._groups[run].compilations[0] if is_ours(type(point)) else run.setting
        if kind not in self._held_out:
            self._held_out[kind] = point._held_out_rows(first_keys(self._sweep.seeds))
        return self._held_out[kind][self._sweep.seeds.index(run.seed)]


def _moment(origin: Origin) -> dict[str, Any]:
    return {name: origin[name] for name in ("generation", "step")}


def _check_same(known: Origin, found: Origin) -> None:
    if known != found:
        raise Error(
            f"the agents of {known['run']} are not those that they were when this sweep began. "
            "--restart trains this sweep afresh."
        )


def _scalings(state: Any, theirs: Any, ours: Any) -> Arrays:
    """Agents keep the scaling that they learnt with, for the features that are the same."""
    own = ours._feature_arrays()
    same = [name for name, array in theirs._feature_arrays().items() if own.get(name) == array]
    return as_arrays({"scalings": {name: state.split.train.scalings[name] for name in same}})


class _Source:
    """The sweep that is inherited from."""

    def __init__(self, place: str, warn: Callable[[str], None]) -> None:
        self._workdir, self._manifest, self.sweep = open_sweep(place)
        self._archive, self._warn = Archive(self._workdir, self._manifest, self.sweep, warn), warn

    def check_class(self, setting: int) -> None:
        check_agents(self._manifest, self.sweep, setting)

    def check_seed(self, seed: int) -> None:
        if seed not in (seeds := self.sweep.seeds):
            raise Error(
                f"it has the seeds {seeds[0]} to {seeds[-1]}, and runs are paired by seed, so "
                f"there is none for the seed {seed}. Change --seeds or --first_seed."
            )

    def parent_of(self, point: Any, seed: int) -> tuple[Run, dict[str, Any]]:
        """The run that the flags of `point` choose, and any generation and step that they name."""
        where: dict[str, Any] = assignments("init_where", point._inheritance().where)
        moment = {x: _whole(x, where.pop(x)) for x in list(where) if x in ("generation", "step")}
        self.check_seed(seed)
        sweep, own = self.sweep, point.applicable()
        applying = {name for each in sweep.points for name in each.applicable()}
        for name in where.keys() & sweep.experiment.stored_specs().keys() - applying:
            raise Error(f"--init_where names {name}, which applies to none of its runs.")
        shared = {name: own[name] for name in sweep.varied if own.get(name) in sweep.axes[name]}
        try:
            return sweep.find(seed, shared | where), moment
        except Error as error:
            raise Error(f"{error} --init_where='NAME=VALUE ...' chooses among its runs.") from error

    def _at(self, run: Run, moment: dict[str, Any]) -> Found:
        if run.setting >= len(self.sweep.points) or run.seed not in self.sweep.seeds:
            raise Error(f"it no longer has {run.name}. --restart trains this sweep afresh.")
        return self._archive.at(run, **moment)

    def agents(
        self, run: Run, moment: dict[str, Any], point: Any, shapes: dict[str, Any]
    ) -> tuple[Origin, Arrays, Any]:
        """Where a run of `point` gets its agents, their arrays, and the state they are from."""
        position, state = self._at(run, moment)
        if has_diverged(state):
            raise Error(f"{run.name} diverged, and has no usable agents.")
        theirs: Any = self.sweep.points[run.setting]
        arrays: Arrays = {}
        if "listener" in shapes and not theirs.plays:
            raise Error("it has trained no listener. Use --init_agents=speaker.")
        for name, own in shapes.items():
            arrays |= _fitted(name, state.learner.params.get(name, {}), theirs, own, point)
        generation = theirs.phases()[position.phase].generation
        origin = {"run": run.name, "generation": generation, "step": position.step}
        return origin | {"digest": digest(arrays)}, arrays, state.learner

    def trained_on(self, run: Run, state: Any, ours: Any) -> ancestry.Seen:
        """All that a run with this `state`, or its ancestors, trained on."""
        theirs: Any = self.sweep.points[run.setting]
        ancestry.recall_objects(self._workdir, theirs, ours)
        own = ancestry.seen_in(theirs, state.split.train.rows[: state.split.train.size])
        if (origin := self._manifest.origins.get(run.name)) is None:
            return own
        earlier = read_arrays(_path(self._workdir, origin["digest"]), {})
        if ancestry.OBJECTS not in earlier:  # Format 3 can only point to its own source.
            source, parent = _Source(theirs.init_from, self._warn), Run.named(origin["run"])
            earlier = source.trained_on(
                parent, source._at(parent, _moment(origin)).state.learner, ours
            )
        return ancestry.joined(own, earlier, theirs)


def _whole(name: str, text: str) -> int:
    if not text.isdecimal():
        raise Error(f"{name}={text} in --init_where is not a whole number.")
    return int(text)


def _fitted(network: str, variables: Any, theirs: Any, shapes: Any, ours: Any) -> Arrays:
    """The `variables` of a network of the point `theirs`, for the point `ours`.

    One agent may stand for all of a population, and a population's first for a lone agent.
    """
    stored, expected = as_arrays({network: variables}), as_arrays({network: shapes})
    had, needed = theirs._members(network) if stored else None, ours._members(network)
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
    specs, own = theirs.specs(), ours.applicable()
    flags = [
        as_flag(name, [value])
        for name, value in theirs.applicable().items()
        if own.get(name, value) != value
        and not isinstance(value, float)
        and specs[name].sweepable
        and not specs[name].optional
    ]
    return f" That sweep had {' '.join(flags)}." if flags else ""
