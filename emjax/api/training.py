"""`emjax.train`: from settings to results."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from emjax.api.interpreting import interpret, options_of
from emjax.api.opening import OPENER
from emjax.api.results import Results
from emjax.api.starting import Start
from emjax.authoring.experiment import Experiment
from emjax.reporting.reading import read_study
from emjax.store import migrations
from emjax.store.rebuilding import Rebuilder
from emjax.store.recorder import WorkdirRecorder
from emjax.store.records import Records
from emjax.store.watcher import Watcher, Watching
from emjax.store.workdir import Workdir
from emjax.support.checks import describe
from emjax.support.errors import Error
from emjax.support.garbage import seldom_collected
from emjax.support.settings import specs_of
from emjax.support.terminal import Progress, duration, say
from emjax.sweep import tables
from emjax.sweep.engine import Engine
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.hosts import Hosts, refuse_unjoined
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.options import Options
from emjax.sweep.plan import Group, spread
from emjax.sweep.recording import Position, Saving
from emjax.sweep.startup import start_jax
from emjax.sweep.timing import forecast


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


@seldom_collected()
def train_checked(
    experiment: type[Experiment],
    preset: str | None,
    settings: dict[str, Any],
    callback: Callable[[Row], object] | None = None,
    check: Callable[[tables.ResultsLayout], None] = lambda layout: None,
    defaults: dict[str, Any] | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Results:
    """`train`, where `check` may refuse the sweep before anything is written.

    `defaults` are a command's own, which its user's `settings` override. `meanwhile` is called in
    the background, while the first code is being compiled.
    """
    options, saving = options_of(experiment, preset, settings, defaults)

    def legacy() -> dict[str, Any]:
        goes_on = options.workdir and not options.restart
        manifest = Workdir(options.workdir).manifest() if goes_on else None
        return manifest.legacy if manifest else {}

    start_jax()
    with _joined(options) as hosts:
        names = [getattr(each, "name", "") for each in experiment.__mro__]
        former = migrations.former_defaults(names, specs_of(experiment), legacy)
        sweep = interpret(experiment, preset, settings, defaults, former)
        refuse_unjoined()
        workdir = Workdir(options.workdir or sweep.default_workdir())
        return _train(
            experiment,
            sweep,
            options,
            saving,
            Watching(options.tensorboard, callback),
            workdir,
            hosts,
            check,
            meanwhile,
        )


def _joined(options: Options) -> contextlib.AbstractContextManager[Hosts]:
    """The processes that `options` name, once they have all started."""
    if options.cluster == "none" and not options.coordinator:
        return contextlib.nullcontext(Hosts())
    from emjax.sweep.cluster import joining  # This needs a private part of JAX.

    return joining.joined(options)


def _results(
    workdir: Workdir,
    layout: tables.ResultsLayout,
    rows: list[Row],
    text: str = "",
    wrote: bool = False,
) -> Results:
    """The curves and the languages are read when they are asked for."""
    return Results(
        workdir.path, rows, layout, lambda: read_study([workdir.path], OPENER), text, wrote
    )


def _train(
    experiment: type[Experiment],
    given: Sweep,
    options: Options,
    saving: Saving,
    watching: Watching,
    workdir: Workdir,
    hosts: Hosts,
    check: Callable[[tables.ResultsLayout], None],
    meanwhile: Callable[[], object],
) -> Results:
    flags = given.axes, given.cases, vars(options) | {"process_index": 0}
    hosts.check_same([given.name, *flags], "flags. Only --process_index may differ.")
    if hosts.processes > 1:
        hosts.check_same(given.jobs[0].code.hooks(), "code for the experiment.")
    # A TPU slice may number its hosts anew each time, and only one of them has a local folder.
    hosts.elect(workdir.progress)
    start = Start(experiment, given, options, workdir, hosts)
    sweep, machine, groups = start.sweep, start.machine, start.groups
    check(start.layout)
    say(f"Work directory: {workdir.path}" + f", on process {hosts.leader}" * (hosts.processes > 1))
    if options.dry_run:
        text = tables.dry_run(sweep, machine, groups, forecast(sweep, groups, machine))
        return _results(workdir, start.layout, [], text=text)

    with contextlib.ExitStack() as stack:
        hosts.lead(lambda: stack.enter_context(workdir.locked()))
        if hosts.lead(start.is_outdated):  # Another process came and went.
            start = Start(experiment, given, options, workdir, hosts)
        hosts.lead(start.write)
        say(tables.overview(start.sweep, start.machine, start.groups))
        rows = _train_groups(start, saving, watching, workdir, hosts, meanwhile)
    if not given.is_product:  # The work directory may have had these cases in another order.
        rows.sort(key=lambda row: start.order[Run.named(row["run"]).setting])
    return _results(workdir, start.layout, rows, wrote=hosts.leads)


def _train_groups(
    start: Start,
    saving: Saving,
    watching: Watching,
    workdir: Workdir,
    hosts: Hosts,
    meanwhile: Callable[[], object],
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
                sweep,
                machine,
                saving,
                progress,
                interrupts,
                on_wake=watcher.catch_up,
                meanwhile=meanwhile,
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
    steps = [phase.steps for phase in sweep.jobs[group.runs[0].setting].phases]
    end = Position(len(steps) - 1, steps[-1])
    finished = records.has_reported(end)
    phase, step = end if finished else max(records.checkpoints.positions(), default=(0, 0))
    return sum(steps) * len(group.runs), (sum(steps[:phase]) + step) * len(group.runs), finished
