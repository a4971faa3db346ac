"""`emjax.train`: from settings to results."""

import contextlib
import dataclasses
import time
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from emjax.building import check_runs, interpret
from emjax.experiment import Experiment
from emjax.options import Options
from emjax.store.recorder import WorkdirRecorder, measure_new_metrics
from emjax.store.records import Records
from emjax.store.workdir import Workdir
from emjax.sweep import tables
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.hosts import Hosts
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.loop import Engine, Position
from emjax.sweep.placement import Machine
from emjax.sweep.plan import Group, plan
from emjax.sweep.timing import forecast
from emjax.terminal import Progress, duration, say


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What a sweep found. Printing it shows the summary."""

    workdir: Path
    rows: list[Row]  # those of results.csv
    _text: str
    _wrote: bool = False  # whether this process wrote them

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
    sweep, options = interpret(experiment, preset, settings)
    workdir = Workdir(options.workdir or sweep.default_workdir())
    hosts = Hosts.join(options)
    with hosts.in_contact():
        return _train(sweep, options, workdir, hosts)


def _train(sweep: Sweep, options: Options, workdir: Workdir, hosts: Hosts) -> Results:
    def stored_groups() -> list[list[Run]]:
        groups = hosts.lead(lambda: (found := workdir.resumable(sweep)) and found.groups)
        return [[Run(*run) for run in group] for group in groups or []]

    hosts.check_same([sweep.experiment.name, sweep.axes, vars(options) | {"process_index": 0}])
    stored = stored_groups()

    machine = Machine.find(options.memory_gb, options.vectorize, hosts)
    groups = plan(sweep, machine, stored)
    check_runs(sweep)
    say(f"Work directory: {workdir.path}")
    if options.dry_run:
        text = tables.dry_run(sweep, machine, groups, forecast(sweep, groups, hosts))
        return Results(workdir.path, [], text)

    with contextlib.ExitStack() as stack:
        hosts.lead(lambda: stack.enter_context(workdir.locked()))
        if (latest := stored_groups()) != stored:  # another process came and went
            groups = plan(sweep, machine, latest)
        hosts.lead(lambda: workdir.write_manifest(sweep, [group.runs for group in groups], say))
        say(tables.overview(sweep, machine, groups))
        rows = _train_groups(sweep, groups, workdir, options.checkpoint_every, hosts)
    return Results(workdir.path, rows, tables.summary(sweep, rows), hosts.leads)


def _train_groups(
    sweep: Sweep, groups: list[Group], workdir: Workdir, checkpoint_every: int, hosts: Hosts
) -> list[Row]:
    began = time.monotonic()
    records = [workdir.records(index) for index in range(len(groups)) if hosts.leads]
    work = hosts.lead(lambda: [_work(sweep, *pair) for pair in zip(groups, records, strict=True)])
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
        with progress:  # only now: loading may show a bar of its own
            for index in indices:
                recorder = WorkdirRecorder(workdir, sweep, records, index, progress.say)
                engine.train(index, groups[index], data, recorder)

    def gather() -> list[Row]:
        workdir.write_curves(records)
        return workdir.write_results(sweep, records)

    with Interrupts() as interrupts:
        progress = Progress(total, done, shown=hosts.leads)
        engine = Engine(sweep, checkpoint_every, progress, interrupts, hosts)
        try:
            for indices in unfinished.values():
                train_together(indices)
            hosts.lead(lambda: measure_new_metrics(workdir, sweep, records))
        except (KeyboardInterrupt, SystemExit):
            if hosts.leads:
                gather()
            say(f"Stopped, and saved in {workdir.path}. The same command resumes.")
            raise
        rows = hosts.lead(gather)
    say(f"Finished in {duration(time.monotonic() - began)}: {workdir.path / 'results.csv'}")
    interrupts.deliver(interrupts.pending)
    return rows


def _work(sweep: Sweep, group: Group, records: Records) -> tuple[int, int, bool]:
    """A group's run-steps in all, those that are done, and whether its results are final."""
    steps = [phase.steps for phase in sweep.points[group.runs[0].setting].phases()]
    end = Position(len(steps) - 1, steps[-1])
    finished = records.has_reported(end)
    phase, step = end if finished else max(records.checkpoints.positions(), default=(0, 0))
    return sum(steps) * len(group.runs), (sum(steps[:phase]) + step) * len(group.runs), finished
