"""Sweeps of one experiment, read back as a list of conditions to compare."""

import dataclasses
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from emjax.digests import digest
from emjax.errors import Error
from emjax.store.fingerprints import Fingerprint
from emjax.store.loading import open_sweep
from emjax.store.manifest import Manifest
from emjax.store.outcome import Outcome
from emjax.store.workdir import Workdir
from emjax.sweep import grid
from emjax.sweep.grid import Row, Run, Sweep, ordered, rank
from emjax.sweep.tables import Layout

MOST_DRAWN = 96  # settings in a figure


def is_number(value: Any) -> bool:
    """A measure is None where it does not apply, and NaN where it is undefined."""
    return value is not None and not math.isnan(value)


class Trained(NamedTuple):
    """A run at the end of a generation."""

    row: Row
    outcome: Outcome


@dataclasses.dataclass(eq=False)
class Condition:
    """One setting, with its runs.

    Attributes:
        code: what trained them, or None in a work directory that does not say.
        is_overtaken: whether these are runs whose budget has been raised since they had these
            results. Another condition has the same runs, as unfinished ones.
    """

    point: Any
    settings: dict[str, Any]
    code: Fingerprint | None = None
    is_overtaken: bool = False
    seeds: set[int] = dataclasses.field(default_factory=set)  # finished or not
    trained: list[Trained] = dataclasses.field(default_factory=list)
    curves: list[Row] = dataclasses.field(default_factory=list)
    label: str = ""
    number: int = 0  # It names the files of its figures. In one sweep, it is the setting's number.

    @property
    def generation(self) -> int | None:
        """The latest that has results."""
        return max((t.row.get("generation", 0) for t in self.trained), default=0) or None

    def at(self, generation: int | None) -> list[Trained]:
        return [t for t in self.trained if t.row.get("generation") == generation]

    def ok(self, generation: int | None = None) -> list[Trained]:
        """The runs that did not diverge, by default in the latest generation."""
        return [t for t in self.at(generation or self.generation) if t.row["status"] == "ok"]

    def values(self, column: str, generation: int | None = None) -> dict[int, float]:
        """By seed, where they are defined."""
        rows = (t.row for t in self.ok(generation))
        return {row["seed"]: row[column] for row in rows if is_number(row.get(column))}

    @property
    def unfinished(self) -> int:
        return (
            0
            if self.is_overtaken
            else len(self.seeds) - len(self.at(self.settings.get("generations")))
        )

    def value(self, name: str) -> Any:
        """None where other settings rule this one out. "Not given" is a value like any other."""
        spec = self.point.specs().get(name)
        is_left_out = spec and spec.optional and spec.applies(self.point)
        return (self.settings[name] or "") if is_left_out else self.settings[name]


class Study(NamedTuple):
    experiment: Any
    workdirs: list[str]
    conditions: list[Condition]
    varied: list[str]  # the settings in which the conditions differ
    own_results: list[str]  # the result columns that a user has added

    @property
    def generational(self) -> bool:
        return any(condition.point.generations > 1 for condition in self.conditions)

    @property
    def held_out(self) -> str:
        """The column of held-out accuracy, or of training accuracy if nothing was held out."""
        name = self.experiment.held_out
        rows = [row for c in self.conditions for row in (*c.curves, *(t.row for t in c.ok()))]
        return name if not rows or any(row.get(name) is not None for row in rows) else "train_acc"

    @property
    def series(self) -> str | None:
        """The setting that colour stands for: the one that a paper is about, if it varies."""
        preferred = [name for name in ("attention", "method") if name in self.varied]
        return next(iter(preferred + self.varied[::-1]), None)

    def drawn(self, having: Callable[[Condition], Any] = Condition.ok) -> list[Condition]:
        return [condition for condition in self.conditions if having(condition)][:MOST_DRAWN]

    @property
    def layout(self) -> Layout:
        return Layout(self.experiment, self.varied, self.own_results)

    @property
    def rows(self) -> list[Row]:
        return [t.row | _of_sweep(c) for c in self.conditions for t in c.trained]


def _of_sweep(condition: Condition) -> Row:
    """The column that tells sweeps apart, where their settings do not."""
    return {name: x for name, x in condition.settings.items() if name == "sweep"}


def read_studies(paths: Sequence[str | os.PathLike[str]]) -> list[Study]:
    """A study for each experiment among the work directories."""
    found: dict[Any, dict[Path, list[Condition]]] = defaultdict(dict)
    classes: dict[Any, Any] = {}  # A class that was edited between two sweeps is one experiment.
    for path in paths:
        workdir, manifest, sweep = open_sweep(path)
        kind = sweep.experiment
        experiment = classes.setdefault((kind.name, *kind.specs()), kind)
        found[experiment][workdir.path.resolve()] = _read(workdir, sweep, manifest)
    return [_study(experiment, sweeps) for experiment, sweeps in found.items()]


def study_of(workdir: Workdir, experiment: Any) -> Study:
    """The same for one sweep, whose class is known."""
    if (manifest := workdir.manifest()) is None:
        raise Error(f"There is no sweep in {workdir.path}.")
    return _study(experiment, {workdir.path: _read(workdir, manifest.sweep(experiment), manifest)})


def _read(workdir: Workdir, sweep: Sweep, manifest: Manifest) -> list[Condition]:
    """From the groups' own records: the CSVs may lag while a sweep runs."""
    conditions = [
        Condition(point, point.columns(), code, seeds=set(sweep.seeds))
        for point, code in itertools.zip_longest(sweep.points, manifest.fingerprints)
    ]
    runs: dict[str, Run] = {run.name: run for run in sweep.runs}
    records = workdir.records(manifest)
    for group in records:
        for row in group.curves.rows():
            run = runs[row["run"]]
            conditions[run.setting].curves.append({"seed": run.seed} | row)
    overtaken: dict[Any, Condition] = {}
    for row in workdir.results(sweep, records):
        run = runs[row["run"]]
        condition = conditions[run.setting]
        # A row has the steps that it really had. More generations change no earlier one.
        budget = {name: row[name] for name in sweep.budget if name != "generations"}
        if not budget.items() <= condition.settings.items():
            earlier = Condition(condition.point, condition.settings | budget, condition.code, True)
            condition = overtaken.setdefault((run.setting, *budget.values()), earlier)
            condition.seeds.add(run.seed)
        condition.trained.append(Trained(row, workdir.outcome(run, row.get("generation"))))
    for (setting, *_), condition in overtaken.items():
        curves = conditions[setting].curves
        condition.curves = [
            x for x in curves if x["seed"] in condition.seeds and _had(condition, x)
        ]
    return [*conditions, *overtaken.values()]


def _had(condition: Condition, point: Row) -> bool:
    """Whether a point of a curve is within the budget of `condition`."""
    name = "steps" if point.get("phase") in (None, "end_to_end") else f"{point['phase']}_steps"
    return bool(point["step"] <= (condition.settings.get(name, math.inf) or 0))


def _study(experiment: Any, sweeps: dict[Path, list[Condition]]) -> Study:
    # The shortest ends of the paths that tell them apart: the page may be shared.
    depth = next(n for n in range(1, 999) if len({p.parts[-n:] for p in sweeps}) == len(sweeps))
    names = {path: "/".join(path.parts[-depth:]) for path in sweeps}

    alike: dict[tuple[Any, ...], list[Condition]] = defaultdict(list)
    for own in sweeps.values():
        for condition in own:
            del condition.settings["eval_every"]  # it changes no result
            alike[tuple(condition.settings.values())].append(condition)
    seeds = [[seed for part in parts for seed in part.seeds] for parts in alike.values()]
    if all(len(set(own)) == len(own) for own in seeds) and _have_one_code(alike.values()):
        conditions = [_merged(parts) for parts in alike.values()]
    else:  # A repeated run must not count as two seeds, nor may runs of other code be averaged.
        conditions = [condition for own in sweeps.values() for condition in own]
        for path, own in sweeps.items():
            for condition in own:
                condition.settings["sweep"] = names[path]

    varied = _varied(experiment, conditions)
    for number, condition in enumerate(conditions):
        condition.label, condition.number = label(condition, varied) or "all runs", number
    if len(sweeps) == 1:  # Settings that were added later go between the others.
        conditions.sort(
            key=lambda c: rank(experiment.specs(), ((n, c.settings[n]) for n in varied))
        )
    own_results = Sweep(tuple(c.point for c in conditions), range(0)).own_results
    return Study(experiment, list(names.values()), conditions, varied, own_results)


def _have_one_code(alike: Collection[list[Condition]]) -> bool:
    """`alike` has the conditions of each setting, from all the sweeps."""
    codes = [[part.code for part in parts if part.code] for parts in alike]
    written = {digest(code.written) for own in codes for code in own}
    changes = (other.change_since(own[0]) for own in codes for other in own[1:])
    return len(written) <= 1 and not any(changes)


def _varied(experiment: Any, conditions: list[Condition]) -> list[str]:
    def differs(name: str) -> bool:
        return len({condition.value(name) for condition in conditions} - {None}) > 1

    names = [*ordered(experiment.specs(), experiment.specs()), "sweep"]
    return [name for name in names if name in conditions[0].settings and differs(name)]


def label(condition: Condition, names: Sequence[str]) -> str:
    return grid.label({name: condition.settings[name] for name in names}, condition.point.specs())


def _merged(parts: list[Condition]) -> Condition:
    """One setting, whose seeds were split over several sweeps."""
    whole, *rest = parts
    for part in rest:
        whole.seeds |= part.seeds
        whole.trained += part.trained
        whole.curves += part.curves
    return whole
