"""The difference between two settings, paired by seed wherever that is like for like."""

from collections.abc import Sequence
from typing import NamedTuple

from emjax.analysis.statistics import compare
from emjax.reporting.study import StoredRun, is_number


class Difference(NamedTuple):
    """The second setting's mean less the first's. What is undefined, as with one seed, is NaN.

    Attributes:
        low, high: its 95% interval.
        effect_size: Hedges' g.
        p: of the two-sided t-test, which is Welch's unless the runs are `paired`.
        seeds: in words, how many there are, and why they are not paired if their splits differ.
    """

    difference: float
    low: float
    high: float
    effect_size: float
    p: float
    paired: bool
    seeds: str


def difference(first: Sequence[StoredRun], second: Sequence[StoredRun], column: str) -> Difference:
    """Two runs make a pair if they have one seed, and hold out the same objects."""
    a, b = (
        {x.row["seed"]: x for x in runs if x.row["status"] == "ok" and is_number(x.row.get(column))}
        for runs in (first, second)
    )
    paired, seeds = False, f"{len(a)} and {len(b)}"
    if len(a) >= 2 and a.keys() == b.keys():
        splits = [(a[seed].held_out, b[seed].held_out) for seed in a]
        if any(None in both for both in splits):
            seeds += ", not paired: a language is missing"
        elif paired := all(ours == theirs for ours, theirs in splits):
            seeds = f"{len(a)} paired"
        else:
            seeds += ", not paired: their splits differ"
    before, after = ([runs[seed].row[column] for seed in sorted(runs)] for runs in (a, b))
    return Difference(*compare(before, after, paired), paired, seeds)
