"""The tables that a sweep prints: its plan and its summary."""

from __future__ import annotations

import io
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from emjax.sweep.files import readable
from emjax.sweep.grid import Sweep
from emjax.sweep.progress import duration
from emjax.sweep.records import Row

if TYPE_CHECKING:
    from emjax.sweep.placement import Machine
    from emjax.sweep.plan import Group
    from emjax.sweep.timing import Forecast

TOP = 10
_MOST_GENERATIONS = 10  # in the summary; a longer chain is thinned out


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval by Student's t. Undefined is NaN."""
    from scipy.special import stdtrit

    if (n := len(values)) < 2:
        return (values[0] if values else math.nan), math.nan
    spread = stdtrit(n - 1, 0.975) * statistics.stdev(values) / math.sqrt(n)
    return statistics.fmean(values), float(spread)


def estimate(values: Sequence[float]) -> str:
    """The mean and interval as text, saying so if some values were undefined and left out."""
    defined = [value for value in values if not math.isnan(value)]
    mean, spread = mean_interval(defined)
    if not defined:
        return "-"
    text = f"{mean:.3f}" if math.isnan(spread) else f"{mean:.3f} ± {spread:.3f}"
    return text if len(defined) == len(values) else f"{text} (n={len(defined)})"


def render(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Markdown, so that it reads well in a terminal and pastes into a document."""
    table = Table(*headers, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*("-" if cell is None else str(cell) for cell in row))
    text = io.StringIO()
    Console(
        file=text, width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False
    ).print(table)
    return "\n".join(line for line in text.getvalue().splitlines() if line.strip())


def top(rows: Sequence[Row], column: str) -> list[Row]:
    return sorted(rows, key=lambda row: -row[column])[:TOP]


def summary(sweep: Sweep, rows: Sequence[Row]) -> str:
    parts = summaries(sweep.experiment, sweep.varied, rows)
    return "\n\n".join(f"{caption}\n\n{render(*table)}" for caption, *table in parts)


def summaries(experiment: Any, keys: list[str], rows: Sequence[Row]) -> list[tuple[Any, ...]]:
    """(caption, headers, rows) for all seeds, and then perhaps for the paper's selection."""
    extras = {n: x for n, x in experiment.extras.items() if any(r[n] is not None for r in rows)}
    headline, select_by = experiment.headline | extras, experiment.select_by
    settings = defaultdict(list)
    if (last := max(row.get("generation", 1) for row in rows)) > 1:
        keys = [*keys, "generation"]
        spacing = math.ceil(last / _MOST_GENERATIONS)
        rows = [r for r in rows if r["generation"] in (1, last) or r["generation"] % spacing == 0]
    for row in rows:
        settings[tuple(row[name] for name in keys)].append(row)

    def scores(runs: list[Row]) -> list[str]:
        return [estimate([run[name] for run in runs if run[name] is not None]) for name in headline]

    everyone, best = [], []
    for setting, runs in settings.items():
        ok = [run for run in runs if run["status"] == "ok"]
        everyone.append([*setting, len(runs), len(runs) - len(ok), *scores(ok)])
        if select_by and len(ok) > TOP:
            best.append([*setting, *scores(top(ok, select_by))])

    caption = "All seeds: the mean and its 95% interval, over the runs that did not diverge"
    parts = [(caption, [*keys, "runs", "diverged", *headline.values()], everyone)]
    if best:
        caption = (
            f"The best {TOP} by {headline[select_by]} (as in the paper: selected on the test set)"
        )
        parts.append((caption, [*keys, *headline.values()], best))
    return parts


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def overview(sweep: Sweep, machine: Machine, groups: Sequence[Group]) -> str:
    families = {group.family for group in groups}
    return (
        f"{count(len(sweep.points) * len(sweep.seeds), 'run')}: "
        f"{count(len(sweep.points), 'setting')} x {count(len(sweep.seeds), 'seed')}, "
        f"in {count(len(groups), 'group')} with {count(len(families), 'compilation')}, "
        f"on {count(machine.devices, f'{machine.platform} device')}"
    ) + f" in each of {machine.processes} processes" * (machine.processes > 1)


def dry_run(sweep: Sweep, machine: Machine, groups: Sequence[Group], time: Forecast) -> str:
    scaled = f", scaled from {time.timed} of the compilations" * (time.timed < time.families)
    needs = {run.setting: group.family.footprint for group in groups for run in group.runs}
    seeds = f"{sweep.seeds[0]} to {sweep.seeds[-1]}"
    rows = []
    for index, point in enumerate(sweep.points):
        varied = (point.columns()[name] for name in sweep.varied)
        rows.append([index, *varied, seeds, readable(needs[index].alone)])
    columns = sweep.points[0].columns()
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
