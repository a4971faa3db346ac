"""The report's view of a run's dictionary, and the few lines of it that a command prints."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from emjax.analysis import dictionary_arrays
from emjax.analysis.dictionaries import Dictionary
from emjax.reporting import style
from emjax.reporting.page import Picture
from emjax.reporting.study import Condition, Study
from emjax.reporting.tables import Table
from emjax.support.errors import Error
from emjax.support.terminal import render

_MOST_LISTED, _MOST_DRAWN, _PRINTED = 200, 48, 6  # entries
_TERMS = (
    "Purity is the share of a symbol's uses in which the meaning has that value. In each trial the "
    "symbol is put into another message. Moves is how often the listener's answer then gains the "
    "value, and effect is how often it does so while its other attributes stay."
)
_TERMS_OF_ACTIONS = (
    "Purity is the share of a symbol's uses after which a hearer takes that action. In each trial "
    "the speaker is made to say the symbol where the hearer would have done something else. Moves "
    "and effect are how often the hearer then takes that action."
)


def _commonest(found: Dictionary, most: int) -> list[Any]:
    kept = set(sorted(range(len(found.entries)), key=lambda i: -found.entries[i].uses)[:most])
    return [entry for index, entry in enumerate(found.entries) if index in kept]


def of_run(condition: Condition, trials: dict[str, np.ndarray]) -> Iterator[Table | Picture]:
    if not (found := dictionary_arrays.stored(trials, names=condition.legend)):
        return
    listed = _commonest(found, _MOST_LISTED)
    some = f" These are the {len(listed)} commonest entries." * (len(listed) < len(found.entries))
    terms = _TERMS_OF_ACTIONS if found.of_actions else _TERMS
    caption = (
        f"Each row says what a symbol stands for at one place. {terms} {found.summary()}{some}"
    )
    yield Table("dictionary", caption, *found.table(listed))
    anywhere: Any = dictionary_arrays.stored(trials, by_place=False, names=condition.legend)
    is_as_good = anywhere.score >= found.score > 0 or anywhere.score > found.score
    if is_as_good and len(found.places) > 1:
        caption = (
            "Each row says what a symbol stands for wherever it is. It is tested in the place of "
            f"another symbol for the same attribute, and the score is {anywhere.score:.2f}."
        )
        yield Table(
            "dictionary_any_place", caption, *anywhere.table(_commonest(anywhere, _MOST_LISTED))
        )
    if found.entries and not found.of_actions:
        caption = (
            "The left panel shows how far the speaker and the listener each bear out an entry of "
            "the dictionary. The right one shows the accuracy that an attribute loses if the "
            "symbol at a place is replaced."
        )
        yield Picture("dictionary_tests", caption, _figure(found, condition.legend.attributes))


def _figure(found: Dictionary, attributes: list[str]) -> Any:
    entries = _commonest(found, _MOST_DRAWN)
    figure, (left, right) = style.panels(2, 2, (3.2, max(1.6, 0.12 * len(entries))), (0.8, 0.8))
    rows = np.arange(len(entries))
    left.barh(
        rows, [x.effect for x in entries], color=style.COLORS[0], label="Effect on the listener"
    )
    left.plot([x.purity for x in entries], rows, "|", color="black", label="Purity in the speaker")
    texts = [f"{x.symbol} at {x.place + 1}: {style.short(found.meaning_of(x))}" for x in entries]
    left.set_yticks(rows, texts, fontsize=6)
    left.set(xlim=(0, 1.02), ylim=(len(rows) - 0.4, -0.6), xlabel="Share", ylabel="Symbol at place")
    figure.legend(loc="outside upper left", ncols=2)

    image = right.imshow(found.places.T, "Blues", vmin=0, vmax=1)
    every = math.ceil(len(found.places) / 12)
    right.set_xticks(range(0, len(found.places), every), range(1, len(found.places) + 1, every))
    right.set_yticks(range(len(attributes)), list(map(style.short, attributes)))
    right.set(xlabel="Place in the message", anchor="N")
    figure.colorbar(image, cax=right.inset_axes((1.05, 0, 0.05, 1)), label="Accuracy lost")
    return figure


def excerpt(study: Study) -> str:
    """The commonest entries of the first seed, in the setting with the best mean score."""
    if dictionary_arrays.COLUMN not in study.columns.results:
        return ""
    scores = {c: own for c in study.conditions if (own := c.values(dictionary_arrays.COLUMN))}
    if not scores:
        return ""
    condition = max(scores, key=lambda c: statistics.fmean(scores[c].values()))
    trained = min(condition.ok(), key=lambda trained: trained.row["seed"])
    try:
        found = dictionary_arrays.stored(trained.outcome.trials(), names=condition.legend)
    except Error:  # The report says so.
        return ""
    if not (found and found.entries):
        return ""
    title = f"From the dictionary of {condition.label}, seed {trained.row['seed']}"
    return (
        f"{title}. An effect is how often the symbol, put into another message, moves the "
        f"listener to that value alone.\n\n{render(*found.table(_commonest(found, _PRINTED)))}"
    )
