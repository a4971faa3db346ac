"""The report's view of the numbers: summaries, box plots, comparisons, curves and generations."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from emjax.analysis import style
from emjax.analysis.page import Picture, Table
from emjax.analysis.statistics import compare, holm
from emjax.analysis.study import Condition, Study, label
from emjax.sweep import tables

_AXES = {
    "train_acc": "Training accuracy",
    "gen_acc": "Accuracy on unseen objects",
    "holdout_acc": "Held-out accuracy",
    "topsim": "Topographic similarity",
    "uniqueness": "Uniqueness",
}
MOST_DRAWN = 96  # settings in a figure
_MOST_LINES = 6  # in a panel
_MOST_COMPARISONS = 2000

Series = dict[float, list[float]]  # the runs' values at each x


def _held_out(study: Study) -> str:
    return "holdout_acc" if study.generational else "gen_acc"


def drawn(study: Study, having: Callable[[Condition], Any] = Condition.ok) -> list[Condition]:
    return [condition for condition in study.conditions if having(condition)][:MOST_DRAWN]


def summaries(study: Study) -> Iterator[Table]:
    parts = tables.summaries(study.experiment, study.varied, study.rows) if study.rows else []
    for name, (caption, headers, rows) in zip(("summary", "top10"), parts, strict=False):
        yield Table(name, f"{caption}.", headers, rows)


def box_plots(study: Study) -> Iterator[Picture]:
    if not (conditions := drawn(study)):
        return
    caption = "Each point is a seed. Boxes span the quartiles, and whiskers the range."
    latest = " The latest generation." * study.generational
    yield Picture("scores", f"All seeds.{latest} {caption}", _boxes(study, conditions, None))
    if study.experiment.select_by and any(len(c.ok()) > tables.TOP for c in conditions):
        selection = f"The best {tables.TOP} seeds of each setting, selected on the test set"
        figure = _boxes(study, conditions, study.experiment.select_by)
        figure.suptitle(selection)
        yield Picture("scores_top10", f"{selection} as in the paper. {caption}", figure)


def _boxes(study: Study, conditions: list[Condition], select_by: str | None) -> Any:
    labels = [style.short(condition.label, 64) for condition in conditions]
    extra = 0.5 + 0.06 * max(map(len, labels)), 0.9
    figure, axes = style.panels(3, 3, (2.0, max(0.7, 0.22 * len(conditions))), extra)
    series = (
        [c.settings[name] for c in conditions] if (name := _series(study)) else [0] * len(labels)
    )
    kinds = list(dict.fromkeys(series))
    for ax, column in zip(axes, ("train_acc", _held_out(study), "topsim"), strict=True):
        for y, (condition, kind) in enumerate(zip(conditions, series, strict=True)):
            rows = [trained.row for trained in condition.ok()]
            rows = tables.top(rows, select_by) if select_by else rows
            values = [row[column] for row in rows if not math.isnan(row[column])]
            if len(values) > 2:
                line = {"color": "0.2", "linewidth": 0.7}
                parts = dict.fromkeys(("boxprops", "whiskerprops", "medianprops"), line)
                options = {"whis": (0, 100), "showcaps": False, "orientation": "horizontal"}
                ax.boxplot(values, positions=[y], widths=0.7, **options, **parts)
            spread = np.linspace(-0.22, 0.22, len(values) + 2)[1:-1]
            color = style.COLORS[kinds.index(kind) % len(style.COLORS)]
            ax.scatter(values, y + spread, 9, color, alpha=0.8, linewidths=0, zorder=3)
        ax.set_yticks(range(len(labels)), labels if ax is axes[0] else [""] * len(labels))
        low = min(0, ax.dataLim.x0)
        ax.set(xlabel=_AXES[column], xlim=(low - 0.03, 1.03), ylim=(len(labels) - 0.4, -0.6))
        ax.grid(axis="x", color="0.92")
    axes[0].set_ylabel(style.wrapped(", ".join(study.varied), max(16, 3 * len(labels))))
    return figure


def _pairs(study: Study) -> Iterator[tuple[Condition, Condition]]:
    """The conditions that differ in one setting; or all pairs, if none do. A control is first."""

    def one_apart(a: Condition, b: Condition) -> bool:
        values = ((a.settings[name], b.settings[name]) for name in study.varied)
        return sum(x != y and None not in (x, y) for x, y in values) == 1

    conditions = [condition for condition in study.conditions if condition.ok()]
    near = any(itertools.starmap(one_apart, itertools.combinations(conditions, 2)))
    for a, b in itertools.combinations(conditions, 2):
        if one_apart(a, b) or not near:
            control_last = b.settings.get("method") == "equal_steps" != a.settings.get("method")
            yield (b, a) if control_last else (a, b)


def comparisons(study: Study) -> Iterator[Table | str]:
    sides = [
        ((a, a.generation), (b, b.generation))
        for a, b in itertools.islice(_pairs(study), _MOST_COMPARISONS + 1)
    ]
    if len(sides) > _MOST_COMPARISONS:
        yield f"There are over {_MOST_COMPARISONS:,} pairs of settings, too many to compare."
        return
    sides += [((c, 1), (c, c.generation)) for c in study.conditions if (c.generation or 0) > 1]

    rows, results = [], []
    for column, pair in itertools.product((_held_out(study), "topsim"), sides):
        a, b = (condition.values(column, generation) for condition, generation in pair)
        # A seed has the same split in every setting, so its runs make a pair.
        shared = sorted(a.keys() & b.keys())
        if paired := len(shared) >= 2 and 2 * len(shared) > min(len(a), len(b)):
            a, b = ({seed: side[seed] for seed in shared} for side in (a, b))
        results.append(compare(list(a.values()), list(b.values()), paired))
        names = [c.label + (f", generation {g}" if g else "") for c, g in pair]
        seeds = f"{len(a)} paired" if paired else f"{len(a)} and {len(b)}"
        rows.append([_AXES[column], *names, seeds])
    if not rows:
        return

    def number(x: float, form: str) -> str:
        return "-" if math.isnan(x) else format(x, form)

    for row, result, p in zip(rows, results, holm([r.p for r in results]), strict=True):
        interval = "-" if math.isnan(result.low) else f"({result.low:.3f}, {result.high:.3f})"
        row += [number(result.difference, "+.3f"), interval, number(result.effect_size, "+.2f")]
        row += [number(result.p, ".2g"), number(p, ".2g")]
    tests = tables.count(sum(not math.isnan(result.p) for result in results), "test")
    caption = (
        f"B less A, over all seeds{' by ' * bool(study.varied)}{', '.join(study.varied)}: t-tests "
        f"paired by seed, or Welch's where the seeds differ. The last column is corrected for the "
        f"{tests} in this table, and the intervals are not."
    )
    headers = ["Measure", "A", "B", "Seeds", "Difference", "95% interval", "Hedges' g", "p"]
    yield Table("comparisons", caption, [*headers, "p (Holm)"], rows)


def _series(study: Study) -> str | None:
    """The setting that colour stands for: the one that a paper is about, if it varies."""
    preferred = [name for name in ("attention", "method") if name in study.varied]
    return next(iter(preferred + study.varied[::-1]), None)


def _panels(study: Study, conditions: list[Condition]) -> list[tuple[str, list[Condition]]]:
    """A few conditions share a panel. Many get one for each combination of the other settings."""
    if len(conditions) <= _MOST_LINES:
        return [("", conditions)]
    rest, groups = [name for name in study.varied if name != _series(study)], defaultdict(list)
    for condition in conditions:
        groups[label(condition, rest)].append(condition)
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
    names = study.varied if len(groups) == 1 else [_series(study) or ""]
    across = len(columns) * (3 // len(columns) if len(columns) > 2 else 4 // len(columns))
    figure, axes = style.panels(
        len(groups) * len(columns), across, (2.9 if len(groups) == 1 else 2.3, 2.0), (0.4, 0.7)
    )
    kinds = list(dict.fromkeys(label(condition, names) for condition in conditions))
    shared_legend = len(kinds) <= len(style.COLORS)
    for ax, ((title, group), column) in zip(axes, itertools.product(groups, columns), strict=True):
        for index, condition in enumerate(group):
            name = label(condition, names)
            draw(ax, condition, column, kinds.index(name) if shared_legend else index, name)
        low = min([0, *(min(line.get_ydata(), default=0) for line in ax.lines)])
        ax.set(title=style.wrapped(title), xlabel=x_label, ylabel=_AXES[column])
        ax.set_ylim(low - 0.02, 1.02)
        if not shared_legend:
            ax.legend(title=names[0], fontsize=6)
    found = {
        name: x for ax in axes for x, name in zip(*ax.get_legend_handles_labels(), strict=True)
    }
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


def _band(ax: Any, series: Series, kind: int, name: str, marked: bool = False) -> None:
    if not (xs := sorted(x for x, values in series.items() if values)):
        return
    mean, spread = np.array([tables.mean_interval(series[x]) for x in xs]).T
    marker = style.MARKERS[kind] if len(xs) == 1 or (marked and len(xs) <= 20) else None
    color = style.COLORS[kind]
    # matplotlib leaves a label that starts with _ out of the legend.
    ax.plot(xs, mean, color=color, ls=style.DASHES[kind], marker=marker, ms=3.5, label=f" {name}")
    ax.fill_between(xs, mean - spread, mean + spread, color=color, alpha=0.15, linewidth=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def curves(study: Study) -> Iterator[Picture]:
    def draw(ax: Any, condition: Condition, column: str, kind: int, name: str) -> None:
        point, series = condition.point, defaultdict(list)
        plays = condition.settings["steps"] is not None
        budget = point.steps if plays else point.supervised_steps
        for row in condition.curves:
            if (not plays or row.get("phase", "end_to_end") == "end_to_end") and not math.isnan(
                row[column]
            ):
                # A run that met its threshold ends between two points: it counts at the next.
                step = min(math.ceil(row["step"] / point.eval_every) * point.eval_every, budget)
                series[(row.get("generation", 1) - 1) * budget + step].append(row[column])
        _band(ax, series, kind, name)
        ax.xaxis.set_major_formatter(lambda x, _: f"{x / 1000:g}k" if x >= 1000 else f"{x:g}")

    if conditions := drawn(study, lambda condition: condition.curves):
        x_label = "Steps, over all generations" if study.generational else "Steps"
        figure = _lines(study, conditions, ("train_acc", _held_out(study)), x_label, draw)
        lessons = " Supervised steps are left out, unless a method has no others."
        caption = "Learning curves: the mean over seeds, with its 95% interval."
        yield Picture("curves", caption + lessons * study.generational, figure)


def generations(study: Study) -> Iterator[Picture]:
    if not (study.generational and (conditions := drawn(study))):
        return

    def each(condition: Condition) -> range:
        return range(1, (condition.generation or 0) + 1)

    def draw(ax: Any, condition: Condition, column: str, kind: int, name: str) -> None:
        series: Series = {g: list(condition.values(column, g).values()) for g in each(condition)}
        _band(ax, series, kind, name, marked=True)

    def scatter(ax: Any, condition: Condition, column: str, kind: int, name: str) -> None:
        rows = [trained.row for g in each(condition) for trained in condition.ok(g)]
        sizes = [4 + 20 * row["generation"] / len(each(condition)) for row in rows]
        x, y = ([row[key] for row in rows] for key in ("topsim", column))
        color, marker = style.COLORS[kind], style.MARKERS[kind]
        ax.scatter(x, y, sizes, color, marker=marker, alpha=0.7, linewidths=0, label=f" {name}")

    columns = "holdout_acc", "topsim", "uniqueness"
    yield Picture(
        "generations",
        "Across generations: the mean over seeds, with its 95% interval.",
        _lines(study, conditions, columns, "Generation", draw),
    )
    yield Picture(
        "accuracy_and_topsim",
        "A point for each run and generation. Later generations are larger.",
        _lines(study, conditions, ["holdout_acc"], _AXES["topsim"], scatter),
    )
