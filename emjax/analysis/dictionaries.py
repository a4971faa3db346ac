"""A dictionary of a language, whose every entry is tested on the listener by intervention."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from emjax.analysis import interventions
from emjax.support import notebooks
from emjax.support.errors import Error
from emjax.support.terminal import render

Names = tuple[Sequence[str], Sequence[Sequence[str]]]
"""The names of the attributes, and of each one's values."""

_MOST_TRIALS = 10**7


class Entry(NamedTuple):
    """What one symbol stands for, and what it does to the listener.

    Attributes:
        place: in the message, counted from 0. It is None in a dictionary that ignores places.
        symbol, attribute, value: the symbol stands for this value of this attribute.
        uses: how often the speaker says it.
        purity: the share of those uses in which the meaning has that value.
        trials: how often it was put into a message that the listener had taken for another value.
        moves: the share of those trials in which the listener's answer then had the value.
        effect: the share in which it had the value, and its other attributes had stayed.
    """

    place: int | None
    symbol: int
    attribute: int
    value: int
    uses: int
    purity: float
    trials: int
    moves: float
    effect: float


@dataclasses.dataclass(frozen=True, eq=False)
class Dictionary:
    """Printing it shows a table. An accuracy here is the share of attributes that are right.

    Attributes:
        entries: one for each symbol that says something about the meaning.
        gains: for each entry, how much of the way from its value's usual share to 1 its purity
            has come. That is about 0 for a symbol that is said whatever the meaning.
        accuracy: on the speaker's own messages.
        places: [length, attributes], how much accuracy each attribute loses if the symbol at that
            place is replaced with another message's.
        order: how much accuracy is lost if the symbols of a message are put in another order.
        names: of the attributes and of their values, if they are known.
        of_actions: true if a symbol stands for what a hearer does after it, in episodes. The
            accuracy is then the share of its actions that stay as they were.
    """

    entries: list[Entry]
    gains: list[float]
    accuracy: float
    places: np.ndarray
    order: float
    names: Names | None = None
    of_actions: bool = False

    @property
    def score(self) -> float:
        """How much of what is said is borne out by both agents, from 0 to 1.

        It is the mean gain of the entries, each counted by its uses, times their mean effect. In
        that, each tested entry counts by its uses times its gain.
        """
        if not (tested := [index for index, entry in enumerate(self.entries) if entry.trials]):
            return math.nan if self.entries else 0.0
        uses, effects = np.array([(entry.uses, entry.effect) for entry in self.entries]).T
        effect = np.average(effects[tested], weights=(uses * self.gains)[tested])
        return float(effect * np.average(self.gains, weights=uses))

    def meaning_of(self, entry: Entry) -> str:
        if self.names is None:
            return f"attribute {entry.attribute + 1} = {entry.value}"
        return f"{self.names[0][entry.attribute]} = {self.names[1][entry.attribute][entry.value]}"

    def table(self, entries: Sequence[Entry] | None = None) -> tuple[list[str], list[list[Any]]]:
        """Headers and rows, for all the entries or for some. Places count from 1 here."""
        headers = ["Place", "Symbol", "Stands for", "Uses", "Purity", "Trials", "Moves", "Effect"]
        return headers, [
            [
                *("any" if x.place is None else x.place + 1, x.symbol, self.meaning_of(x)),
                *(x.uses, f"{x.purity:.2f}", x.trials),
                *(f"{share:.2f}" if x.trials else None for share in (x.moves, x.effect)),
            ]
            for x in (self.entries if entries is None else entries)
        ]

    def summary(self) -> str:
        score = f"The dictionary's score is {self.score:.2f}."
        first, *others = self.places.mean(1)
        later = "".join(f", {x:.2f} for symbol {number}" for number, x in enumerate(others, 2))
        if self.of_actions:
            return (
                f"{score} The share of the hearer's actions that change is {first:.2f} when the "
                f"first symbol is replaced{later}."
            )
        order = f" Another word order costs {self.order:.2f}." * (not math.isnan(self.order))
        return (
            f"{score} Accuracy is {self.accuracy:.2f}. The accuracy that is lost is {first:.2f} "
            f"when the first symbol is replaced{later}.{order}"
        )

    def __repr__(self) -> str:
        return f"{render(*self.table())}\n\n{self.summary()}"

    def _repr_html_(self) -> str:
        return notebooks.as_table(self.summary(), *self.table())


def dictionary(
    speaker: Any,
    listener: Callable[..., ArrayLike] | None = None,
    meanings: ArrayLike | None = None,
    objects: ArrayLike | None = None,
    *,
    by_place: bool = True,
    ends: bool | None = None,
    trials: int = interventions.TRIALS,
) -> Dictionary:
    """What each of a pair's symbols stands for, and how far the listener agrees.

    Args:
        speaker: from `emjax.load`, or any function from objects to messages [n, length]. A loaded
            team of episodes takes its place and the listener's, and needs only `by_place`.
        listener: the same, or a function from messages to meanings, or one from messages and
            candidates to the index of each message's choice.
        meanings: whole numbers from 0, [n, attributes]. A loaded speaker knows its own.
        objects: what the agents take for each meaning, if that is not the meaning itself.
        by_place: whether an entry is a symbol at one place, or a symbol wherever it stands.
        ends: whether symbol 0 ends a message. A loaded speaker knows that too.
        trials: the most substitutions that are tried.
    """
    if listener is None and (of_team := getattr(speaker, "tested_dictionary", None)):
        return of_team(by_place)
    if listener is None:
        raise Error("A dictionary needs a listener, and this run has none.")
    if not (isinstance(trials, int) and 1 <= trials <= _MOST_TRIALS):
        raise Error(f"trials={trials!r} must be a whole number from 1 to {_MOST_TRIALS:,}.")
    names = getattr(speaker, "names", None) if meanings is None else None
    if meanings is None and (meanings := getattr(speaker, "meanings", None)) is None:
        raise Error("This speaker does not know its meanings. Give `meanings`, and its `objects`.")
    meant = _whole_numbers(meanings, "The meanings must be", "[objects, attributes]")
    seen = meant if objects is None else np.asarray(objects)
    if seen.shape[:1] != meant.shape[:1]:
        raise Error(
            f"There are {len(meant)} meanings, and the objects have the shape {seen.shape}."
        )
    chooses = getattr(listener, "chooses", None)
    if chooses is None:
        parameters = inspect.signature(listener).parameters.values()
        chooses = sum(x.default is x.empty for x in parameters) > 1 or any(
            x.name == "candidates" for x in parameters
        )
    parts = seen.shape[1] if chooses and (objects is None or seen.ndim > 2) else 1
    rows = interventions.sample(len(meant), parts)
    meant, seen = meant[rows], seen[rows]

    messages = _whole_numbers(
        speaker(seen), "The speaker must give", "[objects, length]", len(rows)
    )
    ends = bool(getattr(speaker, "ends", False) if ends is None else ends)
    questions = interventions.Plan.of(messages.shape, trials).questions(messages, ends)
    if chooses:
        chosen = np.asarray(listener(questions, seen))
        chosen = _whole_numbers(
            chosen[..., None], "The listener must give", "[messages]", len(questions)
        )
        if chosen.max() >= len(meant):
            raise Error(f"The listener must give the index of one of the {len(meant)} candidates.")
        answers = meant[chosen[:, 0]]
    else:
        answers = _whole_numbers(
            listener(questions), "The listener must give", "[messages, attributes]", len(questions)
        )
    if answers.shape[1] != meant.shape[1]:
        raise Error(f"The listener gives {answers.shape[1]} attributes, not {meant.shape[1]}.")
    record = Record(meant, questions[: len(meant)], answers, chooses, ends, trials)
    return record.dictionary(by_place, names)


def _whole_numbers(given: Any, what: str, shape: str, rows: int | None = None) -> np.ndarray:
    wanted = f"{what} whole numbers from 0, as {shape}."
    try:
        array = np.asarray(given)
    except ValueError:
        raise Error(f"{wanted} Fill up the shorter rows with 0.") from None
    fits = (
        array.ndim == 2 and array.size and array.dtype.kind in "iu" and rows in (None, len(array))
    )
    if not fits or array.min() < 0:
        raise Error(f"{wanted} They are {array.dtype}, of the shape {array.shape}.")
    return array.astype(np.int64)


class Record(NamedTuple):
    """What a listener answered to the questions of `interventions.Plan`.

    Attributes:
        meanings, messages: [n, attributes] and [n, length].
        answers: [questions, attributes], the meaning that it found in each.
        chooses: whether it could only answer with one of `meanings`.
        ends: whether symbol 0 ends a message.
        trials: the most substitutions in the plan.
    """

    meanings: np.ndarray
    messages: np.ndarray
    answers: np.ndarray
    chooses: bool
    ends: bool
    trials: int = interventions.TRIALS

    def dictionary(self, by_place: bool = True, names: Names | None = None) -> Dictionary:
        plan = interventions.Plan.of(self.messages.shape, self.trials)
        borders = np.cumsum([len(self.messages), len(plan.bases)])
        own, substituted, reordered = np.split(self.answers, borders)
        right = (own == self.meanings).astype(float)

        lost = right[plan.bases] - (substituted == self.meanings[plan.bases])
        places = np.full((self.messages.shape[1], own.shape[1]), math.nan)
        for place in np.unique(plan.places):
            places[place] = lost[plan.places == place].mean(axis=0)
        asked = plan.questions(self.messages, self.ends)
        differs = (asked[borders[1] :] != self.messages[plan.reordered]).any(axis=1)
        lost = (right[plan.reordered] - (reordered == self.meanings[plan.reordered]))[differs]
        order = float(lost.mean()) if differs.any() else math.nan
        untested, gains = self._entries(by_place)
        entries = self._tested(untested, plan, own[plan.bases], substituted)
        return Dictionary(entries, gains, float(right.mean()), places, order, names)

    def _entries(self, by_place: bool) -> tuple[dict[int, Entry], list[float]]:
        """The entries before their tests, by the numbers of `_words`, and their gains.

        A symbol stands for the value whose share it raises furthest towards 1, and of several such
        values for the rarest.
        """
        words = self._words(self.messages, np.arange(self.messages.shape[1]), by_place)
        said = np.nonzero((self.messages > 0) | (not self.ends))
        distinct, word_of = np.unique(words[said], return_inverse=True)
        uses, found = np.bincount(word_of), []
        for attribute, column in enumerate(self.meanings.T):
            values, value_of, counts = np.unique(column, return_inverse=True, return_counts=True)
            pairs, together = np.unique(
                word_of * len(values) + value_of[said[0]], return_counts=True
            )
            word, value = np.divmod(pairs, len(values))
            purity, usual = together / uses[word], counts[value] / len(column)
            gain = np.round((purity - usual) / np.maximum(1 - usual, 1e-9), 9)
            found.append([word, -gain, usual, np.full(len(word), attribute), values[value], purity])
        table = np.concatenate(found, axis=1)
        table = table[:, np.lexsort(table[::-1])]
        best = table[:, np.unique(table[0], return_index=True)[1]].T
        entries, gains = {}, []
        for word, used, (_, loss, _, attribute, value, purity) in zip(
            distinct.tolist(), uses.tolist(), best.tolist(), strict=True
        ):
            place, symbol = divmod(word, int(self.messages.max()) + 1)
            if loss < 0:
                where = place if by_place else None
                entries[word] = Entry(
                    where, symbol, int(attribute), int(value), used, purity, 0, math.nan, math.nan
                )
                gains.append(-loss)
        return entries, gains

    def _words(self, symbols: np.ndarray, places: np.ndarray, by_place: bool) -> np.ndarray:
        """A number for each of `symbols`, which also tells the `places` apart if `by_place`."""
        return symbols + places * by_place * (int(self.messages.max()) + 1)

    def _tested(
        self,
        entries: Mapping[int, Entry],
        plan: interventions.Plan,
        before: np.ndarray,
        after: np.ndarray,
    ) -> list[Entry]:
        """`before` and `after` are the listener's answers around each substitution."""
        if not entries:
            return []
        by_place = next(iter(entries.values())).place is not None
        known = np.array(list(entries))
        attributes, values = np.array([(x.attribute, x.value) for x in entries.values()]).T

        def look_up(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            words = self._words(self.messages[rows, plan.places], plan.places, by_place)
            index = np.searchsorted(known, words).clip(max=len(known) - 1)
            return index, known[index] == words

        (new, is_entry), (old, was_entry) = look_up(plan.donors), look_up(plan.bases)
        trial, attribute, value = np.arange(len(new)), attributes[new], values[new]
        expected = before.copy()
        expected[trial, attribute] = value
        counts = is_entry & (before[trial, attribute] != value) & ~(was_entry & (old == new))
        if self.ends:  # A symbol after the end would not be heard.
            counts &= (self.messages[plan.bases] > 0).sum(axis=1) >= plan.places
        if not by_place:  # It takes the place of a symbol for the same attribute.
            counts &= was_entry & (attributes[old] == attribute)
        if self.chooses:  # The listener can only move to a meaning that is on offer.
            offered = set(map(tuple, self.meanings.tolist()))
            counts &= [tuple(row) in offered for row in expected.tolist()]
        outcomes = counts, after[trial, attribute] == value, (after == expected).all(axis=1)
        totals = (np.bincount(new[counts & x], minlength=len(known)).tolist() for x in outcomes)
        return [
            entry._replace(trials=n, moves=moved / n, effect=worked / n) if n else entry
            for entry, n, moved, worked in zip(entries.values(), *totals, strict=True)
        ]
