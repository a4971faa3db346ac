"""What a sweep found, as rows, as tables for pandas, and as a display for a notebook."""

import dataclasses
import functools
import html
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from emjax import files
from emjax.errors import Error
from emjax.interaction import Language
from emjax.reporting.study import Study, Trained, read_studies
from emjax.settings import refuse_unknown
from emjax.store.workdir import Workdir
from emjax.sweep import tables
from emjax.sweep.grid import Row


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What a sweep found. Printing it shows the summary, and so does a notebook.

    Attributes:
        workdir: where it is stored.
        rows: those of results.csv.
    """

    workdir: Path
    rows: list[Row]
    _layout: tables.Layout = dataclasses.field(compare=False)
    _read: Callable[[], Study] = dataclasses.field(compare=False)
    _text: str = ""  # What to show in place of the summary.
    _wrote: bool = False  # Whether this process wrote them.

    @classmethod
    def of(cls, *workdirs: str | os.PathLike[str]) -> "Results":
        """The results so far in some work directories of one experiment. Nothing is trained."""
        if not workdirs:
            raise Error("Give a work directory.")
        study, *others = read_studies(workdirs)
        if others:
            names = " and ".join(x.columns.name for x in (study, *others))
            raise Error(f"Results are of one experiment, and these sweeps are of {names}.")
        return of_study(study, files.locate(workdirs[0]))

    def __repr__(self) -> str:
        return self._text or tables.summary(self._layout, self.rows)

    def _repr_html_(self) -> str:
        if self._text or not self.rows:
            return f"<pre>{html.escape(repr(self))}</pre>"

        def line(tag: str, cells: list[Any]) -> str:
            texts = (html.escape("-" if x is None else str(x)) for x in cells)
            return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

        # The class keeps a notebook from taking the text between two $ for mathematics.
        return "".join(
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<caption>{html.escape(caption)}</caption>"
            f"{line('th', headers)}{''.join(line('td', row) for row in rows)}</table>"
            for caption, headers, rows in tables.summaries(self._layout, self.rows)
        )

    def where(self, **columns: Any) -> "Results":
        """The same results, with only the rows that have these values."""
        if self.rows:
            refuse_unknown(columns, self.rows[0])
        rows = [row for row in self.rows if all(row[n] == x for n, x in columns.items())]
        return dataclasses.replace(self, rows=rows)

    @functools.cached_property
    def _study(self) -> Study:
        return self._read()

    def _key(self, row: Row) -> tuple[Any, ...]:
        """What tells a run from the others. Its name does not, where sweeps are joined."""
        return tuple(row.get(name) for name in (*self._study.varied, "seed"))

    @functools.cached_property
    def curves(self) -> list[Row]:
        """The rows of curves.csv, each with its run's seed and the settings that vary."""
        wanted, found = set(map(self._key, self.rows)), []
        for condition in self._study.conditions if self.rows else ():
            settings = {name: condition.settings[name] for name in self._study.varied}
            rows = ({"run": row["run"]} | settings | row for row in condition.curves)
            found += [row for row in rows if self._key(row) in wanted]
        return found

    def to_dataframe(self, table: str = "results") -> Any:
        """The "results" or the "curves", as a pandas DataFrame."""
        if table not in ("results", "curves"):
            raise Error(f"table={table!r} must be 'results' or 'curves'.")
        import pandas

        return pandas.DataFrame(self.rows if table == "results" else self.curves)

    @functools.cached_property
    def _trained(self) -> dict[Any, Trained]:
        return {
            (self._key(trained.row | condition.settings), trained.row.get("generation")): trained
            for condition in self._study.conditions
            for trained in condition.trained
        }

    def language(self, row: Row) -> Language:
        """The stored language of one of the `rows`. Messages whose lengths vary are lists."""
        if (trained := self._trained.get((self._key(row), row.get("generation")))) is None:
            raise Error("language() takes one of the rows of these results.")
        if trained.row["status"] != "ok":
            raise Error(f"{trained.row['run']} diverged, and has no language.")
        return trained.outcome.language()


def of_sweep(
    workdir: Workdir, layout: tables.Layout, rows: list[Row], text: str = "", wrote: bool = False
) -> Results:
    """The curves and the languages are read when they are asked for."""
    return Results(workdir.path, rows, layout, lambda: read_studies([workdir.path])[0], text, wrote)


def of_study(study: Study, workdir: Path) -> Results:
    return Results(workdir, study.rows, study.layout, lambda: study)
