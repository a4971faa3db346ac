"""A study: the runs of some sweeps, as a list of conditions to compare."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emjax.store.fingerprints import Fingerprint
from emjax.store.opening import Opener
from emjax.store.outcome import Outcome, digest_of_held_out
from emjax.support.errors import Error
from emjax.support.floats import short_float
from emjax.support.legend import Legend
from emjax.support.settings import Spec
from emjax.sweep import grid
from emjax.sweep.grid import Row, ordered
from emjax.sweep.outline import StoredColumns
from emjax.sweep.tables import ResultsLayout

MOST_DRAWN = 48  # settings in a figure
FEW_DRAWN = 6  # of a larger grid
_ACCURACIES = (
    "train_acc",
    "val_acc",
    "gen_acc",
    "holdout_acc",
    "holdout_acc_discrete",
    "weighted_acc",
)


def generation_of(row: Row) -> int:
    """A game without generations has just the first."""
    return int(row.get("generation") or 1)


def is_number(value: Any) -> bool:
    """A measure is None where it does not apply, and NaN where it is undefined."""
    return value is not None and not math.isnan(value)


@dataclasses.dataclass(eq=False)
class StoredRun:
    """A run at the end of a generation."""

    row: Row
    outcome: Outcome
    stored_digest: str | None = None

    @functools.cached_property
    def held_out(self) -> str | None:
        """A digest of the objects that it held out, or None if nothing says which those were."""
        if self.stored_digest is None and self.outcome.has_language():
            return digest_of_held_out(self.outcome.language())
        return self.stored_digest

    @functools.cached_property
    def chance(self) -> float | None:
        """The accuracy of guessing, in a game where that is the same in every round."""
        try:
            found = self.outcome.trials().get("chance")
        except Error:  # The report says so where it shows the run.
            return None
        return None if found is None else short_float(found[()])


@dataclasses.dataclass(eq=False)
class Condition:
    """One setting, with its runs.

    Attributes:
        legend: the names in its meanings.
        left_out: the files and the like that it could have been given, and was not.
        code: what trained them, or None in a work directory that does not say.
        is_overtaken: whether these are runs whose budget has been raised since they had these
            results. Another condition has the same runs, as unfinished ones.
    """

    settings: dict[str, Any]
    legend: Legend
    left_out: set[str]
    eval_every: int
    code: Fingerprint | None = None
    is_overtaken: bool = False
    seeds: set[int] = dataclasses.field(default_factory=set)  # finished or not
    trained: list[StoredRun] = dataclasses.field(default_factory=list)
    curves: list[Row] = dataclasses.field(default_factory=list)
    label: str = ""
    number: int = 0  # It names the files of its figures. In one sweep, it is the setting's number.

    @property
    def generation(self) -> int | None:
        """The latest that has results."""
        return max((t.row.get("generation", 0) for t in self.trained), default=0) or None

    def at(self, generation: int | None) -> list[StoredRun]:
        return [t for t in self.trained if t.row.get("generation") == generation]

    def ok(self, generation: int | None = None) -> list[StoredRun]:
        """The runs that did not diverge, by default in the latest generation."""
        return [t for t in self.at(generation or self.generation) if t.row["status"] == "ok"]

    def values(self, column: str, generation: int | None = None) -> dict[int, float]:
        """By seed, where they are defined."""
        rows = (t.row for t in self.ok(generation))
        return {row["seed"]: row[column] for row in rows if is_number(row.get(column))}

    def chance(self, column: str) -> float | None:
        """What guessing would score in a column, or None if it is no accuracy or nothing says."""
        if column not in _ACCURACIES or not self.ok():
            return None
        measured = self.values("train_chance" if column == "train_acc" else "chance")
        return statistics.fmean(measured.values()) if measured else self.ok()[0].chance

    @property
    def unfinished(self) -> int:
        return (
            0
            if self.is_overtaken
            else len(self.seeds) - len(self.at(self.settings.get("generations") or self.generation))
        )

    def value(self, name: str) -> Any:
        """A setting's value, or None where others rule it out. "Not given" is a value too."""
        return "" if name in self.left_out else self.settings[name]


class Study(NamedTuple):
    columns: StoredColumns
    workdirs: dict[Path, str]  # with their names on the page
    conditions: list[Condition]
    varied: list[str]  # the settings in which the conditions differ
    own_results: list[str]  # the result columns that a user has added
    figures: dict[tuple[str, str], Any]  # by experiment and name, or None without the class
    opener: Opener

    @property
    def generational(self) -> bool:
        return any(
            (condition.settings.get("generations") or 1) > 1 for condition in self.conditions
        )

    @property
    def held_out(self) -> str:
        """The column of held-out accuracy, or of training accuracy if nothing was held out."""
        name = self.columns.held_out
        rows = [row for c in self.conditions for row in (*c.curves, *(t.row for t in c.ok()))]
        is_measured = not rows or any(row.get(name) is not None for row in rows)
        return name if is_measured else (*self.columns.plotted, "train_acc")[0]

    @property
    def accuracies(self) -> list[str]:
        """The columns whose learning curves are drawn."""
        plotted = self.columns.plotted or ("train_acc", self.held_out)
        return list(
            dict.fromkeys(self.held_out if x == self.columns.held_out else x for x in plotted)
        )

    @property
    def structure(self) -> list[str]:
        """The column that says how compositional a language is, if the game has one."""
        return [name for name in ("topsim",) if name in self.columns.results]

    @property
    def series(self) -> str | None:
        """The setting that colour stands for: the one that a paper is about, if it varies."""
        preferred = [name for name in ("experiment", "attention", "method") if name in self.varied]
        return next(iter(preferred + self.varied[::-1]), None)

    def drawn(self, having: Callable[[Condition], Any] = Condition.ok) -> list[Condition]:
        """Too many for a figure are thinned out evenly, so that their results choose none."""
        found = [condition for condition in self.conditions if having(condition)]
        if len(found) <= MOST_DRAWN:
            return found
        return [found[round(place)] for place in np.linspace(0, len(found) - 1, FEW_DRAWN)]

    @property
    def layout(self) -> ResultsLayout:
        return ResultsLayout(self.columns, self.varied, self.own_results)

    @property
    def rows(self) -> list[Row]:
        """The rows of results, in the order of results.csv, which is that of any cases."""
        numbered = sorted(self.conditions, key=lambda condition: condition.number)
        return [t.row | _of_sweep(c) for c in numbered for t in c.trained]

    def up_to(self, generation: int | None) -> "Study":
        """This study without the results of later generations, or with None as it is."""
        if generation is None:
            return self

        def earlier(condition: Condition) -> Condition:
            kept = [t for t in condition.trained if generation_of(t.row) <= generation]
            return dataclasses.replace(condition, trained=kept)

        return self._replace(conditions=list(map(earlier, self.conditions)))


def _of_sweep(condition: Condition) -> Row:
    """The column that tells sweeps apart, where their settings do not."""
    return {name: x for name, x in condition.settings.items() if name == "sweep"}


def varied_settings(specs: dict[str, Spec], conditions: list[Condition]) -> list[str]:
    def differs(name: str) -> bool:
        return len({condition.value(name) for condition in conditions} - {None}) > 1

    names = ["experiment", *ordered(specs, specs), "sweep"]
    return [name for name in names if name in conditions[0].settings and differs(name)]


def labels(
    conditions: Sequence[Condition], names: Sequence[str], specs: dict[str, Spec]
) -> dict[Condition, str]:
    """Each condition's values for the settings with these `names`, in words."""
    points = [{name: condition.settings[name] for name in names} for condition in conditions]
    return dict(zip(conditions, grid.labels(points, specs), strict=True))
