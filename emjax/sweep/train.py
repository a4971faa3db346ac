"""`emjax.train`: from settings to results."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emjax.errors import Error
from emjax.settings import refuse_unknown
from emjax.sweep import tables
from emjax.sweep.checkpoints import Position
from emjax.sweep.experiment import Experiment, Options
from emjax.sweep.grid import Sweep
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.progress import Progress, duration, say
from emjax.sweep.records import Records, Row
from emjax.sweep.workdir import Workdir

if TYPE_CHECKING:
    from emjax.sweep.plan import Group


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What a sweep found. Printing it shows the summary."""

    workdir: Path
    rows: list[Row]  # those of results.csv
    _text: str

    def __repr__(self) -> str:
        return self._text


def train(experiment: type[Experiment], *, preset: str | None = None, **settings: Any) -> Results:
    """Trains the product of `settings` on every seed, or resumes that sweep.

    Args:
        experiment: the class, such as `emjax.OneHot`.
        preset: the name of one of its presets, which `settings` override.
        **settings: the command's flags. Model and training settings take a value or a list.

    Raises:
        Error: if the settings or the work directory are unusable.
        KeyboardInterrupt, SystemExit: on Ctrl-C and SIGTERM, after saving.
    """
    sweep, options = _interpret(experiment, preset, settings)
    workdir = Workdir(Path(options.workdir) if options.workdir else sweep.default_workdir())
    manifest = workdir.resumable(sweep)

    # JAX loads only now, so that the refusals above are immediate.
    from emjax.sweep.placement import Machine
    from emjax.sweep.plan import plan

    machine = Machine.find(options.memory_gb, options.vectorize)
    groups = plan(sweep, machine, manifest.groups if manifest else [])
    say(f"Work directory: {workdir.path}")
    if options.dry_run:
        return Results(workdir.path, [], tables.dry_run(sweep, machine, groups))

    with workdir.locked():
        if (latest := workdir.resumable(sweep)) != manifest:  # another process came and went
            groups = plan(sweep, machine, latest.groups if latest else [])
        workdir.write_manifest(sweep, [group.runs for group in groups], say)
        say(tables.overview(sweep, machine, groups))
        rows = _train_groups(sweep, groups, workdir, options.checkpoint_every)
    return Results(workdir.path, rows, tables.summary(sweep, rows))


def _interpret(
    experiment: type[Experiment], preset: str | None, settings: dict[str, Any]
) -> tuple[Sweep, Options]:
    if not (isinstance(experiment, type) and issubclass(experiment, Experiment)):
        raise Error("Pass an experiment's class, then its settings: train(OneHot, arch='lstm').")
    if preset is not None and preset not in experiment.presets:
        raise Error(f"--preset={preset} is unknown: choose from {', '.join(experiment.presets)}.")
    refuse_unknown(settings, [*experiment.specs(), *Options.specs()])
    settings = {name: value for name, value in settings.items() if value is not None}
    given = {**experiment.presets.get(preset or "", {}), **settings}
    options = Options(**{name: given.pop(name) for name in Options.specs() if name in given})
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    sweep = Sweep.product(experiment, experiment.complete(given), seeds)
    for name in experiment.stored_specs():
        if name in settings and all(point.columns()[name] is None for point in sweep.points):
            say(f"--{name} applies to none of these runs, and is ignored.")
    experiment.check_data(sweep.points)
    return sweep, options


def _train_groups(
    sweep: Sweep, groups: list[Group], workdir: Workdir, checkpoint_every: int
) -> list[Row]:
    from emjax.sweep.engine import Job, Trainer

    began = time.monotonic()
    records = [workdir.records(index) for index in range(len(groups))]
    work = [_work(sweep, *pair) for pair in zip(groups, records, strict=True)]
    total, done = sum(w[0] for w in work), sum(w[1] for w in work)
    if done:
        say(f"Resuming: {done:,} of {total:,} run-steps are done.")
    unfinished: dict[Hashable, list[int]] = {}
    for index, group in enumerate(groups):
        if not work[index][2]:
            unfinished.setdefault(sweep.points[group.runs[0].setting].data_key(), []).append(index)

    def train_together(indices: list[int]) -> None:
        """Groups with the same data: it is loaded once, and freed before the next is."""
        data = sweep.points[groups[indices[0]].runs[0].setting].data()
        with job.progress:  # only now: loading may show a bar of its own
            for index in indices:
                Trainer(job, index, groups[index], data).train()

    with Interrupts() as interrupts:
        job = Job(sweep, workdir, records, checkpoint_every, Progress(total, done), interrupts)
        try:
            for indices in unfinished.values():
                train_together(indices)
        except (KeyboardInterrupt, SystemExit):
            job.publish()
            workdir.write_curves(records)
            say(f"Stopped, and saved in {workdir.path}. The same command resumes.")
            raise
        workdir.write_curves(records)
        rows = job.publish()
    say(f"Finished in {duration(time.monotonic() - began)}: {workdir.path / 'results.csv'}")
    interrupts.deliver()
    return rows


def _work(sweep: Sweep, group: Group, records: Records) -> tuple[int, int, bool]:
    """A group's run-steps in all, those that are done, and whether its results are final."""
    steps = [phase.steps for phase in sweep.points[group.runs[0].setting].phases()]
    end = Position(len(steps) - 1, steps[-1])
    finished = records.has_reported(end)
    phase, step = end if finished else max(records.checkpoints.positions(), default=(0, 0))
    return sum(steps) * len(group.runs), (sum(steps[:phase]) + step) * len(group.runs), finished
