"""Reads work directories back as a study, and joins the seeds that they share out."""

import contextlib
import dataclasses
import functools
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from emjax.reporting.study import Condition, StoredRun, Study, labels, varied_settings
from emjax.store.fingerprints import edited_hooks
from emjax.store.manifest import Manifest
from emjax.store.opening import Opener
from emjax.store.outcome import HELD_OUT
from emjax.store.workdir import Workdir
from emjax.support.errors import Error
from emjax.sweep.grid import Row, Run, rank
from emjax.sweep.outline import Outline, StoredColumns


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
    """A sweep's conditions, from the groups' own records: the CSVs may lag while it runs."""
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

    varied = varied_settings(specs, conditions)
    for number, (condition, label) in enumerate(labels(conditions, varied, specs).items()):
        condition.label, condition.number = label or "all runs", number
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


def _merged(parts: list[Condition]) -> Condition:
    """One setting, whose seeds were split over several sweeps."""
    whole, *rest = parts
    for part in rest:
        whole.seeds |= part.seeds
        whole.trained += part.trained
        whole.curves += part.curves
    return whole
