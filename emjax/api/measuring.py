"""`emjax.measure`: every metric of a language, in memory or in a file. It needs no JAX."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from emjax import metrics
from emjax.api.efficiency import Efficiency
from emjax.metrics import distances, topography
from emjax.readers import tables
from emjax.readers.columns import Columns, typed
from emjax.readers.languages import Corpus, columns_of, read_language
from emjax.readers.matrices import read_distances
from emjax.readers.meanings import TakeAs, check_finite
from emjax.readers.naming import read_domain
from emjax.readers.reading import Reading
from emjax.support.errors import Error
from emjax.support.settings import choice, refuse_unknown, setting, specs_of
from emjax.support.terminal import render, say

# Ranking real distances holds every pair, and the Mantel test visits each for each permutation.
_RANKED_ROWS, _MANTEL_ROWS = 5000, 1000

Scores = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Measure(Reading):
    json: bool = setting(
        False,
        "Print one JSON object, with null for what is undefined. With --group_by it is a list of "
        "them.",
    )
    meaning_distance: str = choice(
        distances.OF_MEANINGS,
        "TopSim's distance between meanings. hamming, cosine and edit take the values as "
        "categories, and the others as numbers. If you give none, real vectors get euclidean.",
    )
    meaning_matrix: str = setting(
        "",
        "Your own distances between the meanings, in a .npy or text file: a matrix with a row and "
        "a column for each row of FILE.",
    )
    message_distance: str = choice(distances.OF_MESSAGES, "TopSim's distance between messages.")
    correlation: str = choice(topography.CORRELATIONS, "TopSim's correlation.")
    topsim_rows: int = setting(
        20_000,
        "The most rows in TopSim, whose time grows with their square. A longer file is sampled, "
        f"always alike. 0 means all. If you give none, it is {_RANKED_ROWS} where real distances "
        f"are ranked, and {_MANTEL_ROWS} in the Mantel test.",
    )
    permutations: int = setting(
        0, "Permutations in a Mantel test of TopSim, such as 999. 0 means no test.", most=10**6
    )
    harris: bool = setting(
        False, "Cut the messages into words by Harris's method, and at random as a control."
    )
    harris_threshold: float = setting(
        0.8, "With --harris, the rise of the branching entropy that makes a cut, in bits."
    )
    seed: int = setting(0, "The seed of the Mantel test, and of the random cuts of --harris.")
    beliefs: str = setting(
        "",
        "Adds the measures of efficiency. This table has a row for each meaning, with its weight "
        "on each state of the world, or with --belief_deviation its coordinates. FILE:NAMES picks "
        "some of its columns.",
    )
    belief_deviation: float = setting(
        0.0,
        "Adds the measures of efficiency. A meaning is then a normal distribution with this "
        "standard deviation around its coordinates, which are its own numbers or those in "
        "--beliefs. Colours in CIELAB have 8.",
    )

    @classmethod
    def of(cls, given: dict[str, Any], has_matrix: bool, has_beliefs: bool) -> "Measure":
        flags = cls(**given)
        if flags.prior and not (has_beliefs or flags.belief_deviation):
            raise Error("--prior needs --beliefs or --belief_deviation.")
        if has_matrix and "meaning_distance" in given:
            raise Error("--meaning_matrix replaces --meaning_distance: give one of them.")
        if "harris_threshold" in given and not flags.harris:
            raise Error("--harris_threshold needs --harris.")
        if "seed" in given and not (flags.harris or flags.permutations):
            raise Error("--seed needs --permutations or --harris. Nothing else here is random.")
        return flags


_OF_A_FILE = ("message", "meaning", "ignore", "header", "encoding", "json")


def measure(
    meanings: Any,
    messages: Any,
    *,
    group_by: Any = None,
    frequency: Any = None,
    meaning_matrix: Any = None,
    beliefs: Any = None,
    prior: Any = None,
    **flags: Any,
) -> Any:
    """Every metric of a language, as a dict, with NaN for what is undefined.

    Args:
        meanings: a list or an array with a row for each message, a DataFrame with a column for each
            attribute, or None to measure the messages alone.
        messages: each is a list, an array, or text. A DataFrame has a column for each symbol.
        group_by: a value for each row, or named columns, that tell several languages apart. The
            result is then a list, with a dict for each.
        frequency: how often each row occurs.
        meaning_matrix: your own distances between the meanings, [rows, rows].
        beliefs: for the measures of efficiency, a table or an array with a row for each meaning.
        prior: how often the meaning of each row is needed, or the name of a column of `beliefs`.
        **flags: the other flags of `python -m experiments.measure`, such as `symbols="letters"`.
    """
    flags |= {"eos": str(flags["eos"])} if "eos" in flags else {}
    refuse_unknown(flags, (name for name in specs_of(Measure) if name not in _OF_A_FILE))
    parts = {"message": messages, "meaning": meanings, "group_by": group_by, "frequency": frequency}
    if isinstance(prior, str):
        flags["prior"] = prior
    else:
        parts["prior"] = prior
    cells: dict[str, Any] = {}
    for role, given in ((role, x) for role, x in parts.items() if x is not None):
        table = tables.in_memory(role, given)
        name = str(getattr(given, "name", None) or "group") if role == "group_by" else role
        own = table.cells if table.has_names else {name: table["attribute"]}
        own = {f"{role}.{x}" if x in cells else x: column for x, column in own.items()}
        if cells and len(table) != len(next(iter(cells.values()))):
            raise Error(f"There are {len(table):,} rows of {role}, for {len(messages):,} messages.")
        flags[role] = ",".join(map(typed, own))
        cells |= own
    columns = Columns("The language", "columns", cells)
    settings = Measure.of(flags, meaning_matrix is not None, beliefs is not None)
    found = _Measurement(columns, settings, flags, meaning_matrix, beliefs)
    results = [labels | scores for labels, scores in found.results()]
    return results[0] if group_by is None else results


def report(path: str, **given: Any) -> str:
    """What the command prints for the file, given some of `Measure`'s settings."""
    matrix, beliefs = (given.get(name) or None for name in ("meaning_matrix", "beliefs"))
    flags = Measure.of(given, matrix is not None, beliefs is not None)
    measurement = _Measurement(columns_of(path, flags), flags, given, matrix, beliefs)
    description = measurement.description
    if flags.json:
        say(description)
    results = measurement.results()
    if flags.json:
        found = [a | {k: None if math.isnan(x) else x for k, x in b.items()} for a, b in results]
        return json.dumps(found if flags.group_by else found[0])
    if flags.group_by:
        rows = [[*labels.values(), *map(_shown, scores.values())] for labels, scores in results]
        table = render([*results[0][0], *results[0][1]], rows)
    else:
        table = render(["metric", "value"], [[k, _shown(x)] for k, x in results[0][1].items()])
    return f"{description}\n\n{table}"


def _shown(score: float) -> str:
    if isinstance(score, int):
        return str(score)
    return "undefined" if math.isnan(score) else f"{score:.4f}"


def _take(values: Any, rows: np.ndarray) -> Any:
    return values[rows] if isinstance(values, np.ndarray) else [values[i] for i in rows.tolist()]


class _Measurement:
    """A table, and how its languages are measured. `given` are the flags that the user gave."""

    def __init__(
        self, columns: Columns, flags: Measure, given: Collection[str], matrix: Any, beliefs: Any
    ) -> None:
        self.flags, self._given, self._said = flags, given, set[str]()
        self._distance, path = flags.meaning_distance, columns.source
        take_as: TakeAs = "categories" if "meaning_distance" in given else "either"
        are_points = bool(flags.belief_deviation) and beliefs is None
        if matrix is not None or self._distance in distances.OF_VECTORS or are_points:
            take_as = "numbers"
        elif self._distance == "edit":
            take_as = "sequences"
        self.corpus: Corpus = read_language(columns, flags, take_as)
        self.description, self._efficiency = self.corpus.description, None
        if are_points or beliefs is not None:
            domain = read_domain(self.corpus, flags, beliefs, bool(flags.belief_deviation))
            self.description += f"\n  beliefs: {domain.description}"
            self._efficiency = Efficiency(domain, flags.belief_deviation)
        meanings = self.corpus.meanings
        self._matrix = None if matrix is None else read_distances(matrix, len(columns), flags)
        self._has_topsim = meanings is not None or self._matrix is not None
        if flags.permutations and not self._has_topsim:
            raise Error(f"--permutations needs meanings, and {path} has none. See --meaning.")
        if meanings is None or self._matrix is not None:
            return
        if meanings.categories is None and self._distance not in distances.OF_VECTORS:
            self._distance = "euclidean"
            self._say_once("The meanings are real vectors, so TopSim has their Euclidean distance.")
        if self._distance in distances.OF_VECTORS:
            if meanings.numbers is None:
                raise Error(
                    f"--meaning_distance={self._distance} needs numbers, and {path} has words."
                )
            check_finite(columns, meanings.numbers)
            zeros = np.flatnonzero(~meanings.numbers.any(axis=1))
            if self._distance == "vector_cosine" and len(zeros):
                raise columns.error(zeros[0], "the meaning is all zeros, and has no vector_cosine.")

    def results(self) -> list[tuple[dict[str, str], Scores]]:
        """For each language, its values of --group_by and its metrics."""
        results = [(labels, self._scores(rows)) for labels, rows in self.corpus.groups]
        if shared := results[0][0].keys() & results[0][1].keys():
            raise Error(
                f"--group_by has {min(shared)!r}, which is also a metric. Rename that column."
            )
        return results

    def _scores(self, rows: np.ndarray) -> Scores:
        """The metrics of the language in these rows of the file."""
        corpus, flags = self.corpus, self.flags
        messages = _take(corpus.messages, rows)
        frequencies = None if corpus.frequencies is None else corpus.frequencies[rows]
        scores = self._efficiency.scores(rows, messages, frequencies) if self._efficiency else {}
        if self._has_topsim:
            scores["topsim"] = self._topsim(rows, messages)
        of_attributes = self._of_attributes(rows, messages)
        scores |= {name: of_attributes.pop(name) for name in ("posdis", "bosdis") if of_attributes}
        scores["message_entropy"] = metrics.message_entropy(messages)
        scores["uniqueness"] = metrics.uniqueness(messages)
        scores |= of_attributes
        scores["length_frequency"] = metrics.length_frequency(messages, frequencies)
        scores |= {"rows": len(rows), "distinct_messages": len(set(messages))}
        if flags.permutations:
            pairs = self._pairs(
                rows, messages, "The Mantel test", _MANTEL_ROWS, topography.MOST_HELD
            )
            test = metrics.mantel(*pairs, permutations=flags.permutations, seed=flags.seed)
            scores |= {"mantel_p": test.p_value, "mantel_z": test.z_score}
        return scores | (self._harris(rows, messages) if flags.harris else {})

    def _of_attributes(self, rows: np.ndarray, messages: list[Any]) -> Scores:
        if (found := self.corpus.meanings) is None:
            return {}
        of_categories = (
            metrics.posdis,
            metrics.bosdis,
            metrics.context_independence,
            metrics.conflict_count,
            metrics.tre,
        )
        scores = {metric.__name__: math.nan for metric in of_categories}
        if found.categories is None:
            whole = [vector.tobytes().hex() for vector in _take(found.numbers, rows) + 0.0]
        else:
            whole = list(map(repr, meanings := _take(found.categories, rows)))
            if found.attributes:  # Meanings that differ in length have none.
                scores = {metric.__name__: metric(meanings, messages) for metric in of_categories}
        for metric in (metrics.mutual_information, metrics.adjusted_mutual_information):
            scores[metric.__name__] = metric(whole, messages)
        return scores | {"distinct_meanings": len(set(whole))}

    def _topsim(self, rows: np.ndarray, messages: list[Any]) -> float:
        flags = self.flags
        real_meanings = self._matrix is not None or self._distance in distances.OF_VECTORS
        real_messages = distances.is_real(flags.message_distance, max(map(len, messages)))
        usual, most = flags.topsim_rows, len(rows)
        if flags.correlation == "spearman" and (real_meanings or real_messages):
            both = real_meanings and real_messages
            usual, most = _RANKED_ROWS, topography.MOST_HELD if both else topography.MOST_RANKED
        return metrics.topsim(*self._pairs(rows, messages, "TopSim", usual, most))

    def _pairs(
        self, rows: np.ndarray, messages: list[Any], job: str, usual: int, most: int
    ) -> tuple[Any, Any, Any, str, str]:
        """The arguments of `topsim`, on a sample if there are too many rows for the job."""
        flags, meanings = self.flags, self.corpus.meanings
        size = min(
            (flags.topsim_rows if "topsim_rows" in self._given else usual) or len(rows), len(rows)
        )
        if size > most:
            raise Error(f"{job} takes at most {most:,} of these rows. Give --topsim_rows={most}.")
        if size < len(rows):
            self._say_once(f"{job} is taken on a sample of {size:,} rows (--topsim_rows).")
            sample = np.random.RandomState(0).permutation(len(rows))[:size]
            rows, messages = rows[sample], _take(messages, sample)
        if self._matrix is not None or meanings is None:
            meant, distance = rows, self._matrix[np.ix_(rows, rows)]  # type: ignore[index]
        else:
            of_vectors = self._distance in distances.OF_VECTORS
            meant, distance = (
                _take(meanings.numbers if of_vectors else meanings.categories, rows),
                self._distance,
            )
        return meant, messages, distance, flags.message_distance, flags.correlation

    def _harris(self, rows: np.ndarray, messages: list[Any]) -> Scores:
        found = metrics.harris_segmentation(messages, self.flags.harris_threshold, self.flags.seed)
        scores: Scores = {
            "harris_cuts": float(np.mean([max(len(m) - 1, 0) for m in found.segments]))
        }
        for name, segmented in (("harris", found.segments), ("random", found.random_segments)):
            scores[f"{name}_vocabulary"] = len({word for words in segmented for word in words})
            if self._has_topsim:
                scores[f"{name}_topsim"] = self._topsim(rows, segmented)
        return scores

    def _say_once(self, remark: str) -> None:
        if remark not in self._said:
            self._said.add(remark)
            say(remark)
