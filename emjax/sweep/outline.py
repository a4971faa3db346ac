"""What a sweep's tables have, in a form that needs no experiment's class once it is stored."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from emjax.job import Job
from emjax.support.legend import Legend
from emjax.support.settings import Spec
from emjax.sweep.grid import Row, Sweep

_RULES = ("choices", "optional", "raisable")  # What a table needs to know of a setting.


class StoredColumns(NamedTuple):
    """The columns of one experiment's results.

    Attributes:
        name: that of the experiment.
        results, headline, extras, held_out, select_by, plotted: as in `ResultColumns`.
        specs: each stored setting's.
    """

    name: str
    specs: dict[str, Spec]
    results: tuple[str, ...]
    headline: Mapping[str, str]
    extras: Mapping[str, str]
    held_out: str
    select_by: str | None
    plotted: Sequence[str] = ()

    @property
    def validation(self) -> str:
        """The column by which settings are chosen."""
        return "val_reward" if "val_reward" in self.results else "val_acc"

    def joined(self, other: "StoredColumns") -> "StoredColumns":
        """The columns of both experiments' results, in one table."""
        specs = self.specs | {name: x for name, x in other.specs.items() if name not in self.specs}
        for name in self.specs.keys() & other.specs.keys():
            choices = tuple(dict.fromkeys(specs[name].choices + other.specs[name].choices))
            specs[name] = dataclasses.replace(specs[name], choices=choices)
        return self._replace(
            name=" and ".join(dict.fromkeys([*self.name.split(" and "), other.name])),
            specs=specs,
            results=tuple(dict.fromkeys(self.results + other.results)),
            headline={**self.headline, **other.headline},
            extras={**self.extras, **other.extras},
            select_by=self.select_by if self.select_by == other.select_by else None,
        )


class Point(NamedTuple):
    """One point of a sweep.

    Attributes:
        values: of its settings. One that does not apply is None, and one that is not given is "".
        legend: the names in its meanings.
    """

    values: Row
    legend: Legend

    def columns(self, specs: Mapping[str, Spec]) -> Row:
        """The point's values, as a row of results has them."""
        return {n: None if x == "" and specs[n].optional else x for n, x in self.values.items()}


class Outline(NamedTuple):
    """A sweep, as its results and its report need it.

    Attributes:
        own_results: the result columns that a user's scores, metrics or game have added.
        figures: the names of the user's own figures, which only their class can draw.
    """

    columns: StoredColumns
    settings: list[Point]
    own_results: list[str]
    figures: list[str]

    @classmethod
    def of(
        cls, sweep: Sweep, scores: Iterable[str] = (), unused: Collection[str] = ()
    ) -> "Outline":
        """`scores` has the names in its evaluations, and `unused` the settings with no effect."""
        first, specs = sweep.jobs[0].columns, sweep.jobs[0].settings.stored_specs
        kept = {
            n: Spec("", "", **{x: getattr(spec, x) for x in _RULES}) for n, spec in specs.items()
        }
        titles, chosen = (
            (dict(first.headline), dict(first.extras)),
            (first.held_out, first.select_by),
        )
        columns = StoredColumns(
            sweep.name, kept, first.results, *titles, *chosen, list(first.plotted)
        )
        # A stored sweep may vary one of those, and then it is all that tells its runs apart.
        blank = set(unused) - set(sweep.varied)

        def point(job: Job) -> Point:
            shown = job.settings.applying - blank
            values = {name: job.settings[name] if name in shown else None for name in specs}
            return Point(values, job.measures.legend())

        own = (name for x in sweep.jobs for name in (*x.measures.scores, *x.measures.metrics))
        results = [name for name in dict.fromkeys([*own, *scores]) if name not in first.results]
        figures = dict.fromkeys(name for x in sweep.jobs for name in x.figures)
        return cls(columns, list(map(point, sweep.jobs)), results, list(figures))

    def applicable(self, setting: int) -> Row:
        """The columns of the setting with this number that are not empty."""
        columns = self.settings[setting].columns(self.columns.specs)
        return {name: value for name, value in columns.items() if value is not None}

    def as_json(self) -> dict[str, Any]:
        """A setting has only what differs from the first, and its legend's place among them."""
        first, legends = self.settings[0].values, list[Legend]()
        settings: list[dict[str, Any]] = []
        for values, legend in self.settings:
            legends += [] if legend in legends else [legend]
            own = {name: x for name, x in values.items() if not settings or x != first[name]}
            settings.append({"values": own, "legend": legends.index(legend)})
        specs = self.columns.specs.items()
        rules = {
            name: {x: getattr(spec, x) for x in _RULES if getattr(spec, x)} for name, spec in specs
        }
        return {
            "columns": self.columns._asdict() | {"specs": rules},
            "settings": settings,
            "legends": [[x.attributes, list(map(_shortened, x.values))] for x in legends],
            "own_results": self.own_results,
            "figures": self.figures,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Outline":
        columns, first = stored["columns"], stored["settings"][0]["values"]
        specs = {
            name: Spec("", "", **rules | {"choices": tuple(rules.get("choices", ()))})
            for name, rules in columns["specs"].items()
        }
        legends = [Legend(names, list(map(_whole, values))) for names, values in stored["legends"]]
        return cls(
            StoredColumns(**columns | {"specs": specs, "results": tuple(columns["results"])}),
            [Point(first | x["values"], legends[x["legend"]]) for x in stored["settings"]],
            list(stored["own_results"]),
            list(stored["figures"]),
        )


def _shortened(values: Any) -> Any:
    """Values that are named by their numbers, as millions of rows may be, are only counted."""
    return len(values) if isinstance(values, range) else list(values)


def _whole(values: Any) -> Any:
    return range(values) if isinstance(values, int) else values
