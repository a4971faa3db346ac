import multiprocessing
import os
import sys

import pytest

from emjax.support.forking import on_cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has helpers.")


def shared_by_three(function):
    """`function` of 0 to 2, each of which a different process begins on."""
    everyone, met = multiprocessing.get_context("fork").Barrier(3, timeout=60), []

    def after_meeting(item):
        met.append(met or everyone.wait())
        return function(item)

    return on_cores(after_meeting, range(3), cores=3)


def test_the_cores_work_at_once_and_the_results_are_in_order():
    squares, processes = zip(*shared_by_three(lambda x: (x * x, os.getpid())), strict=True)
    assert squares == (0, 1, 4)
    assert len(set(processes)) == 3
    assert not multiprocessing.active_children()


def test_what_a_dead_helper_took_is_computed_all_the_same():
    parent = os.getpid()
    assert shared_by_three(lambda x: x if os.getpid() == parent else os._exit(1)) == [0, 1, 2]


def test_an_error_is_raised_once_in_the_caller(capfd):
    with pytest.raises(ZeroDivisionError):
        shared_by_three(lambda x: 1 / x)
    assert not capfd.readouterr().err
    assert not multiprocessing.active_children()
