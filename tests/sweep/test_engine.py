import gc
import math
import re
import signal
import threading
import tracemalloc
from dataclasses import replace
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax.sweep import compiler, timing
from emjax.sweep.devices import RunsOnDevices
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.recording import Backlog
from tests.support import Descent, Toy, change_jobs, outputs, read_csv


def train(workdir, **settings):
    return emjax.train(Toy, workdir=workdir, **{"seeds": 3, "eval_every": 8} | settings).rows


@pytest.fixture
def run_steps(monkeypatch):
    """Counts the steps that are really taken, over all runs."""
    taken, advance = [], RunsOnDevices.advance

    def counting(self, until):
        before = self.state().steps.sum()
        advance(self, until)
        taken.append(self.state().steps.sum() - before)

    monkeypatch.setattr(RunsOnDevices, "advance", counting)
    return taken


def signal_at(monkeypatch, step, number):
    advance, receive, received = RunsOnDevices.advance, Interrupts._receive, threading.Event()

    def signalling(self, until):
        advance(self, until)
        if until == step:
            signal.raise_signal(number)
            assert received.wait(60)  # Python handles it on the main thread.

    monkeypatch.setattr(Interrupts, "_receive", lambda *given: (receive(*given), received.set()))
    monkeypatch.setattr(RunsOnDevices, "advance", signalling)


def test_each_run_trains_with_its_own_numbers(tmp_path):
    rows = train(tmp_path, size=400, rate=[0.01, 0.05])
    assert [(row["rate"], row["seed"]) for row in rows] == [
        (rate, seed) for rate in (0.01, 0.05) for seed in range(3)
    ]
    for row in rows:
        assert row["position"] == pytest.approx(3 * (1 - (1 - row["rate"]) ** 20), abs=0.15)
    assert len({row["position"] for row in rows}) == 6


def test_curves_average_the_steps_since_the_last_point(tmp_path):
    train(tmp_path, seeds=1)
    curve = [(int(row["step"]), float(row["clock"])) for row in read_csv(tmp_path / "curves.csv")]
    assert curve == [(8, 4.5), (16, 12.5), (20, 18.5)]


def test_numbers_share_a_compilation_and_shapes_do_not(tmp_path, monkeypatch):
    compiled, step = Mock(wraps=compiler.compiled), Mock(wraps=Descent.step)
    monkeypatch.setattr(compiler, "compiled", compiled)
    monkeypatch.setattr(Descent, "step", lambda *arguments: step(*arguments))
    assert len(train(tmp_path / "grid", size=[2, 3], rate=[0.1, 0.2, 0.3, 0.4], seeds=10)) == 80
    names = sorted(call.args[1] for call in compiled.call_args_list)
    assert names == sorted(["advance", "enter", "evaluate", "language"] * 2)
    # Each shape is traced as often as a single point is, whatever its numbers and seeds.
    traces = step.call_count
    train(tmp_path / "alone", seeds=1)
    assert traces == 2 * (step.call_count - traces) <= 6


def test_a_run_does_not_depend_on_the_rest_of_the_grid(tmp_path):
    def numbers(row):
        return [row[name] for name in ("position", "noise", "first")]

    (alone,) = train(tmp_path / "alone", first_seed=2, seeds=1, rate=0.1)
    for name, options in {
        "grid": {},
        "small groups": {"memory_gb": 2e-6},
        "vectorised": {"vectorize": 3},
    }.items():
        rows = train(tmp_path / name, seeds=5, rate=[0.05, 0.1], **options)
        (same,) = [row for row in rows if (row["seed"], row["rate"]) == (2, 0.1)]
        assert numbers(same) == pytest.approx(numbers(alone), 1e-6 if "vectorize" in options else 0)
    assert len(list(tmp_path.glob("small groups/groups/*"))) > 1


@pytest.mark.parametrize("vectorize", [1, 2])
def test_a_diverged_run_is_marked_and_harms_no_other(tmp_path, vectorize):
    settings = {"seeds": 3, "vectorize": vectorize, "eval_every": 8}
    results = emjax.train(Toy, rate=[0.1, 1e6], workdir=tmp_path / "mixed", **settings)
    assert results.rows[:3] == train(tmp_path / "alone", rate=0.1, **settings)
    assert [row["status"] for row in results.rows] == ["ok"] * 3 + ["diverged"] * 3
    assert all(math.isnan(row["position"]) for row in results.rows[3:])
    assert "| 1000000.0 | 3    | 3        | -" in str(results)
    assert len(list(tmp_path.glob("mixed/languages/*"))) == 3


def test_divergence_in_the_last_update_is_seen(tmp_path, monkeypatch):
    # The step's loss comes before its update, and now no score shows the damage either.
    monkeypatch.setattr(Descent, "evaluate", lambda *_: {"position": jnp.float32(0)})
    assert {row["status"] for row in train(tmp_path / "sound", rate=1, steps=1)} == {"ok"}
    assert {row["status"] for row in train(tmp_path / "infinite", size=64, rate=3e38, steps=1)} == {
        "diverged"
    }


@pytest.mark.parametrize(
    ("raised", "missing"),
    [
        ({"steps": 30}, 3 * 10),
        ({"seeds": 5}, 2 * 20),
        ({"steps": 32, "seeds": 4}, 3 * 12 + 32),
        ({"stages": 3}, 3 * 40),
        ({}, 0),
    ],
)
def test_raising_does_only_the_missing_work(tmp_path, run_steps, raised, missing):
    train(tmp_path / "direct", **raised)
    train(tmp_path / "raised")
    run_steps.clear()
    train(tmp_path / "raised", checkpoint_every=7, **raised)
    assert sum(run_steps) == missing
    assert outputs(tmp_path / "raised") == outputs(tmp_path / "direct")


@pytest.mark.parametrize(
    ("number", "exception"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
@pytest.mark.parametrize("step", [16, 20])
def test_a_signal_saves_before_it_stops(tmp_path, monkeypatch, run_steps, number, exception, step):
    train(tmp_path / "unbroken", stages=2)
    handler = signal.getsignal(number)
    run_steps.clear()
    with monkeypatch.context() as patch:
        signal_at(patch, step, number)
        with pytest.raises(exception):
            train(tmp_path / "broken", stages=2)
    assert sum(run_steps) == 3 * step
    assert signal.getsignal(number) == handler
    train(tmp_path / "broken", stages=2)
    assert sum(run_steps) == 3 * 40
    assert outputs(tmp_path / "broken") == outputs(tmp_path / "unbroken")


def test_results_stay_until_raised_steps_replace_them(tmp_path, monkeypatch):
    train(tmp_path)
    before = (tmp_path / "results.csv").read_text()
    signal_at(monkeypatch, 24, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, steps=40)
    assert (tmp_path / "results.csv").read_text() == before


def test_a_sweep_resumes_under_another_placement(tmp_path):
    direct = train(tmp_path / "direct", seeds=5, steps=30)
    train(tmp_path / "moved", seeds=5, vectorize=3)
    moved = train(tmp_path / "moved", seeds=5, steps=30)
    np.testing.assert_allclose(*([row["position"] for row in x] for x in (direct, moved)), 1e-6)


def test_a_stored_group_goes_on_when_its_runs_no_longer_share_a_compilation(
    tmp_path, monkeypatch, capsys
):
    settings = {"rate": [0.05, 0.1], "seeds": 3}
    direct = train(tmp_path / "direct", steps=30, **settings)
    train(tmp_path / "parted", **settings)
    change_jobs(monkeypatch, lambda job: replace(job, traceable=tuple))
    capsys.readouterr()
    parted = train(tmp_path / "parted", steps=30, **settings)
    assert "in 1 group with 2 compilations" in capsys.readouterr().err
    np.testing.assert_allclose(*([row["position"] for row in x] for x in (direct, parted)), 1e-5)


@pytest.mark.slow
def test_host_memory_does_not_grow_with_the_steps(tmp_path, monkeypatch):
    """Rows that wait for the writer are left out. Their own limit is in test_recording.py."""
    used, advance, add = {}, RunsOnDevices.advance, Backlog.add

    def adding_and_waiting(self, *task):
        added = add(self, *task)
        self.wait()
        return added

    def measuring(self, until):
        advance(self, until)
        if until == 100:
            tracemalloc.start()
        if until in (300, 800):
            gc.collect()
            used[until] = tracemalloc.get_traced_memory()[0]
        if until == 800:
            tracemalloc.stop()

    monkeypatch.setattr(Backlog, "add", adding_and_waiting)
    monkeypatch.setattr(RunsOnDevices, "advance", measuring)
    train(tmp_path, seeds=4, steps=800, eval_every=1)
    assert used[800] - used[300] < 200_000  # the 2,000 rows between would take about 1 MB


@pytest.mark.parametrize("vectorize", [1, 2])
def test_a_run_that_stopped_at_its_threshold_stays_as_it_was(tmp_path, vectorize):
    settings = {"seeds": 2, "rate": 0.1, "vectorize": vectorize, "goal": [0, 5]}
    rows = train(tmp_path / "mixed", steps=60, **settings)
    assert [row["updates"] for row in rows[:2]] == [60, 60]
    for stopped in rows[2:]:
        steps = int(stopped["updates"])
        assert 5 < steps < 20
        alone = {"seeds": 1, "first_seed": stopped["seed"], "rate": 0.1, "steps": steps}
        (same,) = train(tmp_path / str(stopped["seed"]), **alone)
        assert stopped["position"] == pytest.approx(same["position"], 1e-6)
        curve = [r for r in read_csv(tmp_path / "mixed/curves.csv") if r["run"] == stopped["run"]]
        assert [int(row["step"]) for row in curve] == [*range(8, steps, 8), steps]


def test_a_phase_ends_once_all_its_runs_have_stopped(tmp_path, run_steps):
    train(tmp_path, rate=0.1, goal=5, steps=10**9)
    assert len(run_steps) < 30


def test_running_out_of_memory_goes_on_in_smaller_waves(tmp_path, monkeypatch, capsys):
    expected, advance = train(tmp_path / "roomy", seeds=8), RunsOnDevices.advance

    def cramped(self, until):
        if until > 10 and self._group.placement.width > 1:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while allocating")
        advance(self, until)

    monkeypatch.setattr(RunsOnDevices, "advance", cramped)
    rows = train(tmp_path / "cramped", seeds=8, vectorize=4, checkpoint_every=8)
    assert re.findall(r"Training (\d) at once", capsys.readouterr().err) == ["4", "2"]
    for found, same in zip(rows, expected, strict=True):
        assert found == pytest.approx(same)


def test_a_run_that_the_allocator_refuses_gets_a_message(tmp_path, monkeypatch):
    def init(self, key, data):  # a pebibyte, which no address space has room for
        return {"x": jnp.zeros(4), "updates": jnp.float32(0), "all": jnp.zeros((2**16,) * 3)}

    monkeypatch.setattr(Descent, "init", init)
    monkeypatch.setattr(
        Descent, "step", lambda self, key, state, data: (state, {"loss": jnp.float32(0)})
    )
    with pytest.raises(emjax.Error, match=r"Ran out of memory.*--memory_gb"):
        train(tmp_path, memory_gb=1e9)


def test_a_dry_run_multiplies_the_time_of_a_step_by_the_steps_and_the_waves(tmp_path, monkeypatch):
    now, advance = [0.0], RunsOnDevices.advance

    def a_hundredth_a_step(self, until):
        now[0] += (until - self.state().steps.max()) / 100
        advance(self, until)

    monkeypatch.setattr(RunsOnDevices, "advance", a_hundredth_a_step)
    monkeypatch.setattr(timing, "time", Mock(perf_counter=lambda: now[0], monotonic=lambda: 0))
    plan = emjax.train(Toy, seeds=5, steps=1000, stages=3, size=[2, 3], dry_run=True)
    assert "about 0:02:30, as timed just now." in str(plan)  # 10 runs x 3,000 steps on 2 cores


def test_every_step_of_every_run_has_a_key_of_its_own():
    class Dice(Descent):
        def step(self, key, state, data):
            return state, {"loss": 1 + jax.random.uniform(key)}

    _, curves = emjax.run(Dice(1, 0.0, 0.0), np.float32(0), 5, seeds=2, eval_every=1)
    assert len({row["loss"] for row in curves}) == 10
