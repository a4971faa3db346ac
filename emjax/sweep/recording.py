"""What a group's training gives, and the queue through which that is stored in the background."""

import collections
import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple, Protocol

from emjax.interaction import Language
from emjax.sweep.grid import Row, Run

# Beyond these, training waits for the host, so that memory stays flat.
_MOST_TASKS = 32
MOST_BYTES = 2**28


class Position(NamedTuple):
    phase: int
    step: int


class Recorder(Protocol):
    """Keeps what one group's training gives. One thread calls all the methods after `restore`."""

    def restore(self) -> tuple[Position, Any]:
        """The last position that was saved, and its state, or the start and None.

        It forgets the curves that came later.
        """

    def log_curves(self, rows: list[Row]) -> None: ...

    def save(self, position: Position, state: Any) -> None: ...

    def inherited(self) -> Any:
        """The variables [runs, ...] of the networks that the runs take from another sweep."""

    def keep_agents(self, position: Position, state: Any) -> None:
        """Unlike a checkpoint, this stays when training goes on."""

    def keep_language(self, run: Run, generation: int | None, language: Language | None) -> Row:
        """Gives the language's result columns. A run that diverged has None for a language."""

    def measure(self, run: Run, language: Language) -> Row:
        """Gives those columns, and stores nothing."""

    def has_reported(self, position: Position) -> bool:
        """Whether the last results that it took are those at `position`."""

    def report(self, position: Position, rows: list[Row], has_results: bool) -> None:
        """Takes each run's row at the end of a phase. A lesson's has only the steps taken."""


class Saving(NamedTuple):
    """When checkpoints are due, besides those at the very end and on a signal.

    Attributes:
        steps: one is due at each multiple of this, and at the end of each phase,
        rest: unless the last was fewer seconds ago than this.
        seconds: one is due at any step when the last was this long ago.
        keep: the agents are kept at each multiple of this, besides at the end of a generation.
        measure: the languages are measured for the curves at each multiple of this.
    """

    steps: int = 2**31 - 1
    rest: float = math.inf
    seconds: float = math.inf
    keep: int | None = None
    measure: int | None = None

    def is_due(self, step: int, ends_phase: bool, since_last: float) -> bool:
        regular = ends_phase or step % self.steps == 0
        return (regular and since_last >= self.rest) or since_last >= self.seconds


class Backlog:
    """One group's tasks for the `writer`, which is one thread and so does them in order.

    After a task has failed the later ones are dropped, so nothing is stored that builds on it.
    """

    def __init__(self, writer: Executor) -> None:
        self._writer = writer
        self._tasks: collections.deque[tuple[Future[None], int]] = collections.deque()
        self._failed = False
        self.last: Future[None] | None = None  # The task that was added most recently.

    def add(self, task: Callable[[], None], size: int = 0) -> Future[None]:
        """Queues a `task` that holds `size` bytes. Raises the error of any that has failed."""
        self.is_empty()
        while len(self._tasks) >= _MOST_TASKS or (size and self._bytes() > MOST_BYTES):
            self._tasks.popleft()[0].result()
        self.last = self._writer.submit(self._do, task)
        self._tasks.append((self.last, size))
        return self.last

    def _bytes(self) -> int:
        return sum(size for _, size in self._tasks)

    def _do(self, task: Callable[[], None]) -> None:
        if not self._failed:
            self._failed = True
            task()
            self._failed = False

    def is_empty(self) -> bool:
        """Whether all the tasks are done. Raises the error of any that has failed."""
        while self._tasks and self._tasks[0][0].done():
            self._tasks.popleft()[0].result()
        return not self._tasks

    def wait(self) -> None:
        while self._tasks:
            self._tasks.popleft()[0].result()
