"""Groups train side by side, and never wait for the compiler or the disk if they need not.

Nothing here is timed. One thing is held up until another has happened, which it would not if the
two could not overlap.
"""

import dataclasses
import threading
from dataclasses import replace
from unittest.mock import Mock

import jax
import numpy as np
import pytest

import emjax
from emjax.job import Inputs, Measures
from emjax.store.checkpoints import Checkpoints
from emjax.sweep import compiler, loop
from emjax.sweep.devices import RunsOnDevices
from emjax.sweep.machine import Machine
from emjax.sweep.phase import STRIDE
from tests.support import Descent, Toy, change_jobs, outputs

pytestmark = pytest.mark.compiles

PATIENCE = 60  # seconds


def train(workdir, experiment=Toy, **settings):
    return emjax.train(experiment, workdir=workdir, **{"seeds": 1, "eval_every": 8} | settings).rows


def before(monkeypatch, owner, name, action):
    """Calls `action` with the arguments of each call to a method, and then the method."""
    method = getattr(owner, name)

    def both(*arguments):
        action(*arguments)
        return method(*arguments)

    monkeypatch.setattr(owner, name, both)


def wait_for(event):
    assert event.wait(PATIENCE)


@pytest.fixture
def as_chips(monkeypatch):
    """Has the engine treat the CPU's two devices as it would two accelerators."""
    find = Machine.find
    monkeypatch.setattr(Machine, "find", lambda *x: dataclasses.replace(find(*x), platform="tpu"))


@pytest.mark.parametrize("chips", [False, True], ids=["cores", "chips"])
def test_two_shapes_train_at_once_with_the_results_that_they_have_apart(
    chips, tmp_path, request, monkeypatch
):
    apart = [train(tmp_path / str(size), size=size)[0] for size in (3, 5)]
    if chips:
        request.getfixturevalue("as_chips")
    both, step, devices = threading.Barrier(2, timeout=PATIENCE), Descent.step, set()

    def meet():
        both.wait()

    def in_step(self, key, state, data):
        jax.experimental.io_callback(meet, None)  # Each compiled step waits for the other run's.
        return step(self, key, state, data)

    monkeypatch.setattr(Descent, "step", in_step)
    before(monkeypatch, RunsOnDevices, "advance", lambda x, _: devices.add(x._waves[0].mesh))
    together = train(tmp_path / "together", size=[3, 5])
    assert [row | {"run": ""} for row in together] == [row | {"run": ""} for row in apart]
    assert len(devices) == (2 if chips else 1)


def test_chips_take_their_groups_in_turn_and_are_given_the_data_once(
    tmp_path, request, monkeypatch
):
    settings = {"size": [2, 3, 4], "seeds": 3, "goal": 3, "rate": 0.1}
    three = Inputs(read=lambda: np.float32(3), shapes=lambda: np.float32(3))
    change_jobs(monkeypatch, lambda job: replace(job, inputs=three))
    expected = train(tmp_path / "cores", **settings)
    request.getfixturevalue("as_chips")
    put = Mock(wraps=jax.device_put)
    monkeypatch.setattr(jax, "device_put", put)
    for found, same in zip(train(tmp_path / "chips", **settings), expected, strict=True):
        assert found == pytest.approx(same)
    uploads = [
        call.args[1] for call in put.call_args_list if getattr(call.args[0], "shape", 0) == ()
    ]
    assert sorted(uploads, key=str) == jax.devices()


def test_the_next_group_is_compiled_while_this_one_trains(tmp_path, monkeypatch):
    compiled, first = threading.Event(), []

    def note(functions, name, *_):
        if name == "advance" and functions.shape.learner["x"].shape == (5,):
            compiled.set()

    def hold(runs, until):
        first.append(runs._group.number)
        wait_for(compiled)

    before(monkeypatch, compiler, "compiled", note)
    before(monkeypatch, RunsOnDevices, "advance", hold)
    train(tmp_path, size=[3, 5], seeds=8)
    assert first == sorted(first)  # Eight runs keep two cores busy, so the second group waited.


@pytest.mark.parametrize(("owner", "method"), [(Checkpoints, "save"), (Measures, "of_language")])
def test_training_goes_on_during_a_save_and_a_measurement(owner, method, tmp_path, monkeypatch):
    phases = Toy.phases
    monkeypatch.setattr(
        Toy,
        "phases",
        lambda *given: [x._replace(generation=i) for i, x in enumerate(phases(*given), 1)],
    )
    settings, went_on = {"stages": 2, "checkpoint_every": 20}, threading.Event()
    train(tmp_path / "quick", **settings)
    before(monkeypatch, owner, method, lambda *_: wait_for(went_on))
    before(
        monkeypatch,
        RunsOnDevices,
        "advance",
        lambda x, to: (x._phase, to) == (1, 20) and went_on.set(),
    )
    train(tmp_path / "slow", **settings)
    assert outputs(tmp_path / "slow") == outputs(tmp_path / "quick")


def test_nothing_is_compiled_while_the_first_data_is_loaded(tmp_path, monkeypatch):
    events = []
    noting = Inputs(read=lambda: events.append("data"))
    change_jobs(monkeypatch, lambda job: replace(job, inputs=noting))
    before(monkeypatch, compiler.Compiler, "request", lambda *_: events.append("compile"))
    train(tmp_path)
    assert events[:2] == ["data", "compile"]


def test_an_error_in_one_group_is_raised_once_the_others_have_saved(tmp_path, monkeypatch):
    trained = threading.Event()

    def fail(runs, until):
        if runs._group.number == 0:
            wait_for(trained)
            raise ZeroDivisionError
        trained.set()

    before(monkeypatch, RunsOnDevices, "advance", fail)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, size=[3, 5], steps=10**9)
    assert Checkpoints(tmp_path / "groups/1/checkpoints", None).positions()


def test_groups_that_run_out_of_memory_together_go_on_one_at_a_time(tmp_path, monkeypatch, capsys):
    expected, failed = train(tmp_path / "roomy", size=[3, 5]), threading.Event()

    def cramped(runs, until):
        if runs._group.number == 0:
            wait_for(failed)
        elif not failed.is_set():
            raise MemoryError

    before(monkeypatch, RunsOnDevices, "advance", cramped)
    before(monkeypatch, emjax.sweep.engine.Engine, "_in_less_memory", lambda *_: failed.set())
    assert train(tmp_path / "cramped", size=[3, 5]) == expected
    assert "one group at a time" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "steps_a_second", "expected"),
    [
        ({}, 50, [(0, 2500), (0, 5000), (1, 2500), (1, 5000), (1, 6000)]),
        ({}, 100, [(0, 5000), (1, 2500), (1, 6000)]),
        ({}, 10**6, [(1, 6000)]),
        ({"checkpoint_every": 2500}, 10**6, [(i, x) for i in (0, 1) for x in (2500, 5000, 6000)]),
        ({"checkpoint_seconds": 40}, 100, [(0, 4000), (1, 2000), (1, 6000)]),
        (
            {"checkpoint_seconds": 40, "checkpoint_every": 5000},
            100,
            [(i, x) for i in (0, 1) for x in (4000, 5000, 6000)],
        ),
    ],
)
def test_when_checkpoints_are_due(options, steps_a_second, expected, tmp_path, monkeypatch):
    now, saved = [0.0], []

    def tick(runs, until):
        now[0] = (6000 * runs._phase + until) / steps_a_second

    monkeypatch.setattr(loop, "time", Mock(monotonic=lambda: now[0]))
    before(monkeypatch, RunsOnDevices, "advance", tick)
    monkeypatch.setattr(
        Checkpoints, "save", lambda _, checkpoint: saved.append(checkpoint.position)
    )
    train(tmp_path, steps=6000, stages=2, eval_every=500, **options)
    assert saved == expected


@pytest.mark.parametrize(
    "settings", [{"goal": 20.0}, {"rate": [0.01, 30.0]}], ids=["done", "diverged"]
)
def test_a_gpus_strides_give_the_numbers_of_single_steps(settings, tmp_path, monkeypatch):
    settings |= {"seeds": 3, "steps": 333, "eval_every": 120, "vectorize": 3}
    train(tmp_path / "plain", **settings)
    monkeypatch.setattr(Machine, "takes_strides", True)
    each, taken = RunsOnDevices._each, []

    def noting(runs, name, *shared, waves=None):
        before = sum(int(x.steps.sum()) for x in runs._states) if name == "stride" else None
        found = each(runs, name, *shared, waves=waves)
        if name == "stride" and len(waves) == len(runs._waves):
            taken.append(sum(state.steps.sum() for state, _ in found) - before)
        return found

    monkeypatch.setattr(RunsOnDevices, "_each", noting)
    train(tmp_path / "strides", **settings)
    assert outputs(tmp_path / "strides") == outputs(tmp_path / "plain")
    assert any(taken)
    assert not any(steps % STRIDE for steps in taken)
