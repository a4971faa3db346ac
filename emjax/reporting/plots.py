"""Draws any column of the results against any setting, or against another column."""

import contextlib
import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from emjax.reporting import style
from emjax.reporting.choosing import check_alike, latest
from emjax.reporting.curves import draw_curve, mean_and_spread, steps_title
from emjax.reporting.results import BaseResults
from emjax.support.errors import Error
from emjax.support.escaping import writer_for
from emjax.sweep.grid import Row, rank

CAPTION = (
    "Each small point is a run. Where runs share a place on the horizontal axis, a large one is "
    "their mean, with its 95% interval, or with two runs their range."
)
_PLACES_IN_A_CURVE = "run", "seed", "generation", "phase", "step"
_WIDE_RANGE = 50  # A setting whose largest value is so many times its least gets a log axis.
_MOST_NAMED = 12  # series in a legend


def plot(results: BaseResults, column: str, against: str, axes: Any = None) -> Any:
    """What `emjax.plot` does, for results that have been read."""
    layout = results._layout
    layout.check_plot(column, against)
    if against == "step":
        return _learning_curves(results, column, axes)
    if against in (specs := layout.columns.specs) and specs[against].optional:
        named = [row | {against: row[against] or "not given"} for row in results.rows]
        results = dataclasses.replace(results, rows=named)
    rows = _drawn(results, column, against)
    if not rows:
        raise Error(f"No run has a value for both {column} and {against}.")
    with _drawing_on(axes) as axes:
        _draw(axes, rows, column, against, layout.varied, layout.columns.specs)
        style.chance_lines(axes, (condition.chance(column) for condition in results._conditions))
    return axes.figure


@contextlib.contextmanager
def _drawing_on(axes: Any) -> Iterator[Any]:
    with style.applied() if axes is None else style.plain_text():
        yield axes or style.panels(1, 1, (4.0, 2.6))[1][0]


def _learning_curves(results: BaseResults, column: str, axes: Any) -> Any:
    study, conditions = results._study, results._conditions
    rows = [row for condition in conditions for row in condition.curves]
    known = dict.fromkeys(name for row in rows for name in row if name not in _PLACES_IN_A_CURVE)
    if column not in known:
        raise Error(f"{column!r} has no learning curve. These have: {', '.join(known) or 'none'}.")
    if len(conditions) > len(style.COLORS):
        raise Error(
            f"There are {len(conditions):,} settings, and a plot has room for the curves of "
            f"{len(style.COLORS)}. Choose some with results.where(...)."
        )
    with _drawing_on(axes) as axes:
        for kind, condition in enumerate(conditions):
            draw_curve(axes, condition, column, kind, style.short(condition.label, 40))
        style.chance_lines(axes, (condition.chance(column) for condition in conditions))
        axes.set_xlabel(steps_title(study))
        axes.set_ylabel(style.title_of(column), parse_math=False)
        if len(conditions) > 1:
            entries = style.legend_entries([axes])
            _legend(axes, study.varied, entries.values(), entries)
    return axes.figure


def _legend(ax: Any, names: Sequence[str], *entries: Any) -> None:
    title = style.wrapped(", ".join(names), 20)
    ax.legend(*entries, title=title, loc="upper left", bbox_to_anchor=(1, 1))


def _is_finite(value: Any) -> bool:
    return value is not None and math.isfinite(value)


def _drawn(results: BaseResults, column: str, against: str) -> list[Row]:
    rows, varied = results.rows, results._layout.varied
    if against != "generation":
        check_alike(rows, varied)
        rows = latest(rows, varied)
    return [
        row
        for row in rows
        if row["status"] == "ok" and _is_finite(row.get(column))
        if isinstance(row.get(against), str) or _is_finite(row.get(against))
    ]


def _by_seed(values: np.ndarray, seeds: np.ndarray) -> list[float]:
    """Runs of one seed in several settings are not independent, so they count as their mean."""
    return [float(values[seeds == seed].mean()) for seed in np.unique(seeds)]


def _decides(rows: list[Row], names: Sequence[str], other: str) -> bool:
    """Whether rows that agree on `names` always agree on `other`."""
    keys = [tuple(row[name] for name in names) for row in rows]
    return len(set(keys)) == len({(key, row[other]) for key, row in zip(keys, rows, strict=True)})


def _draw(
    ax: Any, rows: list[Row], column: str, against: str, varied: list[str], specs: Any
) -> None:
    # A result that all the seeds of a setting share, such as a count of objects, is like a setting.
    is_shared = _decides(rows, varied, against) and not _decides(rows, varied, "seed")
    is_setting = against in (*specs, *varied, "generation") or is_shared
    given = [against] * is_setting
    others = [name for name in varied if name != against and not _decides(rows, given, name)]
    if len({tuple(row[name] for name in others) for row in rows}) > _MOST_NAMED:
        others = []  # So many lines would hide one another.
        ax.set_title("Over all the other settings")
    writers = {name: writer_for([row[name] for row in rows]) for name in others}
    series = defaultdict(list)
    for row in sorted(rows, key=lambda row: rank(specs, ((x, row[x]) for x in others))):
        # The legend's title has the names of these settings.
        series[", ".join(writers[x](row[x]) for x in others)].append(row)

    values = sorted({row[against] for row in rows}, key=lambda x: rank(specs, [(against, x)]))
    is_named = isinstance(values[0], str | bool)
    for index, (name, own) in enumerate(series.items()):
        kind = index % len(style.COLORS)
        look = {"color": style.COLORS[kind], "marker": style.MARKERS[kind]}
        shift = 0.6 * ((index + 0.5) / len(series) - 0.5)
        xs = np.array([values.index(x[against]) + shift if is_named else x[against] for x in own])
        ys, legend = np.array([row[column] for row in own], float), f" {style.short(name, 40)}"
        if not is_setting:
            ax.scatter(xs, ys, 14, alpha=0.8, linewidths=0, label=legend, **look)
            continue
        runs = ax.scatter(xs, ys, 7, alpha=0.4, linewidths=0, **look)
        runs.set_gid(legend)
        places = np.unique(xs)
        seeds = np.array([row["seed"] for row in own])
        each = (_by_seed(ys[xs == x], seeds[xs == x]) for x in places)
        means, spreads = np.array(list(map(mean_and_spread, each))).T
        line = "none" if is_named else style.DASHES[(kind + index // len(style.COLORS)) % 4]
        ax.errorbar(places, means, spreads, ls=line, ms=4, elinewidth=0.8, label=legend, **look)

    if is_named:
        ax.set_xticks(
            range(len(values)), [style.short(str(x), 20) for x in values], parse_math=False
        )
        ax.set_xlim(-0.5, len(values) - 0.5)
    elif is_setting and values[0] > 0 and values[-1] >= _WIDE_RANGE * values[0]:
        style.log_axis(ax)
    elif all(isinstance(x, int) for x in values):
        ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set_xlabel(style.title_of(against), parse_math=False)
    ax.set_ylabel(style.title_of(column), parse_math=False)
    if len(series) > 1:
        _legend(ax, others)
