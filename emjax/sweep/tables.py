"""The tables that a sweep prints: its plan and its summary."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from emjax.analysis.statistics import estimate
from emjax.support.errors import Error
from emjax.support.files import readable
from emjax.support.terminal import count, decimals_for, duration, render
from emjax.sweep.grid import Row, Sweep, rank
from emjax.sweep.machine import Machine, Placement
from emjax.sweep.outline import StoredColumns
from emjax.sweep.plan import Group
from emjax.sweep.timing import Forecast

TOP = 10
SERIES = re.compile(r"(?P<measure>\w+)_by_(?P<against>\w+)\.(?P<place>\d+)")
"""A column with such a name is one point of a figure, and is left out of summaries."""
_MOST_PARTS = 12
_MOST_GENERATIONS = 10  # in the summary; a longer chain is thinned out


def top(rows: Sequence[Row], column: str) -> list[Row]:
    """The best rows. A run that holds nothing out has no score to be selected by."""
    scored = (row for row in rows if row.get(column) is not None)
    return sorted(scored, key=lambda row: -row[column])[:TOP]


def has_selection(rows: Sequence[Row], column: str | None) -> bool:
    """Whether a setting has so many runs with a score in `column` that its best are shown too."""
    return column is not None and len(rows) > len(top(rows, column)) == TOP


def cell(runs: Sequence[Row], column: str) -> str:
    """What a table has for one setting. Those that `reached` their goal are counted."""
    values = [run[column] for run in runs if run["status"] == "ok" and run.get(column) is not None]
    if column == "reached" and values:
        return f"{sum(values)} of {len(runs)}"
    return estimate(values, digits=0 if column == "steps_to_reach" else decimals_for(*values))


class ResultsLayout(NamedTuple):
    """What a table of results has.

    Attributes:
        columns: those of its experiment.
        varied: the settings that vary.
        own_results: the columns that a user has added.
    """

    columns: StoredColumns
    varied: list[str]
    own_results: list[str]

    def shown(self, rows: Sequence[Row]) -> dict[str, str]:
        """The columns that a summary of these rows has, with their titles."""
        optional = dict(self.columns.extras) | {name: name for name in self.own_shown(rows)}
        extras = {n: x for n, x in optional.items() if any(r.get(n) is not None for r in rows)}
        return dict(self.columns.headline) | extras

    def own_shown(self, rows: Sequence[Row]) -> list[str]:
        """The added columns that are worth a place in a summary or a figure of these rows.

        One agent's part of a score, such as reward.scout, is so only if it differs from the whole,
        and if there are few such parts.
        """

        def differs(name: str) -> bool:
            whole = name.partition(".")[0]
            known = (row for row in rows if None not in (row.get(name), row.get(whole)))
            return not all(math.isclose(row[name], row[whole], rel_tol=1e-5) for row in known)

        own = [name for name in self.own_results if not SERIES.fullmatch(name)]
        parts = [name for name in own if name.partition(".")[0] in self.columns.results]
        shown = list(filter(differs, parts))
        return [x for x in own if x not in parts] + (shown if len(shown) <= _MOST_PARTS else [])

    def check_column(self, name: str, wanted: str = "a column") -> None:
        """Refuses a name that is not one of the numeric results."""
        if name not in (columns := [*self.columns.results, *self.own_results]):
            raise Error(
                f"{name!r} is not {wanted} of the results. The columns are {', '.join(columns)}."
            )

    def check_plot(self, column: str, against: str) -> None:
        if against == "step":  # Only the curves themselves say which columns they have.
            return
        self.check_column(column)
        if against not in (*self.columns.specs, *self.varied, "seed"):
            self.check_column(against, "a setting or a column")


def summary(layout: ResultsLayout, rows: Sequence[Row]) -> str:
    parts = summaries(layout, rows)
    return (
        "\n\n".join(f"{caption}\n\n{render(*table)}" for caption, *table in parts) or "No results"
    )


def summaries(layout: ResultsLayout, rows: Sequence[Row]) -> list[tuple[Any, ...]]:
    """(caption, headers, rows) for all seeds, and then perhaps for the paper's selection."""
    if not rows:
        return []
    keys, specs = layout.varied, layout.columns.specs
    headline, select_by = layout.shown(rows), layout.columns.select_by
    settings = defaultdict(list)
    if (last := max(row.get("generation", 1) for row in rows)) > 1:
        keys = [*keys, "generation"]
        spacing = math.ceil(last / _MOST_GENERATIONS)
        rows = [r for r in rows if r["generation"] in (1, last) or r["generation"] % spacing == 0]
    for row in sorted(rows, key=lambda row: rank(specs, ((name, row[name]) for name in keys))):
        settings[tuple(row[name] for name in keys)].append(row)

    def scores(runs: list[Row]) -> list[str]:
        return [cell(runs, name) for name in headline]

    everyone, best = [], []
    for setting, runs in settings.items():
        ok = [run for run in runs if run["status"] == "ok"]
        everyone.append([*setting, len(runs), len(runs) - len(ok), *scores(runs)])
        if select_by and has_selection(ok, select_by):
            best.append([*setting, *scores(top(ok, select_by))])

    caption = "Each score is the mean over all seeds that did not diverge, with its 95% interval"
    parts = [(caption, [*keys, "runs", "diverged", *headline.values()], everyone)]
    if select_by and best:
        caption = (
            f"These are the best {TOP} seeds by {headline[select_by]}. As in the paper, they are "
            "selected on the test set"
        )
        parts.append((caption, [*keys, *headline.values()], best))
    return parts


def overview(sweep: Sweep, machine: Machine, groups: Sequence[Group]) -> str:
    def place(placement: Placement) -> Hashable:
        """All of a CPU's cores run the same code, and each set of accelerators has its own."""
        return (placement.width, placement.host) if machine.is_cpu else placement

    compilations = {(x, place(group.placement)) for group in groups for x in group.compilations}
    return (
        f"{count(len(sweep.jobs) * len(sweep.seeds), 'run')}: "
        f"{count(len(sweep.jobs), 'setting')} x {count(len(sweep.seeds), 'seed')}, "
        f"in {count(len(groups), 'group')} with {count(len(compilations), 'compilation')}, "
        f"on {count(machine.devices, f'{machine.platform} device')}"
    ) + f" in each of {machine.processes} processes" * (machine.processes > 1)


def dry_run(sweep: Sweep, machine: Machine, groups: Sequence[Group], time: Forecast) -> str:
    scaled = f", scaled from {time.timed} of the compilations" * (time.timed < time.compilations)
    needs = {run.setting: group.footprint for group in groups for run in group.runs}
    seeds = f"{sweep.seeds[0]} to {sweep.seeds[-1]}"
    rows = []
    for index, job in enumerate(sweep.jobs):
        varied = (job.settings.columns()[name] for name in sweep.varied)
        rows.append([index, *varied, seeds, readable(needs[index].alone)])
    columns = sweep.jobs[0].settings.columns()
    fixed = " ".join(
        f"--{name}={values[0]}"
        for name, values in sweep.axes.items()
        if len(values) == 1 and columns[name] is not None
    )
    return (
        f"{overview(sweep, machine, groups)}\n\n"
        f"{render(['setting', *sweep.varied, 'seeds', 'memory for a run'], rows)}\n\n"
        f"All with {fixed}\n\n"
        f"The largest group needs about {readable(max(group.bytes for group in groups))} of "
        f"memory, and there is {readable(machine.memory)}.\n"
        f"Training from the start takes about {duration(time.seconds)}, as timed just now{scaled}. "
        "Compiling, evaluating and saving add to that, and runs that stop early take from it."
    )
