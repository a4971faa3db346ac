"""A run's dictionary as the arrays of its trials hold it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emjax.analysis.dictionaries import Dictionary, Entry, Names, Record

COLUMN = "dictionary_score"
RESULTS = {COLUMN: "dictionary"}  # With its title in the summary.

_SHARES = ("purity", "moves", "effect")

Trials = Mapping[str, np.ndarray]


def of_probes(trials: Trials, chooses: bool, ends: bool) -> dict[str, np.ndarray]:
    """The dictionary that follows from the listener's answers. The flags are those of `Record`."""
    meanings, messages, answers = (
        trials[f"probe_{name}"].astype(np.int64) for name in ("meanings", "messages", "answers")
    )
    return of_record(Record(meanings, messages, answers, chooses, ends))


def of_record(record: Record, actions: tuple[str, Any] | None = None) -> dict[str, np.ndarray]:
    """`actions` names the one attribute and its values, if a hearer's action is the answer."""
    named = {"dictionary_actions": np.array([actions[0], *actions[1]])} if actions else {}
    by_place, anywhere = record.dictionary(), record.dictionary(by_place=False)
    entries = [(-1, *x[1:]) if x.place is None else x for x in by_place.entries + anywhere.entries]
    return named | {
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
        *(trials[f"dictionary_{x}"].tolist() for x in ("entries", "gains")), strict=True
    ):
        fields = zip(Entry._fields, row, strict=True)
        entry: Any = Entry(*(x if name in _SHARES else int(x) for name, x in fields))
        if (entry.place >= 0) == by_place:
            entries.append(entry if by_place else entry._replace(place=None))
            gains.append(gain)
    accuracy, order = (float(trials[f"dictionary_{name}"]) for name in ("accuracy", "order"))
    if of_actions := "dictionary_actions" in trials:
        attribute, *values = trials["dictionary_actions"].tolist()
        names = [attribute], [values]
    places = trials["dictionary_places"]
    return Dictionary(entries, gains, accuracy, places, order, names, of_actions)
