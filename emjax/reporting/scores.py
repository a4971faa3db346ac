"""The report's final scores: summary tables and box plots."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from emjax.reporting import style
from emjax.reporting.choosing import best
from emjax.reporting.page import Picture
from emjax.reporting.study import Condition, Study, is_number
from emjax.reporting.tables import Table
from emjax.sweep import tables


def summaries(study: Study) -> Iterator[Table]:
    parts = tables.summaries(study.layout, study.rows)
    for name, (caption, headers, rows) in zip(("summary", "top10"), parts, strict=False):
        yield Table(name, f"{caption}.", headers, rows)


def chosen(study: Study) -> Iterator[Table]:
    """The best setting on the validation side: of each experiment, and of each kind of agent."""
    rows, validation = study.rows, study.columns.validation
    if not study.varied or not any(is_number(row.get(validation)) for row in rows):
        return
    within = [x for x in ("experiment", "attention", "method") if x in study.varied]
    within = within if len(within) < len(study.varied) else []
    _, headers, cells = tables.summaries(
        study.layout, best(rows, study.varied, validation, within)
    )[0]
    caption = (
        f"This is the best setting{' for each ' if within else ''}{' and '.join(within)}, chosen "
        "by its mean on the objects that were set aside for validation. The "
        "held-out figures had no part in that choice."
    )
    yield Table("best", caption, headers, cells)


def box_plots(study: Study) -> Iterator[Picture]:
    if not (conditions := study.drawn()):
        return
    caption = (
        "Each point is one seed. A box spans the middle half of the seeds, and its whiskers span "
        "them all. A dotted line marks what guessing would score, where that is known."
    )
    latest = " in the latest generation" * study.generational
    figure = _boxes(study, conditions, None)
    yield Picture("scores", f"These are the final scores of all seeds{latest}. {caption}", figure)
    each = ([trained.row for trained in c.ok()] for c in conditions)
    if any(tables.has_selection(rows, study.columns.select_by) for rows in each):
        selection = f"The best {tables.TOP} seeds of each setting, selected on the test set"
        figure = _boxes(study, conditions, study.columns.select_by)
        figure.suptitle(selection)
        chosen = f"These are the best {tables.TOP} seeds, selected on the test set as in the paper."
        yield Picture("scores_top10", f"{chosen} {caption}", figure)


def _boxes(study: Study, conditions: list[Condition], select_by: str | None) -> Any:
    labels = [style.short(condition.label, 64) for condition in conditions]
    extra = 0.5 + 0.06 * max(map(len, labels)), 0.9
    columns = [*study.accuracies, *study.structure]
    figure, axes = style.panels(len(columns), 3, (2.0, max(0.7, 0.22 * len(conditions))), extra)
    for ax in axes[1:] if study.columns.plotted else ():  # Their limits then fit all their points.
        ax.sharex(axes[0])
    series = [condition.settings.get(study.series or "") for condition in conditions]
    kinds = list(dict.fromkeys(series))
    for ax, column in zip(axes, columns, strict=True):
        for y, (condition, kind) in enumerate(zip(conditions, series, strict=True)):
            rows = [trained.row for trained in condition.ok()]
            rows = tables.top(rows, select_by) if select_by else rows
            values = [row[column] for row in rows if is_number(row[column])]
            if len(values) > 2:
                line = {"color": "0.2", "linewidth": 0.7}
                parts = dict.fromkeys(("boxprops", "whiskerprops", "medianprops"), line)
                options = {"whis": (0, 100), "showcaps": False, "orientation": "horizontal"}
                ax.boxplot(values, positions=[y], widths=0.7, **options, **parts)
            spread = np.linspace(-0.22, 0.22, len(values) + 2)[1:-1]
            color = style.COLORS[kinds.index(kind) % len(style.COLORS)]
            ax.scatter(values, y + spread, 9, color, alpha=0.8, linewidths=0, zorder=3)
            if (chance := condition.chance(column)) is not None:
                ax.vlines(chance, y - 0.49, y + 0.49, gid="chance", **style.CHANCE)
        ax.set_yticks(range(len(labels)), labels if ax is axes[0] else [""] * len(labels))
        ax.set(xlabel=style.title_of(column), ylim=(len(labels) - 0.4, -0.6))
        if not study.columns.plotted:  # Those may be in any units.
            ax.set_xlim(min(0, ax.dataLim.x0) - 0.03, 1.03)
        ax.grid(axis="x", color="0.92")
    axes[0].set_ylabel(style.wrapped(", ".join(study.varied), max(16, 3 * len(labels))))
    return figure
