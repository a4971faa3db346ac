"""The sentence with which a report opens."""

import math
import statistics
from collections.abc import Iterator

from emjax.analysis.statistics import SIGNIFICANCE, estimate
from emjax.reporting import style
from emjax.reporting.pairing import difference
from emjax.reporting.study import Condition, Study
from emjax.support.terminal import count, decimals_for
from emjax.sweep.grid import labels


def finding(study: Study) -> Iterator[str]:
    """What the runs scored on held-out objects. It says nothing until some run has ended."""
    column = study.held_out
    means = {c: statistics.fmean(x.values()) for c in study.conditions if (x := c.values(column))}
    if not means:
        return
    ranked, title = sorted(means, key=means.__getitem__), style.title_of(column)
    worst, best = ranked[0], ranked[-1]
    best_name, worst_name = _named(study, best, worst)
    chance = best.chance(column)
    is_shared = chance and math.isclose(chance, worst.chance(column) or 0, rel_tol=0.01)
    guessing = f", where guessing would score {chance:.3g}" if is_shared else ""
    if best is worst:
        values, where = best.values(column), f" with {best_name}" * bool(study.varied)
        when = f" in generation {best.generation}" * study.generational
        seeds = count(len(values), "seed")
        yield f"{title} is {_score(best, column)}{where}{when}, over {seeds}{guessing}."
    elif means[best] == means[worst]:
        yield f"{title} is {_score(best, column)} in all {len(means):,} settings{guessing}."
    else:
        yield (
            f"{title} is highest with {best_name} ({_score(best, column)}) and lowest "
            f"with {worst_name} ({_score(worst, column)}){guessing}. "
            + _verdict(worst, best, column, len(means))
        )


def _named(study: Study, *conditions: Condition) -> list[str]:
    """A choice such as "both" needs its name in a sentence, where no column's title gives that."""

    def point(condition: Condition) -> dict[str, object]:
        values = {name: condition.settings[name] for name in study.varied}
        return {n: f"{n}={x}" if isinstance(x, str) else x for n, x in values.items()}

    return labels(list(map(point, conditions)), study.columns.specs)


def _score(condition: Condition, column: str) -> str:
    values = list(condition.values(column).values())
    return estimate(values, digits=decimals_for(*values))


def _verdict(worst: Condition, best: Condition, column: str, settings: int) -> str:
    """The two were picked by their results, so the test allows for every pair that there is."""
    if min(len(x.values(column)) for x in (worst, best)) < 2:
        return "One seed cannot show whether that difference is more than luck."
    p, pairs = difference(worst.ok(), best.ok(), column).p, math.comb(settings, 2)
    if math.isnan(p):
        return "Every seed shows the same difference."
    allowing = f", allowing for the {pairs:,} pairs of settings" * (pairs > 1)
    if p * pairs < SIGNIFICANCE:
        return f"That difference is significant at {SIGNIFICANCE}{allowing}."
    return f"That difference is not significant at {SIGNIFICANCE}{allowing}, and may be luck."
