"""Calls the hooks that measure a run, and says how its language is made ready for them."""

from collections.abc import Collection
from functools import partial
from typing import Any

import jax
import numpy as np

from emjax.analysis import dictionary_arrays
from emjax.authoring import gates, parts
from emjax.authoring.experiment import Experiment
from emjax.authoring.inputs import has_objects, has_own_views
from emjax.authoring.one_round import OneRound
from emjax.games.rules import PERCEPTION
from emjax.interaction import Language
from emjax.job import Measures, Metric, ResultColumns, Trials
from emjax.support.errors import Error
from emjax.support.settings import specs_of

_REPLACEABLE = ("mean_length", "weighted_length", dictionary_arrays.COLUMN)


def columns_of(experiment: Experiment) -> ResultColumns:
    columns = experiment.columns
    return columns.about_objects() if has_objects(experiment) else columns


def measures_of(experiment: Any) -> Measures:
    """What a working copy of an experiment measures. Refuses a name that another column has."""
    is_one_round = isinstance(experiment, OneRound)
    source = experiment.object_source() if has_objects(experiment) else None
    if is_one_round:
        usual = OneRound.metrics(experiment)
    else:
        usual = {**columns_of(experiment).metrics, **(source.metrics() if source else {})}
    own, curves, scores = experiment.metrics(), experiment.curves(), experiment.scores()
    evaluation = None if is_one_round else experiment.rules().evaluation
    declared = columns_of(experiment)
    columns = {*declared.of_every_row, *specs_of(type(experiment)), *declared.results}
    _refuse_taken("metrics", own, columns - {*usual, *_REPLACEABLE})
    metrics: dict[str, Metric] = {**usual, **own}
    if scores:
        _refuse_taken(
            "scores",
            scores,
            {*columns, *declared.of_every_curve, *metrics, *experiment.terms(), *curves},
        )
    return Measures(
        metrics,
        curves,
        scores,
        finish=partial(evaluation.finished, ends=parts.has_ends(experiment))
        if evaluation
        else partial(_finished, experiment),
        trial_columns=partial(_trial_columns, experiment),
        of_trials=_of_trials,
        legend=(source or experiment.rules().evaluation).legend,
    )


def _refuse_taken(hook: str, names: Collection[str], others: set[str]) -> None:
    if taken := sorted(others.intersection(names)):
        raise Error(f"In {hook}(), {taken[0]!r} needs another name: a column has that one.")


def _trial_columns(experiment: Any, names: Collection[str]) -> list[str]:
    column = dictionary_arrays.COLUMN
    has_labels = not has_objects(experiment) or experiment.object_source().has_labels
    is_wanted = column in experiment.columns.results and has_labels
    return [column] if is_wanted and "probe_answers" in names else []


def _of_trials(trials: Trials) -> dict[str, float]:
    found = dictionary_arrays.stored(trials)
    return {dictionary_arrays.COLUMN: found.score} if found else {}


def _finished(experiment: OneRound, language: Language) -> Language:
    """A language with its trials as the report shows them, and without its end symbols."""
    trials = language.trials and _for_report(experiment, language)
    if not parts.has_ends(experiment):
        return language._replace(trials=trials)

    def without_ends(messages: np.ndarray) -> np.ndarray:
        return np.fromiter((row[row > 0].tolist() for row in messages), object, len(messages))

    messages, turns = jax.tree.map(without_ends, (language.messages, language.turns))
    return language._replace(messages=messages, turns=turns, trials=trials)


def _for_report(experiment: OneRound, language: Language) -> Trials:
    """The trials, with their meanings, and a dictionary in place of its tests' answers."""
    source, ends = experiment.object_source(), parts.has_ends(experiment)
    trials = gates.as_without_gates(language.trials, experiment.agents())
    # The analyses of attention need a weight on each part, for symbols that are never padding.
    symbolic = not ends and language.vectors is None and PERCEPTION not in experiment.roles()
    shapes = [(*trials["message"].shape, count) for count in (1, source.parts)]
    kept = {
        name: x
        for name, x in trials.items()
        if not name.startswith("probe_")
        if not name.endswith("_attention") or (symbolic and x.shape in shapes)
    }
    if _trial_columns(experiment, trials):
        kept |= dictionary_arrays.of_probes(trials, "success" in trials, ends)
    kept["meaning"] = language.meanings[trials["object"]]
    return source.illustrated(kept, has_own_views(experiment))
