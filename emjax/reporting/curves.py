"""The report's figures of change: over steps, and over generations."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from emjax.analysis.statistics import mean_interval
from emjax.games.evaluation.surveys import LOSS_PARTS
from emjax.reporting import style
from emjax.reporting.page import Picture
from emjax.reporting.study import Condition, Study, is_number, labels

_MOST_LINES = 6  # in a panel
_SHARES = (
    *("train_acc", "val_acc", "gen_acc", "holdout_acc", "topsim", "uniqueness", "posdis"),
    *("bosdis", "dictionary_score", "accuracy", "agreement"),
)
_OF_LANGUAGES = (
    *("topsim", "posdis", "bosdis", "uniqueness", "mean_length", "dictionary_score"),
    *LOSS_PARTS,
)
BANDS = (
    "Each line is the mean over seeds. Its band is the 95% interval of that mean, or with two "
    "seeds their range."
)

Series = dict[float, list[float]]  # the runs' values at each x


def _panels(study: Study, conditions: list[Condition]) -> list[tuple[str, list[Condition]]]:
    """A few conditions share a panel. Many get one for each combination of the other settings."""
    if len(conditions) <= _MOST_LINES:
        return [("", conditions)]
    rest, groups = [name for name in study.varied if name != study.series], defaultdict(list)
    for condition, label in labels(conditions, rest, study.columns.specs).items():
        groups[label].append(condition)
    return [
        (title, group[start : start + _MOST_LINES])
        for title, group in groups.items()
        for start in range(0, len(group), _MOST_LINES)
    ]


def _lines(
    study: Study,
    conditions: list[Condition],
    columns: Sequence[str],
    x_label: str,
    draw: Callable[[Any, Condition, str, int, str], None],
) -> Any:
    """`draw(axes, condition, column, style, name)` for each of `columns` in each panel."""
    groups = _panels(study, conditions)
    names = study.varied if len(groups) == 1 else [study.series or ""]
    across = 4 - 4 % len(columns) if len(columns) <= 4 else 3
    figure, axes = style.panels(
        len(groups) * len(columns), across, (2.9 if len(groups) == 1 else 2.3, 2.0), (0.4, 0.7)
    )
    label_of = labels(conditions, names, study.columns.specs)
    kinds = list(dict.fromkeys(label_of.values()))
    shared_legend = len(kinds) <= len(style.COLORS)
    for ax, ((title, group), column) in zip(axes, itertools.product(groups, columns), strict=True):
        if column in study.columns.plotted and ax is not axes[0]:  # Those share a unit.
            ax.sharey(axes[0])
        for index, condition in enumerate(group):
            name = label_of[condition]
            draw(ax, condition, column, kinds.index(name) if shared_legend else index, name)
        low = min([0, *(min(line.get_ydata(), default=0) for line in ax.lines)])
        ax.set(title=style.wrapped(title), xlabel=x_label, ylabel=style.title_of(column))
        style.chance_lines(ax, (condition.chance(column) for condition in group))
        if column in _SHARES and column not in study.columns.plotted:
            ax.set_ylim(low - 0.02, 1.02)
        if not shared_legend:
            own = style.legend_entries([ax])
            ax.legend(own.values(), own, title=names[0], fontsize=6)
    found = style.legend_entries(axes)
    if shared_legend and len(kinds) > 1:
        texts = [style.short(name, 40) for name in found]
        fitting = max(
            1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, texts), default=1)))
        )
        figure.legend(
            found.values(),
            texts,
            title=style.wrapped(", ".join(names), 50),
            loc="outside upper center",
            ncols=fitting,
        )
    return figure


def mean_and_spread(values: list[float]) -> tuple[float, float]:
    """The interval of two values would fill the panel."""
    mean, spread = mean_interval(values)
    return mean, abs(values[0] - mean) if len(values) == 2 else spread


def _band(ax: Any, series: Series, kind: int, name: str, marked: bool = False) -> None:
    if not (xs := sorted(x for x, values in series.items() if values)):
        return
    mean, spread = np.array([mean_and_spread(series[x]) for x in xs]).T
    marker = style.MARKERS[kind] if len(xs) == 1 or (marked and len(xs) <= 20) else None
    color = style.COLORS[kind]
    # matplotlib leaves a label that starts with _ out of the legend.
    ax.plot(xs, mean, color=color, ls=style.DASHES[kind], marker=marker, ms=3.5, label=f" {name}")
    ax.fill_between(
        xs, mean - spread, mean + spread, color=color, alpha=0.15, linewidth=0, label=f" {name}"
    )
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def bands(
    study: Study,
    conditions: list[Condition],
    columns: Sequence[str],
    x_label: str,
    points: Callable[[Condition, str], Series],
) -> Any:
    """A figure of the `points` that each condition has for each of `columns`."""

    def draw(ax: Any, condition: Condition, column: str, kind: int, name: str) -> None:
        _band(ax, points(condition, column), kind, name, marked=True)

    return _lines(study, conditions, columns, x_label, draw)


def _over_steps(condition: Condition, column: str) -> Series:
    """A run that has stopped keeps its last value, so that a mean is always over the same runs."""
    plays = condition.settings["steps"] is not None
    budget = condition.settings["steps" if plays else "supervised_steps"]
    phase, every = "end_to_end" if plays else "speaker", condition.eval_every
    runs: dict[int, dict[int, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    rows = [row for row in condition.curves if row.get("phase", phase) == phase]
    ends = {(row.get("generation", 1), row["seed"]): row["step"] for row in rows}
    for row in rows:
        if is_number(row.get(column)):
            # A run that met its threshold ends between two evaluations: it counts at the next.
            step, place = row["step"], (row.get("generation", 1), row["seed"])
            if step == ends[place] and any(name.startswith("batch_") for name in row):
                step = min(math.ceil(step / every) * every, budget)
            runs[row.get("generation", 1)][row["seed"]][step] = row[column]
    series: Series = defaultdict(list)
    for generation, own in runs.items():
        stopped = {t.row["seed"] for t in condition.at(generation) if t.row.get("reached")}
        steps = sorted({step for points in own.values() for step in points})
        for seed, points in own.items():
            last = max(points)
            later = {x: points[last] for x in steps if x > last and seed in stopped}
            for step, value in (points | later).items():
                series[(generation - 1) * budget + step].append(value)
    return series


def draw_curve(ax: Any, condition: Condition, column: str, kind: int, name: str) -> None:
    """Draws one setting's learning curve, in the colour and the dashes with the number `kind`."""
    _band(ax, _over_steps(condition, column), kind, name)
    ax.xaxis.set_major_formatter(lambda x, _: f"{x / 1000:g}k" if x >= 1000 else f"{x:g}")


def steps_title(study: Study) -> str:
    return "Steps, over all generations" if study.generational else "Steps"


def learning(study: Study) -> Iterator[Picture]:
    if not (conditions := study.drawn(lambda condition: condition.curves)):
        return
    present = {name for condition in conditions for row in condition.curves for name in row}
    x_label = steps_title(study)
    columns = study.accuracies + [x for x in [study.columns.validation] if x in present]
    caption = f"These curves show how the scores change as the agents train. {BANDS}"
    if study.generational:
        caption += " Supervised steps are left out, unless a method has no others."
    if any(t.row.get("reached") for condition in conditions for t in condition.trained):
        caption += " A run that has stopped keeps its last value."
    yield Picture("curves", caption, _lines(study, conditions, columns, x_label, draw_curve))
    own = study.layout.own_shown([row for x in conditions for row in x.curves])
    if {*study.structure, *own} & present:
        measures = [name for name in (*_OF_LANGUAGES, *own) if name in present]
        figure = _lines(study, conditions[:_MOST_LINES], measures, x_label, draw_curve)
        some = f" These are {_MOST_LINES} of the settings." if conditions[_MOST_LINES:] else ""
        caption = f"These curves show how the other measures change in training. {BANDS}{some}"
        yield Picture("language_curves", caption, figure)


def generations(study: Study) -> Iterator[Picture]:
    if not (study.generational and (conditions := study.drawn())):
        return

    def each(condition: Condition) -> range:
        return range(1, (condition.generation or 0) + 1)

    def points(condition: Condition, column: str) -> Series:
        return {g: list(condition.values(column, g).values()) for g in each(condition)}

    def scatter(ax: Any, condition: Condition, column: str, kind: int, name: str) -> None:
        rows = [trained.row for g in each(condition) for trained in condition.ok(g)]
        rows = [row for row in rows if row[column] is not None]
        sizes = [4 + 20 * row["generation"] / len(each(condition)) for row in rows]
        x, y = ([row[key] for row in rows] for key in ("topsim", column))
        color, marker = style.COLORS[kind], style.MARKERS[kind]
        ax.scatter(x, y, sizes, color, marker=marker, alpha=0.7, linewidths=0, label=f" {name}")

    columns = [x for x in (study.held_out, "topsim", "uniqueness") if x in study.columns.results]
    yield Picture(
        "generations",
        f"These are the scores at the end of each generation. {BANDS}",
        bands(study, conditions, columns, "Generation", points),
    )
    if "topsim" not in columns:
        return
    yield Picture(
        "accuracy_and_topsim",
        "Each point is one run in one generation, and later generations are larger. Topographic "
        "similarity is high where objects that are alike get messages that are alike.",
        _lines(study, conditions, [study.held_out], style.title_of("topsim"), scatter),
    )
