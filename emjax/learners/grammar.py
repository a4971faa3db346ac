"""The grammar-based learner of Kirby (2001), as outlined in Perkins (2021), §2. Plain Python.

A grammar has sentence rules, such as `(A1, 3) -> A1 "da"`, and the words of each category, such
as `A1: 0 -> "q"`. A meaning is a tuple of values, and a message is a string.
"""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

Meaning = tuple[int, ...]


class Category(NamedTuple):
    """A variable that stands for any value of one attribute that it has a word for."""

    attribute: int
    number: int


Phrase = tuple[str | Category, ...]  # letters and variables


class Rule(NamedTuple):
    meaning: tuple[int | Category, ...]
    form: Phrase

    def fill(
        self, attribute: int, slot: int | Category, start: int, end: int, *middle: str | Category
    ) -> "Rule":
        """This rule with `slot` for one attribute, and `middle` in place of form[start:end]."""
        meaning = (*self.meaning[:attribute], slot, *self.meaning[attribute + 1 :])
        return Rule(meaning, (*self.form[:start], *middle, *self.form[end:]))


class Word(NamedTuple):
    category: Category
    value: int
    text: str


class Grammar:
    """Rules and words are kept in dicts for their order: the oldest wins a tie."""

    def __init__(self) -> None:
        self.rules: dict[Rule, None] = {}
        self.words: dict[Word, None] = {}
        self._numbers = itertools.count(1)

    def __len__(self) -> int:
        return len(self.rules) + len(self.words)

    def _texts(self, category: Category, value: int) -> list[str]:
        return [word.text for word in self.words if word[:2] == (category, value)]

    def messages(self, meaning: Meaning) -> Iterator[str]:
        """Every way of saying `meaning`."""
        for rule in self.rules:
            if not _mismatches(rule, meaning):
                choices = (
                    [x] if isinstance(x, str) else self._texts(x, meaning[x.attribute])
                    for x in rule.form
                )
                yield from map("".join, itertools.product(*choices))

    def say(self, meaning: Meaning) -> str | None:
        """The shortest way, if there is any."""
        return min(self.messages(meaning), key=len, default=None)

    def invent(self, meaning: Meaning, babble: Callable[[], str]) -> str:
        """Keeps what the closest rule can say of `meaning`, and babbles the rest."""

        def known(slot: int | Category, value: int) -> bool:
            return bool(self._texts(slot, value)) if isinstance(slot, Category) else slot == value

        def closeness(rule: Rule) -> tuple[int, int]:
            return sum(map(known, rule.meaning, meaning)), -_mismatches(rule, meaning)

        if not self.rules:
            return babble()
        rule = max(self.rules, key=closeness)
        # A rule's own letters name its fixed values, so they go if any of those is wrong.
        replacement = [babble()] if _mismatches(rule, meaning) else None
        parts = []
        for x in rule.form:
            if isinstance(x, Category):
                parts.append(min(self._texts(x, meaning[x.attribute]) or [babble()], key=len))
            elif replacement is None:
                parts.append(x)
            elif replacement:
                parts.append(replacement.pop())
        return "".join(parts)

    def incorporate(self, meaning: Meaning, message: str) -> None:
        """Memorises an example that is news, then generalises as far as it can."""
        if message not in self.messages(meaning):
            self.rules[Rule(meaning, tuple(message))] = None
            while self._merge() or self._subsume() or self._chunk():
                pass

    def _replace(self, old: Iterable[Rule], new: Rule) -> None:
        for rule in old:
            del self.rules[rule]
        self.rules[new] = None

    def _unify(self, kept: Category, dropped: Category) -> None:
        def rename(items: tuple) -> tuple:
            return tuple(kept if x == dropped else x for x in items)

        self.rules = {Rule(*map(rename, rule)): None for rule in self.rules}
        self.words = {Word(*rename(word)): None for word in self.words}

    def _merge(self) -> bool:
        """Unifies two categories that have the same word for the same value."""
        seen: dict[tuple[int, int, str], Category] = {}
        for category, value, text in self.words:
            if (other := seen.setdefault((category.attribute, value, text), category)) != category:
                self._unify(other, category)
                return True
        return False

    def _subsume(self) -> bool:
        """Puts a variable where a rule spells out a known word. A rule that then repeats goes."""
        for rule, (category, value, text) in itertools.product(self.rules, self.words):
            if rule.meaning[category.attribute] == value:
                for start in range(len(rule.form)):
                    end = start + len(text)
                    if rule.form[start:end] == tuple(text):
                        general = rule.fill(category.attribute, category, start, end, category)
                        if _sound(general):
                            self._replace([rule], general)
                            return True
        return False

    def _chunk(self) -> bool:
        """Makes one rule of two that differ in one attribute and one stretch of their forms."""
        for pair in itertools.combinations(self.rules, 2):
            a, b = pair
            differing = [i for i, x in enumerate(a.meaning) if x != b.meaning[i]]
            start, tail = _shared_ends(a.form, b.form)
            if len(differing) != 1 or start + tail == 0:
                continue
            (attribute,) = differing
            slots = [(r.meaning[attribute], r.form[start : len(r.form) - tail]) for r in pair]
            if not all(_stands_for(*slot) for slot in slots):
                continue
            variables = [slot for slot, _ in slots if isinstance(slot, Category)]
            if len(variables) == 2:
                self._unify(*variables)
                return True
            category = variables[0] if variables else Category(attribute, next(self._numbers))
            general = a.fill(attribute, category, start, len(a.form) - tail, category)
            if _sound(general):
                for slot, middle in slots:
                    if not isinstance(slot, Category):
                        self.words[Word(category, slot, "".join(map(str, middle)))] = None
                self._replace(pair, general)
                return True
        return False


def _mismatches(rule: Rule, meaning: Meaning) -> int:
    pairs = zip(rule.meaning, meaning, strict=True)
    return sum(not isinstance(slot, Category) and slot != value for slot, value in pairs)


def _sound(rule: Rule) -> bool:
    """A rule with a fixed value needs some letters of its own to say it with."""
    fixed = any(not isinstance(slot, Category) for slot in rule.meaning)
    return not fixed or any(isinstance(x, str) for x in rule.form)


def _stands_for(slot: int | Category, middle: Phrase) -> bool:
    if isinstance(slot, Category):
        return middle == (slot,)
    return all(isinstance(x, str) for x in middle)


def _shared_ends(a: Phrase, b: Phrase) -> tuple[int, int]:
    """The lengths of the common start and end, leaving something between them in both."""
    room, start, tail = min(len(a), len(b)) - 1, 0, 0
    while start < room and a[start] == b[start]:
        start += 1
    while start + tail < room and a[-1 - tail] == b[-1 - tail]:
        tail += 1
    return start, tail


def chain(
    meanings: list[Meaning], examples: int, babble: Callable[[], str], rng: random.Random
) -> Iterator[Grammar]:
    """Each generation's grammar, as learnt. The first teacher has a random holistic language."""
    teacher = Grammar()
    teacher.rules = {Rule(meaning, tuple(babble())): None for meaning in meanings}
    while True:
        yield teacher
        student = Grammar()
        for meaning in rng.choices(meanings, k=examples):
            if (message := teacher.say(meaning)) is None:
                message = teacher.invent(meaning, babble)
                teacher.incorporate(meaning, message)  # so that it says the same next time
            student.incorporate(meaning, message)
        teacher = student
