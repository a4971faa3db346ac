"""Writes docs/reproduction.md and docs/studies.md, from templates and the tables in results/.

python -m reproduction.page
"""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from scipy import stats

from emjax.analysis.statistics import SIGNIFICANCE, Comparison, compare, estimate, mean_interval
from emjax.catalog.ilm_grammar import ILMGrammar
from emjax.support import command
from emjax.sweep import tables
from reproduction import sweeps

DOCS = Path(__file__).parent.parent / "docs"
PAGES = {"page.md": DOCS / "reproduction.md", "studies.md": DOCS / "studies.md"}  # By template.
PERKINS_RUNS = 3  # His logs mostly list three for a figure, though his paper says five.


@dataclass(frozen=True)
class Runs:
    """Rows of results. `runs(arch="lstm")` selects some, and `runs.topsim` is an estimate."""

    rows: list[dict[str, str]]
    unit: tuple[str, ...] = ("seed",)  # runs that agree on these are averaged, and count as one

    def __call__(self, **wanted: Any) -> "Runs":
        rows = [row for row in self.rows if all(row[n] == str(x) for n, x in wanted.items())]
        if not rows:
            raise LookupError(f"no run has {wanted}")
        return Runs(rows, self.unit)

    def __getitem__(self, column: str) -> str:
        return estimate(list(self.values(column).values()))

    def values(self, column: str) -> dict[tuple[str, ...], float]:
        units = defaultdict(list)
        for row in self.rows:
            if not math.isnan(value := float(row[column])):
                units[tuple(row[name] for name in self.unit)].append(value)
        return {unit: statistics.fmean(values) for unit, values in units.items()}

    def above(self, column: str, bar: float) -> bool:
        """Whether the whole interval is."""
        mean, spread = mean_interval(list(self.values(column).values()))
        return mean - spread > bar

    def below(self, column: str, bar: float) -> bool:
        mean, spread = mean_interval(list(self.values(column).values()))
        return mean + spread < bar

    def count(self, column: str, least: float) -> int:
        return sum(float(row[column]) >= least for row in self.rows)

    def correlation(self, a: str, b: str) -> str:
        """Spearman's, over single runs."""
        columns = ([float(row[name]) for row in self.rows] for name in (a, b))
        return f"{stats.spearmanr(*columns).statistic:.2f}"

    def association(self, a: str, b: str) -> str:
        """Spearman's correlation over single runs, with a 95% interval by the bootstrap."""
        columns = [[float(row[name]) for row in self.rows] for name in (a, b)]
        low, high = stats.bootstrap(
            columns,
            lambda *x: stats.spearmanr(*x).statistic,
            n_resamples=999,
            paired=True,
            method="percentile",
            random_state=0,
        ).confidence_interval
        return f"{self.correlation(a, b)} ({low:.2f} to {high:.2f})"

    def within(self, setting: str, *columns: str) -> "Runs":
        """The same runs, with `columns` less their mean over the runs that share `setting`."""

        def centred(row: dict[str, str], column: str) -> str:
            alike = self(**{setting: row[setting]}).rows
            return str(float(row[column]) - statistics.fmean(float(x[column]) for x in alike))

        return Runs([row | {x: centred(row, x) for x in columns} for row in self.rows], self.unit)

    def gains(self, *columns: str) -> "Runs":
        """The runs with attention, with `columns` less those of the same run without it."""
        names = list(self.rows[0])
        shared = [name for name in names[: names.index("seed") + 1] if name != "attention"]
        plain = self(attention="none").rows

        def gain(row: dict[str, str]) -> dict[str, str]:
            # A setting is empty where it does not apply.
            (twin,) = (x for x in plain if all(x[name] in (row[name], "") for name in shared))
            return row | {name: str(float(row[name]) - float(twin[name])) for name in columns}

        return Runs([gain(row) for row in self(attention="both").rows], self.unit)

    def each(self, column: str) -> str:
        return ", ".join(f"{x:.2f}" for x in self.values(column).values())

    def span(self, column: str, digits: int = 0) -> str:
        values = self.values(column).values()
        return " to ".join(f"{x:,.{digits}f}" for x in sorted({min(values), max(values)}))

    def beside(self, column: str, published: str) -> str:
        """The estimate, in bold if Welch's test tells it from one of Perkins's, such as 1 ± 0.5.

        His ± is NumPy's default deviation of his runs, over the root of their number.
        """
        mean, error = map(float, published.split("±"))
        theirs = mean, error * PERKINS_RUNS / math.sqrt(PERKINS_RUNS - 1), PERKINS_RUNS
        own = list(self.values(column).values())
        if len(own) < 2:
            return self[column]
        ours = statistics.fmean(own), statistics.stdev(own), len(own)
        differs = stats.ttest_ind_from_stats(*ours, *theirs, equal_var=False).pvalue < SIGNIFICANCE
        return f"**{self[column]}**" if differs else self[column]

    def joined(self, other: "Runs") -> "Runs":
        return Runs([*self.rows, *other.rows], self.unit)

    def first(self, seeds: int) -> "Runs":
        kept = sorted({int(row["seed"]) for row in self.rows})[:seeds]
        return Runs([row for row in self.rows if int(row["seed"]) in kept], self.unit)

    def top(self) -> "Runs":
        """The paper's selection. These runs pair with no others."""
        ranked = [row | {"gen_acc": float(row["gen_acc"])} for row in self.rows]
        best: Any = tables.top(ranked, "gen_acc")
        return Runs([row | {"rank": str(rank)} for rank, row in enumerate(best)], ("rank",))

    def less(self, other: "Runs", column: str, their_column: str | None = None) -> Comparison:
        ours, theirs = self.values(column), other.values(their_column or column)
        paired = self.unit == ("seed",)
        units = [unit for unit in ours if unit in theirs]
        return compare([theirs[u] for u in units], [ours[u] for u in units], paired)


def _shown(value: Any) -> Any:
    if isinstance(value, Comparison):
        spread = value.high - value.difference  # One seed has none.
        return f"{value.difference:+.3f}" + ("" if math.isnan(spread) else f" ± {spread:.3f}")
    return value


def verdict(*conditions: bool | Comparison) -> str:
    """A difference counts if its whole interval is above 0."""
    met = (c.low > 0 if isinstance(c, Comparison) else c for c in conditions)
    return "Holds" if all(met) else "**Does not hold**"


def finding(*differences: Comparison) -> str:
    if all(d.low > 0 for d in differences):
        return "Holds"
    return "The reverse" if all(d.high < 0 for d in differences) else "Not shown"


def _grammars() -> Runs:
    """The default chains of `ilm_grammar`. They take seconds, so no table is kept."""
    chains, rows = ILMGrammar(), []
    columns = ("seed", "generation", "rules", "expressed", "topsim", "uniqueness")
    for seed in range(chains.seeds):
        snapshots = list(chains.run(seed))
        for generation in (0, chains.generations):
            values = (seed, generation, *snapshots[generation].scores(len(chains.meanings)))
            rows.append(dict(zip(columns, map(str, values), strict=True)))
    return Runs(rows)


def render(name: str) -> str:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=_shown,
    )
    stored = {name: sweeps.read(name) for name in sweeps.COMMANDS}
    template = environment.from_string(Path(__file__).with_name(name).read_text("utf-8"))
    return template.render(
        {name: Runs(rows) for name, (_, rows) in stored.items()},
        commands={name: made_by for name, (made_by, _) in stored.items()},
        studies={*sweeps.STUDIES, *sweeps.EXAMPLES},
        grammars=_grammars,
        verdict=verdict,
        finding=finding,
    )


def write() -> str:
    for template, page in PAGES.items():
        page.write_text(render(template), "utf-8")
    return f"Wrote {' and '.join(map(str, PAGES.values()))}"


if __name__ == "__main__":
    command.run(__doc__, {}, write)
