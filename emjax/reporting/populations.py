"""The report's figures of who understands whom: within a population, and between runs."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from emjax.reporting import crossing, curves, style
from emjax.reporting.page import Picture
from emjax.reporting.reading import read_study
from emjax.reporting.results import BaseResults
from emjax.reporting.study import Condition, Study
from emjax.support.errors import Error
from emjax.sweep.tables import SERIES

_MOST_RUNS = 24


def series(study: Study) -> Iterator[Picture]:
    """StoredColumns such as agreement_by_distance.2, against the number in their names."""
    found: dict[str, dict[str, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for match in filter(None, map(SERIES.fullmatch, study.own_results)):
        found[match["against"]][match["measure"]][int(match["place"])] = match[0]
    for against, measures in found.items():
        yield from _figure_by(study, against, measures)


def _figure_by(
    study: Study, against: str, measures: dict[str, dict[int, str]]
) -> Iterator[Picture]:
    """`measures` has, for each measure, its column at each place on the horizontal axis."""

    def points(condition: Condition, measure: str) -> curves.Series:
        return {x: list(condition.values(name).values()) for x, name in measures[measure].items()}

    names = [name for own in measures.values() for name in own.values()]
    if conditions := study.drawn(lambda condition: any(map(condition.values, names))):
        figure = curves.bands(study, conditions, list(measures), style.title_of(against), points)
        yield Picture(
            f"by_{against}", f"These scores are drawn by {against}. {curves.BANDS}", figure
        )


def between_runs(study: Study) -> Iterator[Picture | str]:
    for number, (path, name) in enumerate(study.workdirs.items()):
        results = BaseResults._of_study(read_study([path], study.opener), path)
        runs = list(crossing.sound_runs(results))
        try:
            sides = crossing.sides_of(results, runs[:_MOST_RUNS], "all")
            ways = (False, True) if all(x.can_be_relabelled for x in sides.values()) else (False,)
            matrices = [crossing.matrix_of(sides, "all", relabel) for relabel in ways]
        except Error as error:
            yield f"There is no cross-play for {name}. {error}"
            continue
        side, score = 1.6 + 0.12 * len(matrices[0]), matrices[0].attrs["score"]
        low, high = (0, 1) if score == "accuracy" else (np.nanmin(matrices), np.nanmax(matrices))
        figure, axes = style.panels(len(ways), len(ways), (side, side), (1.8, 1.0))
        for ax, matrix, title in zip(axes, matrices, ("As sent", "Relabelled"), strict=False):
            image = ax.imshow(matrix.to_numpy(), vmin=low, vmax=high, cmap="viridis")
            places, names = np.arange(len(matrix)), list(matrix.index)
            ax.set_xticks(places, names, rotation=90, fontsize=6)
            ax.set_yticks(places, names if ax is axes[0] else [""] * len(names), fontsize=6)
            ax.set(title=title, xlabel="Listener", ylabel="Speaker")
        figure.colorbar(image, ax=axes, shrink=0.7, label=score.capitalize())
        some = f" These are the first {_MOST_RUNS} runs." if len(runs) > _MOST_RUNS else ""
        caption = (
            f"Each cell shows how well one run's speaker does with one run's listener in "
            f"{name}, on {matrices[0].attrs['objects']}.{some}"
        )
        if len(ways) > 1:
            caption += " On the right, the symbols are first renamed to suit the listener."
        yield Picture(f"cross_play_{number}" if number else "cross_play", caption, figure)
