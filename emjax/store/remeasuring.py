"""Tells whether a sweep's metrics still give the numbers that are stored."""

import functools
import math

from emjax.interaction import Language
from emjax.job import Metric, as_result, mean_of_speakers
from emjax.store.manifest import Manifest
from emjax.store.workdir import Workdir
from emjax.support.errors import Error
from emjax.sweep.grid import Run, Sweep


def changed_metrics(workdir: Workdir, manifest: Manifest, sweep: Sweep) -> set[str]:
    """The metrics that give another number now than they did on a stored language.

    A metric is not traced, and may read anything: a flag, a file or an object of some library. All
    are tried on the first language. Those that have source to edit are tried on every one.
    """

    @functools.cache
    def editable(setting: int) -> dict[str, Metric]:
        job = sweep.jobs[setting]
        return {name: x for name, x in job.measures.metrics.items() if job.code.of(x)}

    changed, random = set[str](), set[str]()
    is_first = True
    for row in (row for records in workdir.records(manifest) for row in records.results()):
        run = Run(row["setting"], row["seed"])
        metrics = sweep.jobs[run.setting].measures.metrics if is_first else editable(run.setting)
        names = [x for x in metrics if row.get(x) is not None and x not in changed | random]
        if not (names and (languages := _languages(workdir, run, row["generation"]))):
            continue
        is_first = False
        for name in names:
            if not _agree(now := _measured(name, metrics[name], languages), row[name]):
                is_steady = _agree(now, _measured(name, metrics[name], languages))
                (changed if is_steady else random).add(name)
    return changed


def _languages(workdir: Workdir, run: Run, generation: int | None) -> list[Language]:
    """Each speaker's language. There are none if the run diverged, or a file is damaged."""
    outcome, found = workdir.outcome(run, generation), list[Language]()
    try:
        while (own := outcome.of_speaker(len(found))).has_language():
            found.append(own.language()._replace(trials=own.trials() or None))
    except Error:
        return []
    return found


def _measured(name: str, metric: Metric, languages: list[Language]) -> float:
    return mean_of_speakers([{name: as_result(name, metric(x))} for x in languages])[name]


def _agree(first: float, second: float) -> bool:
    """Whether two results are equal, but for how another processor may round."""
    return math.isclose(first, second, rel_tol=1e-6) or (math.isnan(first) and math.isnan(second))
