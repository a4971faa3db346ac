"""The sentence with which a report opens."""

import math
import statistics
from collections.abc import Iterator

from emjax.analysis.statistics import estimate
from emjax.reporting import style
from emjax.reporting.pairing import difference
from emjax.reporting.study import Condition, Study
from emjax.support.terminal import count, decimals_for

_LEVEL = 0.05


def finding(study: Study) -> Iterator[str]:
    """What the runs scored on held-out objects. It says nothing until some run has ended."""
    column = study.held_out
    means = {c: statistics.fmean(x.values()) for c in study.conditions if (x := c.values(column))}
    if not means:
        return
    ranked, title = sorted(means, key=means.__getitem__), style.title_of(column)
    worst, best = ranked[0], ranked[-1]
    chances = {f"{x:.3g}" if (x := c.chance(column)) else None for c in (worst, best)}
    guessing = (
        f", where guessing would score {x}" if len(chances) == 1 and (x := chances.pop()) else ""
    )
    if best is worst:
        values, where = best.values(column), f" with {best.label}" * bool(study.varied)
        when = f" in generation {best.generation}" * study.generational
        seeds = count(len(values), "seed")
        yield f"{title} is {_score(best, column)}{where}{when}, over {seeds}{guessing}."
    elif means[best] == means[worst]:
        yield f"{title} is {_score(best, column)} in all {len(means):,} settings{guessing}."
    else:
        yield (
            f"{title} is highest with {best.label} ({_score(best, column)}) and lowest with "
            f"{worst.label} ({_score(worst, column)}){guessing}. "
            + _verdict(worst, best, column, len(means))
        )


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
    if p * pairs < _LEVEL:
        return f"That difference is significant at {_LEVEL}{allowing}."
    return f"That difference is not significant at {_LEVEL}{allowing}, and may be luck."
