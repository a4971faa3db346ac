"""`emjax.train`: from settings to results."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Any

from emjax.building import check_runs, interpret
from emjax.experiment import Experiment
from emjax.options import Options
from emjax.store.recorder import WorkdirRecorder, measure_new_metrics
from emjax.store.records import Records
from emjax.store.workdir import Workdir
from emjax.sweep import tables
from emjax.sweep.engine import Engine
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.hosts import Hosts, joined
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.machine import Machine
from emjax.sweep.plan import Group, plan, spread
from emjax.sweep.recording import Position, Saving
from emjax.sweep.remote import train_on_hosts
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
    sweep, options, saving = interpret(experiment, preset, settings)
    workdir = Workdir(options.workdir or sweep.default_workdir())
    with joined(options) as hosts:
        return _train(sweep, options, saving, workdir, hosts)


def _train(
    sweep: Sweep, options: Options, saving: Saving, workdir: Workdir, hosts: Hosts
) -> Results:
    def stored_groups() -> list[list[Run]]:
        groups = hosts.lead(lambda: (found := workdir.resumable(sweep)) and found.groups)
        return [[Run(*run) for run in group] for group in groups or []]

    hosts.check_same([sweep.experiment.name, sweep.axes, vars(options) | {"process_index": 0}])
    # A TPU slice may number its hosts anew each time, and only one of them has a local folder.
    hosts.elect(workdir.progress)
    stored = stored_groups()

    machine = Machine.find(options.memory_gb, options.vectorize, hosts)
    groups = plan(sweep, machine, stored)
    check_runs(sweep)
    say(f"Work directory: {workdir.path}" + f", on process {hosts.leader}" * (hosts.processes > 1))
    if options.dry_run:
        text = tables.dry_run(sweep, machine, groups, forecast(sweep, groups, machine))
        return Results(workdir.path, [], text)

    with contextlib.ExitStack() as stack:
        hosts.lead(lambda: stack.enter_context(workdir.locked()))
        if (latest := stored_groups()) != stored:  # another process came and went
            groups = plan(sweep, machine, latest)
        hosts.lead(lambda: workdir.write_manifest(sweep, [group.runs for group in groups], say))
        say(tables.overview(sweep, machine, groups))
        rows = _train_groups(sweep, groups, machine, saving, workdir, hosts)
    return Results(workdir.path, rows, tables.summary(sweep, rows), hosts.leads)


def _train_groups(
    sweep: Sweep,
    groups: list[Group],
    machine: Machine,
    saving: Saving,
    workdir: Workdir,
    hosts: Hosts,
) -> list[Row]:
    began = time.monotonic()
    records = [workdir.records(index) for index in range(len(groups)) if hosts.leads]
    work = hosts.lead(lambda: [_work(sweep, *pair) for pair in zip(groups, records, strict=True)])
    total, done = sum(w[0] for w in work), sum(w[1] for w in work)
    if done:
        say(f"Resuming: {done:,} of {total:,} run-steps are done.")
    unfinished = spread([group for group in groups if not work[group.number][2]], machine)
    progress = Progress(total, done, shown=hosts.leads)

    def recorder_of(group: Group) -> WorkdirRecorder:
        return WorkdirRecorder(workdir, sweep, records, group, progress.say)

    def gather() -> list[Row]:
        workdir.write_curves(records)
        return workdir.write_results(sweep, records)

    with Interrupts() as interrupts:
        try:
            with Engine(sweep, machine, saving, progress, interrupts) as engine:
                signal = train_on_hosts(engine, unfinished, recorder_of, hosts)
            interrupts.deliver(signal)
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
