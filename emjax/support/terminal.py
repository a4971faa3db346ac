"""What commands print: remarks and progress on standard error, and tables as text."""

import contextlib
import datetime
import io
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from emjax.support import notebooks
from emjax.support.escaping import as_shown, printable

_LOG_SECONDS = 30
_MOST_LOGGED, _MOST_SHOWN = 4, 24  # settings whose scores are in a line of a log, or on a terminal
_NEARLY_ZERO = 1e-12
_HALF_LIFE = 30  # seconds, of the rate: one group of runs may be far slower than the last


def say(text: str, console: Console | None = None) -> None:
    console = console or Console(stderr=True, force_jupyter=False)
    console.print(printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True)


def duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def decimals_for(*numbers: float) -> int:
    """Three, or for small numbers as many as show two digits of the largest."""
    largest = max((abs(x) for x in numbers if math.isfinite(x)), default=0)
    return max(3, 1 - math.floor(math.log10(largest))) if largest > _NEARLY_ZERO else 3


def _score(name: str, number: float) -> str:
    return f"{name} {number:.{decimals_for(number)}f}"


def render(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Markdown, so that it reads well in a terminal and pastes into a document."""
    table = Table(*map(printable, headers), box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(as_shown, row))
    text = io.StringIO()
    Console(
        file=text, width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False
    ).print(table)
    return "\n".join(line for line in text.getvalue().splitlines() if line.strip())


class _BarWithScores(rich.progress.Progress):
    scores = ""

    def get_renderables(self) -> Iterator[Any]:
        if self.scores:
            yield Text(self.scores, no_wrap=True, overflow="ellipsis")
        yield from super().get_renderables()


class Progress:
    """A bar on a terminal or in a notebook, and a line now and then in a log.

    The time left comes from the recent rate, without compilation.

    Attributes:
        most_scores: for how many settings `show_scores` has room.
    """

    def __init__(self, total: int, done: int, unit: str = "run-steps", shown: bool = True) -> None:
        self._total, self._done, self._unit = total, done, unit
        self._timed_steps, self._timed_seconds = 0.0, 0.0
        self._logged = time.monotonic()
        self._lines = 0
        self._in_cell = notebooks.Bar() if shown and Console().is_jupyter else None
        console = Console(stderr=True, quiet=not shown, force_jupyter=False)
        self._bar = _BarWithScores(
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal or self._in_cell is not None,
        )
        self._task = self._bar.add_task("", total=total, completed=done)
        room = max(1, min(_MOST_SHOWN, console.height - 4))
        self._is_log = self._bar.disable and self._in_cell is None
        self.most_scores = _MOST_LOGGED if self._is_log else room

    def __enter__(self) -> "Progress":
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        if self._in_cell:
            self._in_cell.clear()

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """Makes room for a task that may show a bar of its own."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def say(self, text: str) -> None:
        say(text, self._bar.console)

    def advance(self, run_steps: int, seconds: float | None) -> None:
        """`seconds` is None where the time would mislead, as when it includes compiling."""
        self._done = min(self._done + run_steps, self._total)  # a retry repeats some steps
        if seconds is not None:
            kept = 0.5 ** (seconds / _HALF_LIFE)
            self._timed_steps = kept * self._timed_steps + run_steps
            self._timed_seconds = kept * self._timed_seconds + seconds

    def over(self, items: Iterable[Any], activity: str) -> Iterator[Any]:
        """Yields `items`, and counts each as one."""
        began = time.perf_counter()
        for item in items:
            self.advance(1, time.perf_counter() - began)
            self.show(activity)
            began = time.perf_counter()
            yield item

    def show_scores(self, scores: Mapping[str, Mapping[str, float]], hidden: int = 0) -> None:
        """Some scores for each setting by its label, above the bar or in the log's next line."""
        width = 0 if self._is_log else max(map(len, scores), default=0) + 1
        lines = [
            f"{label + ':':{width}} " + ", ".join(_score(name, x) for name, x in own.items())
            for label, own in scores.items()
        ]
        lines += [f"and {hidden:,} more in curves.csv"] * bool(hidden)
        self._bar.scores = printable(("; " if self._is_log else "\n").join(lines))

    def show(self, activity: str) -> None:
        text = f"{self._done / self._total:4.0%}  {activity}"
        if self._timed_steps:
            rate = self._timed_steps / self._timed_seconds
            left = duration((self._total - self._done) / rate)
            text += f"  {rate:,.0f} {self._unit}/s  {left} left"
        self._bar.update(self._task, completed=self._done, description=text)
        if self._in_cell:
            self._in_cell.show(self._done / self._total, f"{text}\n{self._bar.scores}")
        # Lines come quickly at first, for an early estimate, and then further apart.
        now = time.monotonic()
        if self._is_log and now - self._logged >= min(2**self._lines - 1, _LOG_SECONDS):
            self.say(f"{text}  ({self._bar.scores})" if self._bar.scores else text)
            self._logged, self._lines = now, self._lines + bool(self._timed_steps)
