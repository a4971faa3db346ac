"""Grammar-based iterated learning: the yardstick for the neural kind (Perkins, 2021, §2)."""

import itertools
import random
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from emjax import metrics
from emjax.analysis.statistics import estimate
from emjax.authoring.limits import count_meanings
from emjax.learners.grammar import Grammar, Meaning, chain
from emjax.support.settings import Settings, setting
from emjax.support.terminal import Progress, render

_MOST_MEANINGS = 1000  # the learner compares every pair of rules


class Snapshot(NamedTuple):
    """A generation, before it invents anything for its student."""

    rules: int
    language: dict[Meaning, str]  # of the meanings that it can express

    def scores(self, meanings: int) -> list[float]:
        said = list(self.language.values())
        topsim = metrics.topsim(list(self.language), said, "hamming", "edit")
        return [self.rules, len(said) / meanings, topsim, metrics.uniqueness(said)]


@dataclass(frozen=True, kw_only=True)
class ILMGrammar(Settings):
    seeds: int = setting(5, "Chains to run.", least=1)
    first_seed: int = setting(0, "The first seed. The others count up from it.")
    generations: int = setting(200, "Learners in a chain, after the first language.", least=1)
    attributes: int = setting(2, "Attributes of a meaning.", least=1, most=64)
    values: int = setting(5, "The number of values that each attribute can take.", least=2)
    examples: int = setting(50, "Meanings that a learner hears, drawn with replacement.", least=1)
    vocab_size: int = setting(26, "Letters in the alphabet.", least=1, most=26)
    longest_invention: int = setting(10, "The most letters in a random string.", least=1, most=128)

    def __post_init__(self) -> None:
        super().__post_init__()
        count_meanings(self.attributes, self.values, _MOST_MEANINGS)

    @property
    def meanings(self) -> list[Meaning]:
        return list(itertools.product(range(self.values), repeat=self.attributes))

    def run(self, seed: int) -> Iterator[Snapshot]:
        """Generation 0, which is the holistic language, and then each learner."""
        rng, meanings = random.Random(seed), self.meanings
        letters = string.ascii_lowercase[: self.vocab_size]

        def babble() -> str:
            return "".join(rng.choices(letters, k=rng.randint(1, self.longest_invention)))

        def snapshot(grammar: Grammar) -> Snapshot:
            return Snapshot(len(grammar), {m: s for m in meanings if (s := grammar.say(m))})

        grammars = chain(meanings, self.examples, babble, rng)
        return map(snapshot, itertools.islice(grammars, self.generations + 1))

    def report(self) -> str:
        """Runs every seed. Gives the course of the chains, their ends, and the first's language."""
        shown = sorted({0, *(round(self.generations * part / 5) for part in range(1, 6))})
        chains: dict[int, list[Snapshot]] = {}
        with Progress(self.seeds * (self.generations + 1), 0, unit="generations") as progress:
            for seed in range(self.first_seed, self.first_seed + self.seeds):
                for generation, snapshot in enumerate(
                    progress.over(self.run(seed), f"seed {seed}")
                ):
                    if generation in shown:
                        chains.setdefault(seed, []).append(snapshot)

        titles, size = ["rules", "expressed", "TopSim", "uniqueness"], len(self.meanings)
        scores = {seed: [s.scores(size) for s in snapshots] for seed, snapshots in chains.items()}
        course = [
            [generation, *map(estimate, zip(*stage, strict=True))]
            for generation, stage in zip(shown, zip(*scores.values(), strict=True), strict=True)
        ]
        ends = [[seed, s[-1][0], *(f"{x:.3f}" for x in s[-1][1:])] for seed, s in scores.items()]
        return "\n\n".join(
            [
                "All seeds: the mean and its 95% interval",
                render(["generation", *titles], course),
                f"Generation {self.generations}",
                render(["seed", *titles], ends),
                f"The final language of seed {self.first_seed}",
                self._table(chains[self.first_seed][-1].language),
            ]
        )

    def _table(self, language: dict[Meaning, str]) -> str:
        """A column for each value of attribute a, and a row for each combination of the rest."""
        values = range(self.values)
        rows = [
            [
                " ".join(f"{string.ascii_lowercase[i]}{v}" for i, v in enumerate(rest, 1)),
                *(language.get((value, *rest)) for value in values),
            ]
            for rest in itertools.product(values, repeat=self.attributes - 1)
        ]
        return render(["", *(f"a{value}" for value in values)], rows)
