"""`emjax.train`: from settings to results."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from emjax import draws, effects
from emjax.building import check_runs, interpret, options_of
from emjax.checks import describe
from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.options import Options
from emjax.reporting.results import Results, of_sweep
from emjax.store import ancestry, fingerprints, inheritance, migrations
from emjax.store.manifest import Manifest
from emjax.store.rebuilding import Rebuilder
from emjax.store.recorder import WorkdirRecorder
from emjax.store.records import Records
from emjax.store.remeasuring import changed_metrics
from emjax.store.watcher import Watcher, Watching
from emjax.store.workdir import Workdir
from emjax.sweep import tables
from emjax.sweep.compilation import Compilation
from emjax.sweep.engine import Engine
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.hosts import Hosts, joined, refuse_unjoined
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.machine import Machine
from emjax.sweep.outline import Outline
from emjax.sweep.plan import Group, plan, spread
from emjax.sweep.recording import Position, Saving
from emjax.sweep.startup import start_jax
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
        raise Error(f"callback must be a function of one dict. It is {describe(callback)}.")
    return train_checked(experiment, preset, settings, callback)


def train_checked(
    experiment: type[Experiment],
    preset: str | None,
    settings: dict[str, Any],
    callback: Callable[[Row], object] | None = None,
    check: Callable[[tables.Layout], None] = lambda layout: None,
    defaults: dict[str, Any] | None = None,
) -> Results:
    """`train`, where `check` may refuse the sweep before anything is written.

    `defaults` are a command's own, which its user's `settings` override.
    """
    options, saving = options_of(experiment, preset, settings, defaults)

    def legacy() -> dict[str, Any]:
        goes_on = options.workdir and not options.restart
        manifest = Workdir(options.workdir).manifest() if goes_on else None
        return manifest.legacy if manifest else {}

    start_jax()
    with joined(options) as hosts:
        former = migrations.former_defaults(experiment, legacy)
        sweep, *_ = interpret(experiment, preset, settings, defaults, former)
        refuse_unjoined()
        workdir = Workdir(options.workdir or sweep.default_workdir())
        return _train(
            sweep, options, saving, Watching(options.tensorboard, callback), workdir, hosts, check
        )


def _train(
    given: Sweep,
    options: Options,
    saving: Saving,
    watching: Watching,
    workdir: Workdir,
    hosts: Hosts,
    check: Callable[[tables.Layout], None],
) -> Results:
    flags = given.axes, given.cases, vars(options) | {"process_index": 0}
    hosts.check_same([given.experiment.name, *flags], "flags. Only --process_index may differ.")
    if hosts.processes > 1:
        hosts.check_same(fingerprints.written(given.experiment), "code for the experiment.")
    # A TPU slice may number its hosts anew each time, and only one of them has a local folder.
    hosts.elect(workdir.progress)
    start = _Start(given, options, workdir, hosts)
    sweep, machine, groups = start.sweep, start.machine, start.groups
    check(start.layout)
    say(f"Work directory: {workdir.path}" + f", on process {hosts.leader}" * (hosts.processes > 1))
    if options.dry_run:
        text = tables.dry_run(sweep, machine, groups, forecast(sweep, groups, machine))
        return of_sweep(workdir, start.layout, [], text=text)

    with contextlib.ExitStack() as stack:
        hosts.lead(lambda: stack.enter_context(workdir.locked()))
        if hosts.lead(start.is_outdated):  # Another process came and went.
            start = _Start(given, options, workdir, hosts)
        hosts.lead(start.write)
        say(tables.overview(start.sweep, start.machine, start.groups))
        rows = _train_groups(start, saving, watching, workdir, hosts)
    if not given.is_product:  # The work directory may have had these cases in another order.
        rows.sort(key=lambda row: start.order[Run.named(row["run"]).setting])
    return of_sweep(workdir, start.layout, rows, wrote=hosts.leads)


class _Start:
    """A sweep's plan, once all that could refuse it has been checked. Making it writes nothing.

    Attributes:
        sweep: with its settings in the order that they have in the work directory.
        order: the place that each of those has in the sweep as it was given.
        manifest: the one that `write` stored. Like all that is read there, only the leader has it.
    """

    manifest: Manifest

    def __init__(self, given: Sweep, options: Options, workdir: Workdir, hosts: Hosts) -> None:
        self._workdir, self.restarts = workdir, options.restart
        self.order, stored = hosts.lead(lambda: self._continuation(given))
        sweep = self.sweep = given.reordered(self.order)
        self.machine = Machine.find(options.memory_gb, options.vectorize, hosts)
        self.groups = plan(sweep, self.machine, [[Run(*x) for x in runs] for runs in stored])
        check_runs(sweep)
        pairs = (zip(group.runs, group.compilations, strict=True) for group in self.groups)
        by_setting = {run.setting: x for pair in pairs for run, x in pair}
        compilations = [by_setting[index] for index in range(len(sweep.points))]
        draws.check_points(sweep.points, compilations)
        unused = effects.unused_settings(sweep.points, compilations)
        functions = (x for group in self.groups for x in set(group.compilations[0].functions))
        self.outline = Outline.of(
            sweep, sorted({n for x in functions for n in x.score_names}), unused
        )
        self.layout = tables.Layout(self.outline.columns, sweep.varied, self.outline.own_results)
        hosts.lead(lambda: self._check(compilations, unused))

    def _continuation(self, given: Sweep) -> tuple[list[int], list[list[Run]]]:
        self._old = self._workdir.continued(self.restarts)
        if self._old is None:
            return list(range(len(given.points))), []
        return self._workdir.order(self._old, given), self._old.groups

    def _check(self, compilations: list[Compilation], unused: list[str]) -> None:
        workdir, sweep = self._workdir, self.sweep
        self._fingerprints = fingerprints.of_points(sweep.points, compilations)
        if self._old:
            workdir.check_code(self._old, sweep, self._fingerprints)
        effects.check_flags(sweep, unused, self._old.settings if self._old else {})
        self._origins = inheritance.find(workdir, self._old, sweep, self.groups, say)

    def is_outdated(self) -> bool:
        return self._workdir.continued(self.restarts) != self._old

    def write(self) -> None:
        workdir, runs = self._workdir, [group.runs for group in self.groups]
        if self.restarts and (aside := workdir.set_aside()):
            say(f"The old runs are now in {aside}.")
        changed = changed_metrics(workdir, self._old, self.sweep) if self._old else set()
        self.manifest = workdir.write_manifest(
            self.sweep, self.outline, runs, self._fingerprints, self._origins.of_runs, say, changed
        )
        self._origins.copy_into(workdir)
        ancestry.keep_objects(workdir, self.sweep)


def _train_groups(
    start: _Start, saving: Saving, watching: Watching, workdir: Workdir, hosts: Hosts
) -> list[Row]:
    sweep, groups, machine, began = start.sweep, start.groups, start.machine, time.monotonic()
    records = workdir.records(start.manifest) if hosts.leads else []
    work = hosts.lead(lambda: [_work(sweep, *pair) for pair in zip(groups, records, strict=True)])
    total, done = sum(w[0] for w in work), sum(w[1] for w in work)
    if done:
        say(f"Resuming: {done:,} of {total:,} run-steps are done.")
        if saving.measure:
            say("--measure_every adds nothing to the curves of those steps.")
    unfinished = spread([group for group in groups if not work[group.number][2]], machine)
    progress = Progress(total, done, shown=hosts.leads)
    logs = [(group.runs, own) for group, own in zip(groups, records, strict=False)]
    watcher = Watcher(workdir, sweep, start.outline, logs, progress, watching)

    def recorder_of(group: Group) -> WorkdirRecorder:
        return WorkdirRecorder(
            workdir, start.manifest, sweep, records, group, progress.say, watcher
        )

    def gather() -> list[Row]:
        rows = workdir.write_results(start.outline, records)
        watcher.finish()
        return rows

    with Interrupts() as interrupts:
        try:
            with Engine(
                sweep, machine, saving, progress, interrupts, on_wake=watcher.catch_up
            ) as engine:
                signal = hosts.train(engine, unfinished, recorder_of)
            interrupts.deliver(signal)
            hosts.lead(
                lambda: Rebuilder(workdir, start.manifest, sweep, groups, say).rebuild(records)
            )
        except (KeyboardInterrupt, SystemExit):
            if hosts.leads:
                gather()
            without = ", without --restart," if start.restarts else ""
            say(f"Stopped, and saved in {workdir.path}. The same command{without} resumes.")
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
