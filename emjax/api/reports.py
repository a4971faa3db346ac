"""`emjax.report` and `emjax.plot`, which draw what sweeps have stored."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from emjax.api.opening import OPENER
from emjax.api.results import Results
from emjax.reporting import plots
from emjax.reporting.options import ReportOptions
from emjax.reporting.reading import read_studies
from emjax.reporting.report import write
from emjax.support import files, notebooks
from emjax.support.errors import Error


def report(*workdirs: str | os.PathLike[str], **options: Any) -> Path:
    """Writes report.html, and its figures and tables in report/, into the first of `workdirs`.

    It gives the page's path, which a notebook shows as the page.

    Args:
        *workdirs: of sweeps, finished or not. Those with the same scores are compared.
        **options: the command's flags `seed`, `languages`, `plot`, `compare` and `cross_play`, and
            `figures`, which is a dict of functions like an experiment's `figures()`.
    """
    own = options.pop("figures", None) or {}
    if not (
        isinstance(own, Mapping) and all(isinstance(n, str) and callable(x) for n, x in own.items())
    ):
        raise Error("figures must be a dict from names to functions of (axes, results).")
    flags = ReportOptions.of(options)
    if not workdirs:
        raise Error("Give a work directory.")
    studies, folder = read_studies(workdirs, OPENER), files.locate(workdirs[0])
    path = write([Results._of_study(study, folder) for study in studies], flags, own)
    return path if files.in_bucket(path) else notebooks.Page(path)


def plot(
    results: Results | str | os.PathLike[str], column: str, against: str, axes: Any = None
) -> Any:
    """Draws one result against a setting, and gives the matplotlib figure.

    Args:
        results: what `emjax.train` gave, or a work directory.
        column: a numeric column of the results, which may be a user's own.
        against: a setting, "generation", or another such column. Unless it is "generation", each
            run is drawn in its latest. With "step" it draws the learning curves of any `column`
            of curves.csv.
        axes: matplotlib's, to draw on. By default there is a new figure.
    """
    results = results if isinstance(results, Results) else Results.of(results)
    return plots.plot(results, column, against, axes)
