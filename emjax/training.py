"""`emjax.train`: from settings to results."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from emjax.building import check_runs, interpret
from emjax.checks import describe
from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.options import Options
from emjax.reporting.results import Results, of_sweep
from emjax.store import inheritance
from emjax.store.rebuilding import Rebuilder
from emjax.store.recorder import WorkdirRecorder
from emjax.store.records import Records
from emjax.store.watcher import Watcher, Watching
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


def train(
    experiment: type[Experiment],
    *,
    preset: str | None = None,
    callback: Callable[[Row], object] | None = None,
    **settings: Any,
) -> Results:
    """Trains the product of `settings` on every seed, or resumes that sweep.

    Args:
        experiment: the class, such as `emjax.OneHot`.
        preset: the name of one of its presets, which `settings` override.
        callback: is called on this thread with each new row of curves.csv, as a dict that also has
            the run's "settings". If it raises an exception, the sweep saves and stops.
        **settings: the command's flags. Model and training settings take a value or a list.

    Raises:
        Error: if the settings or the work directory are unusable.
        KeyboardInterrupt, SystemExit: on Ctrl-C and SIGTERM, after saving.
    """
    if not callable(callback) and callback is not None:
        if "callback" not in getattr(experiment, "specs", dict)():
            raise Error(f"callback must be a function of one dict. It is {describe(callback)}.")
        settings, callback = settings | {"callback": callback}, None  # It is a user's own setting.
    return train_checked(experiment, preset, settings, callback)


def train_checked(
    experiment: type[Experiment],
    preset: str | None,
    settings: dict[str, Any],
    callback: Callable[[Row], object] | None = None,
    check: Callable[[Sweep], None] = lambda sweep: None,
) -> Results:
    """`train`, where `check` may refuse the sweep before anything is written."""
    sweep, options, saving = interpret(experiment, preset, settings)
    check(sweep)
    workdir = Workdir(options.workdir or sweep.default_workdir())
    with joined(options) as hosts:
        return _train(
            sweep, options, saving, Watching(options.tensorboard, callback), workdir, hosts
        )


def _train(
    given: Sweep,
    options: Options,
    saving: Saving,
    watching: Watching,
    workdir: Workdir,
    hosts: Hosts,
) -> Results:
    origins = inheritance.Origins({}, {})  # Only the leader finds them.

    def continuation() -> tuple[list[int], list[list[Run]]]:
        order, groups = hosts.lead(lambda: workdir.continuation(given))
        return order, [[Run(*run) for run in group] for group in groups]

    def planned(order: list[int], stored: list[list[Run]]) -> tuple[Sweep, list[Group]]:
        return (sweep := given.reordered(order)), plan(sweep, machine, stored)

    def find_origins() -> None:
        nonlocal origins
        origins = inheritance.find(workdir, sweep, groups, say)

    def write_manifest() -> None:
        workdir.write_manifest(sweep, [group.runs for group in groups], say, origins.of_runs)
        origins.copy_into(workdir)

    flags = given.axes, given.cases, vars(options) | {"process_index": 0}
    hosts.check_same([given.experiment.name, *flags])
    # A TPU slice may number its hosts anew each time, and only one of them has a local folder.
    hosts.elect(workdir.progress)
    stored = continuation()

    machine = Machine.find(options.memory_gb, options.vectorize, hosts)
    sweep, groups = planned(*stored)
    check_runs(sweep)
    hosts.lead(find_origins)
    say(f"Work directory: {workdir.path}" + f", on process {hosts.leader}" * (hosts.processes > 1))
    if options.dry_run:
        text = tables.dry_run(sweep, machine, groups, forecast(sweep, groups, machine))
        return of_sweep(workdir, sweep, [], text=text)

    with contextlib.ExitStack() as stack:
        hosts.lead(lambda: stack.enter_context(workdir.locked()))
        if (latest := continuation()) != stored:  # another process came and went
            sweep, groups = planned(*latest)
            hosts.lead(find_origins)
        hosts.lead(write_manifest)
        say(tables.overview(sweep, machine, groups))
        rows = _train_groups(sweep, groups, machine, saving, watching, workdir, hosts)
    return of_sweep(workdir, sweep, rows, wrote=hosts.leads)


def _train_groups(
    sweep: Sweep,
    groups: list[Group],
    machine: Machine,
    saving: Saving,
    watching: Watching,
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
    logs = [(group.runs, own) for group, own in zip(groups, records, strict=False)]
    watcher = Watcher(workdir, sweep, logs, progress, watching)

    def recorder_of(group: Group) -> WorkdirRecorder:
        return WorkdirRecorder(workdir, sweep, records, group, progress.say, watcher)

    def gather() -> list[Row]:
        rows = workdir.write_results(sweep, records)
        watcher.finish()
        return rows

    with Interrupts() as interrupts:
        try:
            with Engine(
                sweep, machine, saving, progress, interrupts, on_wake=watcher.catch_up
            ) as engine:
                signal = train_on_hosts(engine, unfinished, recorder_of, hosts)
            interrupts.deliver(signal)
            hosts.lead(lambda: Rebuilder(workdir, sweep, groups, say).rebuild(records))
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
