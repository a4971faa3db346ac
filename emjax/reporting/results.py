"""What a sweep found, as rows, as tables for pandas, and as a display for a notebook."""

import dataclasses
import functools
import html
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from emjax.interaction import Language
from emjax.reporting import choosing, pairing
from emjax.reporting.study import Condition, StoredRun, Study
from emjax.reporting.tables import Table, as_latex, as_markdown
from emjax.support import files, notebooks
from emjax.support.errors import Error
from emjax.support.escaping import printable
from emjax.support.settings import refuse_unknown
from emjax.support.terminal import say
from emjax.sweep import tables
from emjax.sweep.grid import Row, rank


@dataclasses.dataclass(frozen=True, repr=False)
class BaseResults:
    """All of `emjax.Results` but `of`, which needs to find classes.

    Attributes:
        workdir: where it is stored.
        rows: those of results.csv.
    """

    workdir: Path
    rows: list[Row]
    _layout: tables.ResultsLayout = dataclasses.field(compare=False)
    _read: Callable[[], Study] = dataclasses.field(compare=False)
    _text: str = ""  # What to show in place of the summary.
    _wrote: bool = False  # Whether this process wrote them.

    @classmethod
    def _of_study(cls, study: Study, workdir: Path) -> Self:
        return cls(workdir, study.rows, study.layout, lambda: study)

    def __repr__(self) -> str:
        return printable(self._text or tables.summary(self._layout, self.rows))

    def _repr_html_(self) -> str:
        if self._text or not self.rows:
            return f"<pre>{html.escape(repr(self))}</pre>"
        parts = tables.summaries(self._layout, self.rows)
        return "".join(notebooks.as_table(*part) for part in parts)

    def where(self, **columns: Any) -> Self:
        """These results, with only the rows that have these values."""
        if self.rows:
            refuse_unknown(columns, self.rows[0])
        rows = [row for row in self.rows if all(row[n] == x for n, x in columns.items())]
        return dataclasses.replace(self, rows=rows)

    def best(
        self, by: str | None = None, within: str | Sequence[str] = (), lowest: bool = False
    ) -> Self:
        """These results, with only the setting whose mean of the column `by` is the best.

        Args:
            by: a column of the results, which should be on the validation side. By default it is
                `val_acc`, or in episodes `val_reward`.
            within: settings, for each of whose values a best setting is chosen.
            lowest: whether less is better.
        """
        self._layout.check_column(by := by or self._layout.columns.validation)
        within = [within] if isinstance(within, str) else list(within)
        refuse_unknown(within, [*self._layout.columns.specs, *self._layout.varied, "experiment"])
        if by.startswith(("gen_acc", "holdout_", "cross_play")):
            say(f"{by} is measured on the test set, so the chosen setting's figure is too high.")
        rows = choosing.best(self.rows, self._layout.varied, by, within, lowest)
        return dataclasses.replace(self, rows=rows)

    @property
    def settings(self) -> list[Row]:
        """Each setting of the `rows`, as its values for those that the sweeps vary."""
        varied = self._layout.varied
        each = (zip(varied, x, strict=True) for x in choosing.by_setting(self.rows, varied))
        return [{name: value for name, value in own if value is not None} for own in each]

    def difference(
        self, column: str, first: Mapping[str, Any], second: Mapping[str, Any]
    ) -> pairing.Difference:
        """The `second` setting's mean of `column` less the `first`'s, with its interval and test.

        `first` and `second` each pick one setting, as the arguments of `where` do.
        """
        self._layout.check_column(column)

        def rows_of(wanted: Mapping[str, Any]) -> list[Row]:
            some = self.where(**wanted)
            if len(settings := some.settings) != 1:
                advice = f" Name its {', '.join(self._layout.varied)}." if settings else ""
                raise Error(
                    f"{dict(wanted)} picks {len(settings)} settings, and needs one.{advice}"
                )
            (rows,) = choosing.by_setting(some.rows, self._layout.varied).values()
            return rows

        sides = rows_of(first), rows_of(second)
        if not ("generation" in first and "generation" in second):
            choosing.check_alike([*sides[0], *sides[1]], self._layout.varied)
        before, after = (list(map(self._run_of, rows)) for rows in sides)
        return pairing.difference(before, after, column)

    def to_latex(self, path: str | os.PathLike[str] = "", columns: Sequence[str] = ()) -> str:
        """A table for a paper, which is also written to any `path`. It needs booktabs.

        Each setting has its seeds, and the mean and 95% interval of each of `columns`.
        """
        return _written(as_latex(self._table(columns)), path)

    def to_markdown(self, path: str | os.PathLike[str] = "", columns: Sequence[str] = ()) -> str:
        """The table of `to_latex`, as Markdown."""
        return _written(as_markdown(self._table(columns)), path)

    def _table(self, columns: Sequence[str]) -> Table:
        layout, titles = self._layout, self._layout.shown(self.rows)
        columns = [columns] if isinstance(columns, str) else columns or list(titles)
        for name in columns:
            layout.check_column(name)
        choosing.check_alike(self.rows, layout.varied)
        settings = choosing.by_setting(self.rows, layout.varied)
        is_early = any(choosing.is_unfinished(runs[0]) for runs in settings.values())
        places = ["generation"] if is_early else []
        specs, rows = layout.columns.specs, []
        for values in sorted(
            settings, key=lambda x: rank(specs, zip(layout.varied, x, strict=True))
        ):
            runs = settings[values]
            lost = sum(run["status"] != "ok" for run in runs)
            seeds = f"{len(runs) - lost} ({lost} more diverged)" if lost else len(runs)
            cells = (tables.cell(runs, name) for name in columns)
            rows.append([*values, *(runs[0][name] for name in places), seeds, *cells])
        headers = [*layout.varied, *places, "seeds", *(titles.get(name, name) for name in columns)]
        return Table("", "Each cell is the mean over seeds, and its 95% interval.", headers, rows)

    @functools.cached_property
    def _study(self) -> Study:
        return self._read()

    def _key(self, row: Row) -> tuple[Any, ...]:
        """What tells a run from the others. Its name does not, where sweeps are joined."""
        return tuple(row.get(name) for name in (*self._study.varied, "seed"))

    @functools.cached_property
    def curves(self) -> list[Row]:
        """The rows of curves.csv, each with its run's seed and the settings that vary."""
        return [
            {"run": row["run"]} | {name: x.settings[name] for name in self._study.varied} | row
            for x in self._conditions
            for row in x.curves
        ]

    @property
    def _conditions(self) -> list[Condition]:
        """The settings of the `rows`, each with the curves of those runs alone."""
        wanted, found = set(map(self._key, self.rows)), []
        for condition in self._study.conditions if self.rows else ():
            settings = {name: condition.settings[name] for name in self._study.varied}
            if curves := [row for row in condition.curves if self._key(settings | row) in wanted]:
                found.append(dataclasses.replace(condition, curves=curves))
        return found

    def to_dataframe(self, table: str = "results") -> Any:
        """The "results" or the "curves", as a pandas DataFrame."""
        if table not in ("results", "curves"):
            raise Error(f"table={table!r} must be 'results' or 'curves'.")
        import pandas

        return pandas.DataFrame(self.rows if table == "results" else self.curves)

    @functools.cached_property
    def _trained(self) -> dict[Any, StoredRun]:
        return {
            (self._key(trained.row | condition.settings), trained.row.get("generation")): trained
            for condition in self._study.conditions
            for trained in condition.trained
        }

    def _run_of(self, row: Row) -> StoredRun:
        if (trained := self._trained.get((self._key(row), row.get("generation")))) is None:
            raise Error("language() takes one of the rows of these results.")
        return trained

    def language(self, row: Row, speaker: int = 0) -> Language:
        """The stored language of one of the `rows`. Messages whose lengths vary are lists.

        In a population, it is that of the `speaker` with this number.
        """
        if (trained := self._run_of(row)).row["status"] != "ok":
            raise Error(f"{trained.row['run']} diverged, and has no language.")
        return trained.outcome.of_speaker(speaker).language()


def _written(text: str, path: str | os.PathLike[str]) -> str:
    if path:
        with files.replacing(files.locate(path)) as file:
            file.write(text)
    return text
