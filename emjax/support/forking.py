"""Shares out work in pure Python between the cores, which threads cannot do."""

import contextlib
import multiprocessing
import sys
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_cores(function: Callable[[Item], Result], items: Sequence[Item], cores: int) -> list[Result]:
    """`function` of each item. It must not use JAX, and any other effect that it has may be lost.

    The helpers are forks of this process, so they import nothing and are sent nothing. Whatever a
    helper fails to give is computed here, which raises any error as usual.
    """
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if not can_fork or min(cores, len(items)) < 2:
        return list(map(function, items))
    context = multiprocessing.get_context("fork")
    taken = context.Value("i", 0)

    def next_index() -> int:
        with taken.get_lock():
            taken.value += 1
            return int(taken.value) - 1

    def share() -> dict[int, Result]:
        found = {}
        while (index := next_index()) < len(items):
            found[index] = function(items[index])
        return found

    def help_out(ours: Connection, theirs: Connection) -> None:
        ours.close()  # So that sending fails, and does not wait, if the parent has died.
        with contextlib.suppress(BaseException):
            theirs.send(share())

    helpers = []
    try:
        for _ in range(min(cores, len(items)) - 1):
            ours, theirs = context.Pipe(duplex=False)
            helper = context.Process(target=help_out, args=(ours, theirs), daemon=True)
            # There may be no room for a process. And it needs none of JAX's threads.
            with theirs, contextlib.suppress(OSError), warnings.catch_warnings(action="ignore"):
                helper.start()
                helpers.append((helper, ours))
        found = share()
        for _, ours in helpers:
            with contextlib.suppress(EOFError, OSError):
                found |= ours.recv()
    finally:
        for helper, ours in helpers:
            helper.kill()
            helper.join()
            ours.close()
    return [found[i] if i in found else function(item) for i, item in enumerate(items)]
