"""All that happens to a sweep between its flags and its first step."""

from functools import partial

from emjax.api import draws, effects, preflight
from emjax.api.opening import OPENER
from emjax.authoring.experiment import Experiment
from emjax.authoring.stored import stored_sweep
from emjax.store import ancestry, fingerprints, inheritance
from emjax.store.manifest import Manifest
from emjax.store.remeasuring import changed_metrics
from emjax.store.workdir import Workdir
from emjax.support.terminal import say
from emjax.sweep import tables
from emjax.sweep.compilation import Compilation
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.hosts import Hosts
from emjax.sweep.machine import Machine
from emjax.sweep.options import Options
from emjax.sweep.outline import Outline
from emjax.sweep.plan import plan


class Start:
    """A sweep's plan, once all that could refuse it has been checked. Making it writes nothing.

    Attributes:
        sweep: with its settings in the order that they have in the work directory.
        order: the place that each of those has in the sweep as it was given.
        manifest: the one that `write` stored. Like all that is read there, only the leader has it.
    """

    manifest: Manifest

    def __init__(
        self, kind: type[Experiment], given: Sweep, options: Options, workdir: Workdir, hosts: Hosts
    ) -> None:
        self._workdir, self.restarts = workdir, options.restart
        self.order, stored = hosts.lead(lambda: self._continuation(kind, given))
        sweep = self.sweep = given.reordered(self.order)
        self.machine = Machine.find(options.memory_gb, options.vectorize, hosts)
        self.groups = plan(sweep, self.machine, [[Run(*x) for x in runs] for runs in stored])
        pairs = (zip(group.runs, group.compilations, strict=True) for group in self.groups)
        by_setting = {run.setting: x for pair in pairs for run, x in pair}
        compilations = [by_setting[index] for index in range(len(sweep.jobs))]
        preflight.check_jobs(sweep.jobs, sweep.seeds)
        tried = preflight.tried_metrics(sweep.jobs[0], compilations[0].functions[0].language_shapes)
        draws.check_jobs(sweep.jobs, compilations)
        unused = effects.unused_settings(sweep.jobs, compilations)
        functions = (x for group in self.groups for x in set(group.compilations[0].functions))
        self.outline = Outline.of(
            sweep, sorted({n for x in functions for n in x.score_names}), unused
        )
        self.layout = tables.ResultsLayout(
            self.outline.columns, sweep.varied, self.outline.own_results
        )
        hosts.lead(lambda: self._check(compilations, unused, tried))

    def _continuation(
        self, kind: type[Experiment], given: Sweep
    ) -> tuple[list[int], list[list[Run]]]:
        self._old = self._workdir.continued(self.restarts)
        if self._old is None:
            return list(range(len(given.jobs))), []
        stored = partial(stored_sweep, self._old, kind)
        return self._workdir.order(self._old, given, stored), self._old.groups

    def _check(
        self, compilations: list[Compilation], unused: list[str], tried: dict[str, float]
    ) -> None:
        workdir, sweep = self._workdir, self.sweep
        self._fingerprints = fingerprints.of_jobs(sweep.jobs, compilations, tried)
        if self._old:
            workdir.check_code(self._old, sweep, self._fingerprints)
        effects.check_flags(sweep, unused, self._old.settings if self._old else {})
        self._origins = inheritance.find(workdir, self._old, sweep, self.groups, OPENER, say)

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
