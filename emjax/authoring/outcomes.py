"""Calls the hooks that measure a run, and says how its language is made ready for them."""

from collections.abc import Collection
from functools import partial

import jax
import numpy as np

from emjax.analysis import dictionary_arrays
from emjax.authoring import gates, parts
from emjax.authoring.experiment import Experiment
from emjax.authoring.inputs import has_own_views
from emjax.authoring.one_round import OneRound, usual_metrics
from emjax.interaction import Language
from emjax.job import Measures, Metric, Trials
from emjax.support.errors import Error
from emjax.support.settings import specs_of

_OF_EVERY_ROW = ("run", "setting", "seed", "status")
_OF_EVERY_CURVE = ("phase", "step", "batch_acc", "entropy", "kl")
_REPLACEABLE = ("mean_length", "weighted_length", dictionary_arrays.COLUMN)


def measures_of(experiment: Experiment) -> Measures:
    """What a working copy of an experiment measures. Refuses a name that another column has."""
    usual = (
        usual_metrics(experiment)
        if isinstance(experiment, OneRound)
        else experiment.columns.metrics
    )
    own, curves, scores = experiment.metrics(), experiment.curves(), experiment.scores()
    columns = {*_OF_EVERY_ROW, *specs_of(type(experiment)), *experiment.columns.results}
    _refuse_taken("metrics", own, columns - {*usual, *_REPLACEABLE})
    metrics: dict[str, Metric] = {**usual, **own}
    if scores:
        _refuse_taken(
            "scores", scores, {*columns, *_OF_EVERY_CURVE, *metrics, *experiment.terms(), *curves}
        )
    if not isinstance(experiment, OneRound):
        evaluation = experiment.rules().evaluation
        return Measures(metrics, curves, scores, evaluation.finished, legend=evaluation.legend)
    return Measures(
        metrics,
        curves,
        scores,
        finish=partial(_finished, experiment),
        trial_columns=partial(_trial_columns, experiment),
        of_trials=_of_trials,
        legend=experiment.object_source().legend,
    )


def _refuse_taken(hook: str, names: Collection[str], others: set[str]) -> None:
    if taken := sorted(others.intersection(names)):
        raise Error(f"In {hook}(), {taken[0]!r} needs another name: a column has that one.")


def _trial_columns(experiment: OneRound, names: Collection[str]) -> list[str]:
    column, has_labels = dictionary_arrays.COLUMN, experiment.object_source().has_labels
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
    symbolic = not ends and language.vectors is None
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
