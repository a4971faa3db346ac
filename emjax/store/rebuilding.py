"""Makes again what a finished sweep lacks of its languages, its trials and its results."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax

from emjax.interaction import Language
from emjax.job import as_result, mean_of_speakers
from emjax.learners.protocol import generation_ends
from emjax.store.archive import Archive, NotKept
from emjax.store.manifest import Manifest
from emjax.store.records import Records
from emjax.store.workdir import Workdir
from emjax.support.terminal import count
from emjax.support.trees import take
from emjax.sweep import rows
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.plan import Group
from emjax.sweep.recording import Position


class Rebuilder:
    """Makes lost files again from kept agents. It loads no data unless something is missing."""

    def __init__(
        self,
        workdir: Workdir,
        manifest: Manifest,
        sweep: Sweep,
        groups: Sequence[Group],
        say: Callable[[str], None],
    ) -> None:
        self._workdir, self._manifest, self._sweep = workdir, manifest, sweep
        self._groups, self._say = groups, say
        self._archive = Archive(workdir, manifest, sweep, say)
        self._scores = functools.cache(lambda setting: sweep.jobs[setting].measures.scores)
        self._compilations = {
            run: x
            for group in groups
            for run, x in zip(group.runs, group.compilations, strict=True)
        }
        self._ends = functools.cache(lambda setting: generation_ends(sweep.jobs[setting].phases))
        self._metrics = functools.cache(lambda setting: sweep.jobs[setting].measures.metrics)
        self._compiled = functools.cache(lambda functions, name: jax.jit(getattr(functions, name)))
        self._data: tuple[Any, Any] = None, None
        self._files = workdir.outcome_files()
        self._rebuilt, self._lost = 0, list[str]()

    def rebuild(self, records: Sequence[Records]) -> None:
        for group, own in zip(self._groups, records, strict=True):
            self._put_back_results(group, own)
            own.amend(lambda row: self._complete(row) | self._missing_scores(row))
        if self._rebuilt:
            self._say(f"Rebuilt {count(self._rebuilt, 'missing file')} from the stored agents.")
        if self._lost:
            self._say(f"{count(len(self._lost), 'result')} cannot be rebuilt. {self._lost[0]}")

    def _call(self, name: str, run: Run, generation: int | None, whole: bool = False) -> Any:
        """What the engine's function `name` gave for this run at the end of this generation."""
        (phase, _), state = self._archive.at(run, generation, whole=whole)
        job, compilation = self._sweep.jobs[run.setting], self._compilations[run]
        if self._data[1] is None or self._data[0] != job.inputs.key():
            self._data = None, None  # Two datasets might not fit in memory.
            self._data = job.inputs.key(), jax.device_put(job.inputs.read())
        functions = compilation.functions[phase]
        wave = jax.tree.map(lambda x: x[None], (compilation.context(job, run.seed, phase), state))
        return jax.device_get(self._compiled(functions, name)(*wave, self._data[1]))

    def _put_back_results(self, group: Group, records: Records) -> None:
        """Restores the earlier phases' results, if the group's own file of them was lost."""
        phases = self._sweep.jobs[group.runs[0].setting].phases
        if not (lacking := list(filter(records.lacks, range(len(phases))))):
            return
        taken = {
            (x["run"], x.get("generation"), x.get("phase")): x["step"]
            for x in records.curves.rows()
        }
        found: dict[int, list[Row]] = {index: [] for index in lacking}
        for index in lacking:
            phase = phases[index]
            for run in group.runs:
                row = rows.of_steps(phase, run, taken.get((run.name, phase.generation, phase.name)))
                try:
                    if index in self._ends(run.setting).values():
                        row |= rows.of_scores(self._call("evaluate", run, phase.generation), 0)
                        end = Position(index, phase.steps)
                        row["emjax_version"] = self._manifest.trainers(group.number, end)
                except NotKept as error:
                    self._lost.append(str(error))
                found[index].append(row)
        records.put_back(found)
        self._rebuilt += 1

    def _missing_scores(self, row: Row) -> Row:
        """A new score may read any part of the state, so it needs a checkpoint of that moment."""
        run = Run(row["setting"], row["seed"])
        if not (names := [name for name in self._scores(run.setting) if name not in row]):
            return {}
        try:
            found = rows.of_scores(self._call("evaluate", run, row["generation"], whole=True), 0)
        except NotKept:
            return {}
        return {name: found[name] for name in names if name in found}

    def _complete(self, row: Row) -> Row:
        """Writes the missing files of a row of results, and gives its missing metrics."""
        run, generation = Run(row["setting"], row["seed"]), row["generation"]
        metrics, outcome = self._metrics(run.setting), self._workdir.outcome(run, generation)
        job = self._sweep.jobs[run.setting]
        functions = self._compilations[run].functions[self._ends(run.setting)[generation]]
        names = [name for name in metrics if name not in row]
        of_trials = [x for x in job.measures.trial_columns(functions.trial_names) if x not in row]
        if row["status"] != "ok":
            return dict.fromkeys([*names, *of_trials], math.nan)

        @functools.cache
        def rebuilt() -> list[Language]:
            language = take(self._call("language", run, generation), 0)
            return list(map(job.measures.finish, language.of_each_speaker))

        def of_speaker(speaker: int) -> Row:
            own = outcome.of_speaker(speaker)
            has_language, has_trials = own.is_among(self._files)
            has_trials = has_trials or not functions.trial_names
            language, found = own.language() if names and has_language else None, {}
            if not (has_language and has_trials) or of_trials:  # Those need the listener.
                try:
                    again = rebuilt()[speaker]
                except NotKept as error:
                    self._lost += [] if has_language and has_trials else [str(error)]
                else:
                    if not has_language:
                        own.write_language(language := again)
                    if not has_trials or of_trials:
                        own.write_trials(again)
                    self._rebuilt += 2 - has_language - has_trials
                    found = job.measures.of_trials(again.trials) if of_trials else {}
            if language is None:
                return found
            return found | {name: as_result(name, metrics[name](language)) for name in names}

        each = list(map(of_speaker, range(functions.speakers)))
        return mean_of_speakers(each) if all(x.keys() == each[0].keys() for x in each) else {}
