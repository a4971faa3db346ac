"""One progress display for groups that train at the same time."""

import threading
import time

from emjax.support.terminal import Progress


class Display:
    """Any thread may call its methods.

    Attributes:
        run_steps: how many it has counted.
    """

    def __init__(self, progress: Progress) -> None:
        self._progress, self._lock = progress, threading.Lock()
        self._doing: dict[int, str] = {}
        self._counted_until = 0.0
        self.run_steps = 0

    def count(self, run_steps: int, seconds: float | None) -> None:
        """Adds steps that have just ended. `seconds` is None where their time would mislead."""
        with self._lock:
            if seconds is not None:  # Time in which several groups trained counts once.
                now = time.monotonic()
                seconds, self._counted_until = min(seconds, now - self._counted_until), now
            self._progress.advance(run_steps, seconds and max(seconds, 1e-6))
            self.run_steps += run_steps

    def show(self, group: int, activity: str) -> None:
        """Notes what a group is doing, and shows what the earliest group is."""
        with self._lock:
            self._doing[group] = activity
            first, others = min(self._doing), len(self._doing) - 1
            also = f" and {others} more" * bool(others)
            self._progress.show(f"group {first + 1}{also}  {self._doing[first]}")

    def forget(self, group: int) -> None:
        with self._lock:
            self._doing.pop(group, None)

    def show_others(self) -> None:
        """Keeps the display going once only other processes are training."""
        with self._lock:
            if not self._doing:
                self._progress.show("other processes")
