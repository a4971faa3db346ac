import contextlib
import gc
import weakref

import pytest

from emjax.support import garbage


@pytest.fixture(params=[0, 700, 5_000_000])
def threshold(request):
    usual = gc.get_threshold()
    gc.set_threshold(request.param, 9, 8)
    yield request.param
    gc.set_threshold(*usual)


@pytest.mark.parametrize("context", [garbage.seldom_collected, garbage.importing])
def test_a_users_collector_is_never_hastened_and_is_left_as_it_was(context, threshold):
    with contextlib.suppress(KeyError), context():
        meanwhile = gc.get_threshold()[0]
        raise KeyError
    assert meanwhile >= 100_000 if threshold == 700 else meanwhile == threshold
    assert gc.get_threshold() == (threshold, 9, 8)


def test_garbage_of_a_large_import_can_still_be_freed(monkeypatch):
    class Circle:
        def __init__(self):
            self.own = self

    monkeypatch.setattr(gc, "get_freeze_count", lambda: 0)  # The tests freeze their own imports.
    with garbage.importing():
        circles = [Circle() for _ in range(30_000)]
    first = weakref.ref(circles[0])
    del circles
    gc.collect()
    gc.freeze()
    assert first() is None
