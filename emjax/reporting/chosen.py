"""The report's figures that a user chooses: results against settings, and figures of their own."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from emjax.reporting import style
from emjax.reporting.curves import BANDS
from emjax.reporting.options import ReportOptions
from emjax.reporting.page import Picture
from emjax.reporting.plots import CAPTION, plot
from emjax.reporting.results import BaseResults
from emjax.reporting.study import Study
from emjax.support.errors import Error

_FEWEST_VALUES = 3  # of a number that gets a figure without being asked for


def _file_name(text: str, taken: set[str]) -> str:
    """A name that is safe on any file system, and not among those `taken`."""
    name = re.sub(r"[^a-z0-9_-]", "_", text.lower())[:80]
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def plots(study: Study, results: BaseResults, options: ReportOptions) -> Iterator[Picture | str]:
    """The figures of --plot, and then held-out accuracy against each number that is varied."""

    def is_a_range(name: str) -> bool:
        values = {x.settings[name] for x in study.conditions if x.ok()} - {None}
        return len(values) >= _FEWEST_VALUES and not any(isinstance(x, str) for x in values)

    usual = [(study.held_out, name) for name in study.varied if is_a_range(name)]
    taken: set[str] = set()
    for column, against in dict.fromkeys([*options.plotted(study.layout), *usual]):
        try:
            figure = plot(results, column, against)
        except Error as error:
            yield str(error)
            continue
        name = _file_name(f"plot_{column}_by_{against}", taken)
        marks = BANDS if against == "step" else CAPTION
        yield Picture(name, f"{style.title_of(column)} is drawn against {against}. {marks}", figure)


def own_figures(
    study: Study, results: BaseResults, more: Mapping[str, Any]
) -> Iterator[Picture | str]:
    """The experiment's `figures()`, and `more` of them. A docstring is its figure's caption."""
    taken: set[str] = set()
    own = [(name, x, results.where(experiment=owner)) for (owner, name), x in study.figures.items()]
    own = [x for x in own if x[0] not in more] + [(name, x, results) for name, x in more.items()]
    for name, draw, shown in own if study.drawn() else ():
        if draw is None:
            yield f"To draw the figure {name}, import its experiment's class, or run its command."
            continue
        try:
            with style.with_mathematics():
                figure, (axes,) = style.panels(1, 1, (4.4, 2.8))
                draw(axes, shown)
                figure.draw_without_rendering()  # This makes the labels of its ticks.
        except Error as error:  # Such as a language that is missing.
            yield f"The figure {name} cannot be drawn. {error}"
            continue
        function = getattr(draw, "func", draw)  # That of a `partial`.
        caption = " ".join((inspect.getdoc(function) or name).split())
        yield Picture(_file_name(f"own_{name}", taken), caption, figure)
