"""Sweeps, read back as a list of conditions to compare."""

import contextlib
import dataclasses
import functools
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emjax.store.fingerprints import Fingerprint, edited_hooks
from emjax.store.manifest import Manifest
from emjax.store.opening import Opener
from emjax.store.outcome import HELD_OUT, Outcome, digest_of_held_out
from emjax.store.workdir import Workdir
from emjax.support.errors import Error
from emjax.support.legend import Legend
from emjax.support.settings import Spec
from emjax.sweep import grid
from emjax.sweep.grid import Row, Run, ordered, rank
from emjax.sweep.outline import Outline, StoredColumns
from emjax.sweep.tables import ResultsLayout

MOST_DRAWN = 48  # settings in a figure
FEW_DRAWN = 6  # of a larger grid


def generation_of(row: Row) -> int:
    """A game without generations has just the first."""
    return int(row.get("generation") or 1)


def is_number(value: Any) -> bool:
    """A measure is None where it does not apply, and NaN where it is undefined."""
    return value is not None and not math.isnan(value)


@dataclasses.dataclass(eq=False)
class StoredRun:
    """A run at the end of a generation."""

    row: Row
    outcome: Outcome
    stored_digest: str | None = None

    @functools.cached_property
    def held_out(self) -> str | None:
        """A digest of the objects that it held out, or None if nothing says which those were."""
        if self.stored_digest is None and self.outcome.has_language():
            return digest_of_held_out(self.outcome.language())
        return self.stored_digest


@dataclasses.dataclass(eq=False)
class Condition:
    """One setting, with its runs.

    Attributes:
        legend: the names in its meanings.
        left_out: the files and the like that it could have been given, and was not.
        code: what trained them, or None in a work directory that does not say.
        is_overtaken: whether these are runs whose budget has been raised since they had these
            results. Another condition has the same runs, as unfinished ones.
    """

    settings: dict[str, Any]
    legend: Legend
    left_out: set[str]
    eval_every: int
    code: Fingerprint | None = None
    is_overtaken: bool = False
    seeds: set[int] = dataclasses.field(default_factory=set)  # finished or not
    trained: list[StoredRun] = dataclasses.field(default_factory=list)
    curves: list[Row] = dataclasses.field(default_factory=list)
    label: str = ""
    number: int = 0  # It names the files of its figures. In one sweep, it is the setting's number.

    @property
    def generation(self) -> int | None:
        """The latest that has results."""
        return max((t.row.get("generation", 0) for t in self.trained), default=0) or None

    def at(self, generation: int | None) -> list[StoredRun]:
        return [t for t in self.trained if t.row.get("generation") == generation]

    def ok(self, generation: int | None = None) -> list[StoredRun]:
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
            else len(self.seeds) - len(self.at(self.settings.get("generations") or self.generation))
        )

    def value(self, name: str) -> Any:
        """None where other settings rule this one out. "Not given" is a value like any other."""
        return "" if name in self.left_out else self.settings[name]


class Study(NamedTuple):
    columns: StoredColumns
    workdirs: dict[Path, str]  # with their names on the page
    conditions: list[Condition]
    varied: list[str]  # the settings in which the conditions differ
    own_results: list[str]  # the result columns that a user has added
    figures: dict[tuple[str, str], Any]  # by experiment and name, or None without the class
    opener: Opener

    @property
    def generational(self) -> bool:
        return any(
            (condition.settings.get("generations") or 1) > 1 for condition in self.conditions
        )

    @property
    def held_out(self) -> str:
        """The column of held-out accuracy, or of training accuracy if nothing was held out."""
        name = self.columns.held_out
        rows = [row for c in self.conditions for row in (*c.curves, *(t.row for t in c.ok()))]
        return name if not rows or any(row.get(name) is not None for row in rows) else "train_acc"

    @property
    def accuracies(self) -> list[str]:
        """The columns whose learning curves are drawn."""
        return list(self.columns.plotted or dict.fromkeys(("train_acc", self.held_out)))

    @property
    def structure(self) -> list[str]:
        """The column that says how compositional a language is, if the game has one."""
        return [name for name in ("topsim",) if name in self.columns.results]

    @property
    def series(self) -> str | None:
        """The setting that colour stands for: the one that a paper is about, if it varies."""
        preferred = [name for name in ("experiment", "attention", "method") if name in self.varied]
        return next(iter(preferred + self.varied[::-1]), None)

    def drawn(self, having: Callable[[Condition], Any] = Condition.ok) -> list[Condition]:
        """Too many for a figure are thinned out evenly, so that their results choose none."""
        found = [condition for condition in self.conditions if having(condition)]
        if len(found) <= MOST_DRAWN:
            return found
        return [found[round(place)] for place in np.linspace(0, len(found) - 1, FEW_DRAWN)]

    @property
    def layout(self) -> ResultsLayout:
        return ResultsLayout(self.columns, self.varied, self.own_results)

    @property
    def rows(self) -> list[Row]:
        """In the order of results.csv, which is that of any cases."""
        numbered = sorted(self.conditions, key=lambda condition: condition.number)
        return [t.row | _of_sweep(c) for c in numbered for t in c.trained]

    def up_to(self, generation: int | None) -> "Study":
        """Without the results of later generations, or with None as it is."""
        if generation is None:
            return self

        def earlier(condition: Condition) -> Condition:
            kept = [t for t in condition.trained if generation_of(t.row) <= generation]
            return dataclasses.replace(condition, trained=kept)

        return self._replace(conditions=list(map(earlier, self.conditions)))


def _of_sweep(condition: Condition) -> Row:
    """The column that tells sweeps apart, where their settings do not."""
    return {name: x for name, x in condition.settings.items() if name == "sweep"}


class _Sweep(NamedTuple):
    outline: Outline
    conditions: list[Condition]
    figures: dict[str, Any]


def read_study(paths: Sequence[str | os.PathLike[str]], opener: Opener) -> Study:
    """All the work directories as one study, whatever their experiments."""
    return _study(_sweeps(paths, opener), opener)


def read_studies(paths: Sequence[str | os.PathLike[str]], opener: Opener) -> list[Study]:
    """A study for each kind of score, since only those with the same can share a figure."""
    found: dict[Any, dict[Path, _Sweep]] = defaultdict(dict)
    for path, sweep in _sweeps(paths, opener).items():
        found[sweep.outline.columns.held_out][path] = sweep
    return [_study(sweeps, opener) for sweeps in found.values()]


def _sweeps(paths: Sequence[str | os.PathLike[str]], opener: Opener) -> dict[Path, _Sweep]:
    found = {}
    for path in paths:
        workdir = Workdir(path, flag="")
        if (manifest := workdir.manifest()) is None:
            raise Error(f"There is no sweep in {path}.")
        outline = manifest.outline or Outline.of(opener.open(path).sweep)
        conditions = _read(workdir, outline, manifest)
        found[workdir.path.resolve()] = _Sweep(outline, conditions, _figures(path, outline, opener))
    return found


def _figures(path: str | os.PathLike[str], outline: Outline, opener: Opener) -> dict[str, Any]:
    """Figures are code, and so are the only part of a report that needs their class."""
    if outline.figures or opener.has_figures(outline.columns.name):
        with contextlib.suppress(Error):  # The classes of that name are not the sweep's.
            jobs = opener.open(path).sweep.jobs
            return {name: x for job in jobs for name, x in job.figures.items()}
    return dict.fromkeys(outline.figures)


def _read(workdir: Workdir, outline: Outline, manifest: Manifest) -> list[Condition]:
    """From the groups' own records: the CSVs may lag while a sweep runs."""
    specs, conditions = outline.columns.specs, []
    for setting, code in itertools.zip_longest(outline.settings, manifest.fingerprints):
        left_out = {name for name, x in setting.values.items() if x == "" and specs[name].optional}
        settings, seeds = setting.columns(specs), set(manifest.seeds)
        every = settings["eval_every"]
        settings["experiment"] = outline.columns.name
        conditions.append(Condition(settings, setting.legend, left_out, every, code, seeds=seeds))
    runs = {run.name: run for group in manifest.groups for run in group}
    records = workdir.records(manifest)
    for group in records:
        for row in group.curves.rows():
            run = runs[row["run"]]
            conditions[run.setting].curves.append({"seed": run.seed} | row)
    overtaken: dict[Any, Condition] = {}
    stored = (row for group in records for row in group.results())
    held_out = {(Run(x["setting"], x["seed"]), x["generation"]): x.get(HELD_OUT) for x in stored}
    for row in workdir.results(outline, records):
        run = runs[row["run"]]
        condition = conditions[run.setting]
        # A row has the steps that it really had. More generations change no earlier one.
        budget = {n: row[n] for n, spec in specs.items() if spec.raisable and n != "generations"}
        if not budget.items() <= condition.settings.items():
            earlier = dataclasses.replace(
                condition,
                settings=condition.settings | budget,
                is_overtaken=True,
                seeds=set(),
                trained=[],
            )
            condition = overtaken.setdefault((run.setting, *budget.values()), earlier)
            condition.seeds.add(run.seed)
        moment = run, row.get("generation")
        condition.trained.append(StoredRun(row, workdir.outcome(*moment), held_out.get(moment)))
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


def _study(read: dict[Path, _Sweep], opener: Opener) -> Study:
    columns = functools.reduce(StoredColumns.joined, (x.outline.columns for x in read.values()))
    specs, sweeps = columns.specs, {path: sweep.conditions for path, sweep in read.items()}
    every = [condition for own in sweeps.values() for condition in own]
    _fill_gaps(every)
    # An evaluation changes no result, unless it can end a run.
    for condition in () if any(x.settings.get("stop_at") for x in every) else every:
        del condition.settings["eval_every"]
    # The shortest ends of the paths that tell them apart: the page may be shared.
    depth = next(n for n in range(1, 999) if len({p.parts[-n:] for p in sweeps}) == len(sweeps))
    names = {path: "/".join(path.parts[-depth:]) for path in sweeps}

    alike: dict[tuple[Any, ...], list[Condition]] = defaultdict(list)
    for own in sweeps.values():
        for condition in own:
            alike[tuple(sorted(condition.settings.items()))].append(condition)
    seeds = [[seed for part in parts for seed in part.seeds] for parts in alike.values()]
    if all(len(set(own)) == len(own) for own in seeds) and _have_one_code(alike.values()):
        conditions = [_merged(parts) for parts in alike.values()]
    else:  # A repeated run must not count as two seeds, nor may runs of other code be averaged.
        conditions = every
        for path, own in sweeps.items():
            for condition in own:
                condition.settings["sweep"] = names[path]

    varied = _varied(specs, conditions)
    for number, condition in enumerate(conditions):
        condition.label, condition.number = label(condition, varied, specs) or "all runs", number
    if len(sweeps) == 1:  # Settings that were added later go between the others.
        conditions.sort(key=lambda c: rank(specs, ((n, c.settings[n]) for n in varied)))
    own_results = dict.fromkeys(name for x in read.values() for name in x.outline.own_results)
    figures = {
        (x.outline.columns.name, name): draw
        for x in read.values()
        for name, draw in x.figures.items()
    }
    return Study(columns, names, conditions, varied, list(own_results), figures, opener)


def _fill_gaps(conditions: list[Condition]) -> None:
    """A setting or a result that only another sweep has is None."""
    settings = dict.fromkeys(name for condition in conditions for name in condition.settings)
    columns = dict.fromkeys(name for c in conditions for t in c.trained[:1] for name in t.row)
    for condition in conditions:
        condition.settings = settings | condition.settings
        for trained in condition.trained:
            trained.row = columns | trained.row


def _have_one_code(alike: Collection[list[Condition]]) -> bool:
    """`alike` has the conditions of each setting, from all the sweeps."""
    codes = [[part.code for part in parts if part.code] for parts in alike]
    known = [(x.settings["experiment"], x.code.written) for parts in alike for x in parts if x.code]
    first = dict(reversed(known))
    pairs = [(own[0], other) for own in codes for other in own[1:]]
    changes = (other.change_since(one) or other.edited_columns(one) for one, other in pairs)
    return not (any(edited_hooks(first[name], own) for name, own in known) or any(changes))


def _varied(specs: dict[str, Spec], conditions: list[Condition]) -> list[str]:
    def differs(name: str) -> bool:
        return len({condition.value(name) for condition in conditions} - {None}) > 1

    names = ["experiment", *ordered(specs, specs), "sweep"]
    return [name for name in names if name in conditions[0].settings and differs(name)]


def label(condition: Condition, names: Sequence[str], specs: dict[str, Spec]) -> str:
    return grid.label({name: condition.settings[name] for name in names}, specs)


def _merged(parts: list[Condition]) -> Condition:
    """One setting, whose seeds were split over several sweeps."""
    whole, *rest = parts
    for part in rest:
        whole.seeds |= part.seeds
        whole.trained += part.trained
        whole.curves += part.curves
    return whole
