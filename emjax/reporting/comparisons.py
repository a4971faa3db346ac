"""The report's table of differences between settings."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from emjax.analysis.statistics import SIGNIFICANCE, holm
from emjax.reporting import style
from emjax.reporting.pairing import difference
from emjax.reporting.study import Condition, Study
from emjax.reporting.tables import Table
from emjax.support.terminal import count, decimals_for, render

_MOST_COMPARISONS = 500
_MOST_PRINTED = 8


def _pairs(study: Study) -> Iterator[tuple[Condition, Condition]]:
    """The conditions that differ in one setting. One that has no such neighbour meets all others.

    A control is first in its pair.
    """

    def one_apart(a: Condition, b: Condition) -> bool:
        values = ((a.value(name), b.value(name)) for name in study.varied)
        return sum(x != y and None not in (x, y) for x, y in values) == 1

    conditions = [condition for condition in study.conditions if condition.ok()]
    is_alone = functools.cache(lambda a: not any(one_apart(a, b) for b in conditions))
    for a, b in itertools.combinations(conditions, 2):
        if one_apart(a, b) or is_alone(a) or is_alone(b):
            control_last = b.settings.get("method") == "equal_steps" != a.settings.get("method")
            yield (b, a) if control_last else (a, b)


def comparisons(study: Study, columns: Sequence[str] = ()) -> Iterator[Table | str]:
    """Comparisons of the result `columns`, or by default of held-out accuracy and TopSim."""
    sides = [
        ((a, a.generation), (b, b.generation))
        for a, b in itertools.islice(_pairs(study), _MOST_COMPARISONS + 1)
    ]
    if len(sides) > _MOST_COMPARISONS:
        yield (
            f"There are over {_MOST_COMPARISONS:,} pairs of settings, too many to compare. "
            "Results.difference compares any two."
        )
        return
    sides += [((c, 1), (c, c.generation)) for c in study.conditions if (c.generation or 0) > 1]

    rows, results = [], []
    for column, pair in itertools.product(columns or (study.held_out, *study.structure), sides):
        (a, first), (b, second) = pair
        results.append(difference(a.at(first), b.at(second), column))
        names = [c.label + (f", generation {g}" if study.generational else "") for c, g in pair]
        rows.append([style.title_of(column), *names, results[-1].seeds])
    if not rows:
        return

    def number(x: float, form: str) -> str:
        return "-" if math.isnan(x) else format(x, form)

    for row, result, p in zip(rows, results, holm([r.p for r in results]), strict=True):
        form = f".{decimals_for(result.difference, result.low, result.high)}f"
        interval = "-" if math.isnan(result.low) else f"({result.low:{form}}, {result.high:{form}})"
        row += [number(result.difference, f"+{form}"), interval, number(result.effect_size, "+.2f")]
        row += [number(result.p, ".2g"), number(p, ".2g")]
    tests = count(sum(not math.isnan(result.p) for result in results), "test")
    caption = (
        f"Each row compares two settings{' of ' * bool(study.varied)}{', '.join(study.varied)} "
        "over all seeds, and its difference is B less A. Hedges' g is that difference in standard "
        f"deviations. A p below {SIGNIFICANCE} means that luck would seldom give so large a "
        "difference. It comes from a t-test, which is paired by seed where both have the same "
        "seeds and splits, and is otherwise Welch's. The last column is corrected for the "
        f"{tests} in this table, and the intervals are not."
    )
    headers = ["Measure", "A", "B", "Seeds", "Difference", "95% interval", "Hedges' g", "p"]
    yield Table("comparisons", caption, [*headers, "p (Holm)"], rows)


def excerpt(study: Study, columns: Sequence[str] = ()) -> str:
    """The differences that are significant after the correction, for a terminal."""
    table = next(comparisons(study, columns), None)
    if not isinstance(table, Table):
        return ""
    if not (tested := [row for row in table.rows if row[-1] != "-"]):
        return ""
    # A p-value that is shown as the level itself may be just above it.
    found = [row for row in tested if float(row[-1]) < SIGNIFICANCE]
    found.sort(key=lambda row: float(row[-1]))
    share = f"{len(found)} of {count(len(tested), 'comparison')}"
    title = f"Significant at {SIGNIFICANCE}, with Holm's correction: {share}"
    if not found:
        return f"{title}."
    shown = [0, 1, 2, 4, 5, 8]
    headers, *rows = ([row[i] for i in shown] for row in (table.headers, *found[:_MOST_PRINTED]))
    return f"{title}. A difference is B less A.\n\n{render(headers, rows)}"
