from concurrent.futures import Future

import pytest

from emjax.sweep.recording import MOST_BYTES, Backlog


class SlowestWriter:
    """Does a task only when someone waits for it."""

    def submit(self, function, *arguments):
        future = Future()
        future.result = lambda: function(*arguments)
        return future


@pytest.mark.parametrize(("size", "most"), [(0, 32), (MOST_BYTES // 4, 5)])
def test_training_waits_for_a_writer_that_falls_behind(size, most):
    backlog, written, waiting = Backlog(SlowestWriter()), [], []
    for number in range(100):
        backlog.add(lambda number=number: written.append(number), size)
        waiting.append(number + 1 - len(written))
    assert max(waiting) == most
    backlog.wait()
    assert written == list(range(100))
