"""Chooses the best settings among rows of results."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from emjax.reporting.study import generation_of, is_number
from emjax.support.errors import Error
from emjax.sweep.grid import Row


def by_setting(rows: Sequence[Row], varied: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    """The rows of each setting's latest generation, by its values for the settings that vary."""
    found = defaultdict(list)
    for row in rows:
        found[tuple(row[name] for name in varied)].append(row)

    def of_last(own: list[Row]) -> list[Row]:
        last = max(map(generation_of, own))
        return [row for row in own if generation_of(row) == last]

    return {setting: of_last(own) for setting, own in found.items()}


def check_alike(rows: Sequence[Row], varied: Sequence[str]) -> None:
    """Refuses settings whose chains have come to different generations by accident."""
    if (common := common_generation(rows, varied)) is not None:
        last = max(map(generation_of, rows))
        raise Error(
            f"Some settings have results of generation {last}, and some only of generation "
            f"{common}. Finish the sweeps, or compare them in one, as .where(generation={common}) "
            "does."
        )


def common_generation(rows: Sequence[Row], varied: Sequence[str]) -> int | None:
    """The latest that every setting has, or None if each is rightly taken in its own latest.

    That is so if they have all come equally far, or are finished chains of different lengths.
    """
    last = [own[0] for own in by_setting(rows, varied).values()]
    reached = set(map(generation_of, last))
    are_finished = "generations" in varied and not any(map(is_unfinished, last))
    return None if len(reached) < 2 or are_finished else min(reached)


def is_unfinished(row: Row) -> bool:
    """Whether this row is of an earlier generation than the last of its chain."""
    return bool(generation_of(row) < (row.get("generations") or 1))


def latest(rows: Sequence[Row], varied: Sequence[str]) -> list[Row]:
    """The rows of each setting's latest generation."""
    return [row for own in by_setting(rows, varied).values() for row in own]


def ranked(
    rows: Sequence[Row], varied: Sequence[str], by: str, lowest: bool = False
) -> list[list[Row]]:
    """The rows of each setting that has the column `by`, with the best mean first.

    A run that has no value, as when it diverged, counts as the worst run that there is.
    """
    sign = 1 if lowest else -1
    settings = [
        x for x in by_setting(rows, varied).values() if any(is_number(r.get(by)) for r in x)
    ]
    values = (sign * row[by] for own in settings for row in own if is_number(row.get(by)))
    worst = max(values, default=math.nan)

    def mean(own: list[Row]) -> float:
        return statistics.fmean(sign * x[by] if is_number(x.get(by)) else worst for x in own)

    return sorted(settings, key=mean)


def best(
    rows: Sequence[Row], varied: Sequence[str], by: str, within: Sequence[str], lowest: bool = False
) -> list[Row]:
    """The rows of the best setting for each combination of values of the columns `within`."""
    check_alike(rows, varied)
    chosen: dict[tuple[Any, ...], list[Row]] = {}
    for own in ranked(rows, varied, by, lowest):
        chosen.setdefault(tuple(own[0][name] for name in within), own)
    if not chosen:
        advice = " Train with --validation_fraction." if by.startswith("val_") else ""
        raise Error(f"No run has a value for {by}.{advice}")
    kept = {id(row) for own in chosen.values() for row in own}
    return [row for row in rows if id(row) in kept]
