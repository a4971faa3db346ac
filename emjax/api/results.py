"""`emjax.Results` and `emjax.cross_play`, which read what sweeps have stored."""

import os
from collections.abc import Sequence
from typing import Any, Self

from emjax.api.opening import OPENER
from emjax.reporting.crossing import OBJECTS, matrix_of, sides_of
from emjax.reporting.reading import read_study
from emjax.reporting.results import BaseResults
from emjax.support import files
from emjax.support.errors import Error


class Results(BaseResults):
    """What a sweep found. Printing it shows the summary, and so does a notebook."""

    @classmethod
    def of(cls, *workdirs: str | os.PathLike[str]) -> Self:
        """The results so far in some work directories, of any experiments. Nothing is trained."""
        if not workdirs:
            raise Error("Give a work directory.")
        return cls._of_study(read_study(workdirs, OPENER), files.locate(workdirs[0]))


def cross_play(
    workdir: str | os.PathLike[str],
    *,
    objects: str = "all",
    relabel: bool | str = False,
    runs: Sequence[str] | None = None,
    data: Any = None,
) -> Any:
    """The accuracy of each run's speaker (a row) with each run's listener, as a pandas DataFrame.

    The speaker says what its stored language has. A pair of runs with other objects, or with
    messages of another shape, has NaN. `attrs["objects"]` says which objects were used.

    In episodes it is the reward when the row's speaker joins the rest of the column's team.

    Args:
        workdir: a sweep's work directory. Each run counts in its latest generation.
        objects: "all", or those that the listener's run has as "train" or as "held_out".
        relabel: True first renames the speaker's symbols to suit the listener. With "places", each
            place of a message may have a renaming of its own.
        runs: the names of the runs, if not all that did not diverge.
        data: for a sweep on your own features, the data that `emjax.build` gives for them.
    """
    if objects not in OBJECTS:
        raise Error(f"objects={objects!r} is unknown: choose from {', '.join(OBJECTS)}.")
    if relabel not in (False, True, "places"):
        raise Error(f"relabel={relabel!r} must be True, False or 'places'.")
    return matrix_of(sides_of(Results.of(workdir), runs, objects, data), objects, relabel)
