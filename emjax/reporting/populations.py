"""The report's figures of who understands whom: within a population, and between runs."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from emjax.errors import Error
from emjax.reporting import curves, style
from emjax.reporting.choosing import by_setting
from emjax.reporting.crossing import cross_play
from emjax.reporting.page import Picture
from emjax.reporting.results import Results
from emjax.reporting.study import Condition, Study
from emjax.sweep.tables import SERIES

_MOST_RUNS = 24


def series(study: Study) -> Iterator[Picture]:
    """Columns such as agreement_by_distance.2, against the number in their names."""
    found: dict[str, dict[str, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for match in filter(None, map(SERIES.fullmatch, study.own_results)):
        found[match["against"]][match["measure"]][int(match["place"])] = match[0]
    for against, measures in found.items():
        names = [name for own in measures.values() for name in own.values()]

        def points(
            condition: Condition, measure: str, columns: dict[str, dict[int, str]] = measures
        ) -> curves.Series:
            return {
                x: list(condition.values(name).values()) for x, name in columns[measure].items()
            }

        if conditions := study.drawn(lambda c, names=names: any(map(c.values, names))):  # type: ignore[misc]
            figure = curves.bands(
                study, conditions, list(measures), style.title_of(against), points
            )
            yield Picture(f"by_{against}", f"By {against}: {curves.BANDS}", figure)


def between_runs(study: Study) -> Iterator[Picture | str]:
    for number, (path, name) in enumerate(study.workdirs.items()):
        results = Results.of(path)
        latest = by_setting(results.rows, results._layout.varied).values()
        runs = [row["run"] for own in latest for row in own if row["status"] == "ok"]
        try:
            matrices = [cross_play(path, runs=runs[:_MOST_RUNS], relabel=x) for x in (False, True)]
        except Error as error:
            yield f"There is no cross-play for {name}. {error}"
            continue
        side = 1.6 + 0.12 * len(matrices[0])
        figure, axes = style.panels(2, 2, (side, side), (1.8, 1.0))
        for ax, matrix, title in zip(axes, matrices, ("As sent", "Relabelled"), strict=True):
            image = ax.imshow(matrix.to_numpy(), vmin=0, vmax=1, cmap="viridis")
            places, names = np.arange(len(matrix)), list(matrix.index)
            ax.set_xticks(places, names, rotation=90, fontsize=6)
            ax.set_yticks(places, names if ax is axes[0] else [""] * len(names), fontsize=6)
            ax.set(title=title, xlabel="Listener", ylabel="Speaker")
        figure.colorbar(image, ax=axes, shrink=0.7, label="Accuracy")
        some = f" These are the first {_MOST_RUNS} runs." if len(runs) > _MOST_RUNS else ""
        caption = (
            f"Cross-play in {name}: each run's speaker with each run's listener, on "
            f"{matrices[0].attrs['objects']}. On the right, the symbols are first renamed to suit "
            f"the listener.{some}"
        )
        yield Picture(f"cross_play_{number}" if number else "cross_play", caption, figure)
