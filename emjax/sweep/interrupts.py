"""Holds Ctrl-C and SIGTERM back until the engine has saved."""

import signal
import threading
from typing import Any


class Interrupts:
    """A context in which the first signal only sets `pending`. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.pending = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _receive(self, number: int, frame: object) -> None:
        if self.pending == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.pending = number

    def deliver(self, number: int) -> None:
        """Raises what the signal `number` stands for, unless that is 0."""
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        if number:
            raise SystemExit(128 + number)
