"""A run's dictionary as its trials hold it, and the result column that comes from it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from emjax.analysis.dictionaries import Dictionary, Entry, Names, Record
from emjax.catalog.assembly import learner_of
from emjax.catalog.own_features import OwnFeatures, labels_of
from emjax.catalog.sources import remembered
from emjax.games.discrimination import Discrimination
from emjax.learners.probing import can_probe
from emjax.learners.protocol import Language

COLUMN = "dictionary_score"
RESULTS = {COLUMN: "dictionary"}  # With its title in the summary.

_SHARES = ("purity", "moves", "effect")

Trials = Mapping[str, np.ndarray]


def applies(point: Any) -> bool:
    """Whether the runs of the experiment `point` have a dictionary."""
    if "dictionary" not in remembered(point):
        unlabelled = isinstance(point._source, OwnFeatures) and not labels_of(point)
        possible = COLUMN in point.results and point.plays and not unlabelled
        remembered(point)["dictionary"] = possible and can_probe(learner_of(point).pair)
    return bool(remembered(point)["dictionary"])


def with_dictionary(point: Any, trials: Trials) -> dict[str, np.ndarray]:
    """`trials`, with the dictionary in place of the listener's answers that it is made from."""
    kept = {name: x for name, x in trials.items() if not name.startswith("probe_")}
    if "probe_answers" not in trials or not applies(point):
        return kept
    meanings, messages, answers = (
        trials[f"probe_{name}"].astype(np.int64) for name in ("meanings", "messages", "answers")
    )
    chooses = point.held_out == Discrimination.held_out_score
    record = Record(meanings, messages, answers, chooses, point.lengths == "variable")
    by_place, anywhere = record.dictionary(), record.dictionary(by_place=False)
    entries = [(-1, *x[1:]) if x.place is None else x for x in by_place.entries + anywhere.entries]
    return kept | {
        "dictionary_entries": np.array(entries, float).reshape(-1, len(Entry._fields)),
        "dictionary_gains": np.array(by_place.gains + anywhere.gains, float),
        "dictionary_places": by_place.places,
        "dictionary_accuracy": np.array(by_place.accuracy),
        "dictionary_order": np.array(by_place.order),
    }


def stored(trials: Trials, by_place: bool = True, names: Names | None = None) -> Dictionary | None:
    if "dictionary_entries" not in trials:
        return None
    entries, gains = [], []
    for row, gain in zip(
        trials["dictionary_entries"].tolist(), trials["dictionary_gains"], strict=True
    ):
        fields = zip(Entry._fields, row, strict=True)
        entry: Any = Entry(*(x if name in _SHARES else int(x) for name, x in fields))
        if (entry.place >= 0) == by_place:
            entries.append(entry if by_place else entry._replace(place=None))
            gains.append(float(gain))
    accuracy, order = (float(trials[f"dictionary_{name}"]) for name in ("accuracy", "order"))
    return Dictionary(entries, gains, accuracy, trials["dictionary_places"], order, names)


def score(language: Language) -> float:
    found = stored(language.trials or {})
    return found.score if found else math.nan
