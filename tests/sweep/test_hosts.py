"""Two real processes on loopback, and other numbers of devices."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import chex
import jax
import numpy as np
import pytest
from flax import serialization

import emjax
from emjax.store.checkpoints import Checkpoints
from emjax.sweep.cluster import remote
from tests.support import PLAIN, TOY_COMMAND, Toy, outputs

SWEEP = {"seeds": 5, "rate": "0.01,0.02", "eval_every": 10, "checkpoint_every": 50}


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def one(settings, command=TOY_COMMAND, devices=2, folder=None):
            flags = [f"--{name}={value}" for name, value in settings.items()]
            process = subprocess.Popen(
                [*command, *flags],
                env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": os.getcwd()},
                cwd=folder,
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.callback(process.communicate)
            stack.callback(process.kill)
            return process

        yield one


@pytest.fixture
def two(start):
    def both(settings, second=None, folders=(None, None), **options):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            shared = {"coordinator": f"127.0.0.1:{probe.getsockname()[1]}", "processes": 2}
        own = [{"process_index": 0}, {"process_index": 1} | (second or {})]
        pairs = zip(own, folders, strict=True)
        return [start(settings | shared | flags, folder=x, **options) for flags, x in pairs]

    return both


def finish(processes, code=0):
    said = [process.communicate(timeout=600)[1] for process in processes]
    assert [process.returncode for process in processes] == [code] * len(said), said
    assert "Traceback" not in "".join(said)
    return said


def wait_for_checkpoint(workdir, processes, group=1):
    """The second group is the second process's."""
    while not (saved := Checkpoints(workdir / f"groups/{group}/checkpoints", None).positions()):
        assert all(process.poll() is None for process in processes), finish(processes)
        time.sleep(0.01)
    return saved[-1].step


@pytest.mark.slow
def test_two_processes_train_the_real_game_as_one_does(two, tmp_path):
    settings = PLAIN | {"seeds": 3, "steps": 10, "eval_every": 5}
    command = [sys.executable, "-m", "experiments.onehot"]
    settings["init_from"] = emjax.train(emjax.OneHot, **settings, workdir=tmp_path / "old").workdir
    emjax.train(emjax.OneHot, **settings, workdir=tmp_path / "one")
    processes = two(settings | {"workdir": tmp_path / "two"}, command=command, devices=1)
    leader, other = finish(processes)
    assert "1 cpu device in each of 2 processes" in leader
    assert ("Drawing the report" in leader, "Drawing the report" in other) == (True, False)
    assert outputs(tmp_path / "two") == outputs(tmp_path / "one")
    trials = [
        np.load(tmp_path / x / "trials/setting0_seed2_generation1.npz") for x in ("one", "two")
    ]
    np.testing.assert_equal(*map(dict, trials))


@pytest.mark.slow
def test_a_killed_worker_costs_at_most_one_checkpoint_interval(two, tmp_path):
    workdir, settings = tmp_path / "two", SWEEP | {"steps": 1000}
    leader, worker = two(settings | {"workdir": workdir})
    wait_for_checkpoint(workdir, [leader, worker])
    worker.kill()
    while "Lost contact" not in (line := leader.stderr.readline()):
        assert line
        assert "Traceback" not in line
    leader.kill()
    leader.wait()

    saved = [wait_for_checkpoint(workdir, [], group) for group in (0, 1)]
    trained = (workdir / "groups/1/curves.jsonl").read_text().count("setting1_seed0") * 10
    assert saved[1] <= trained <= saved[1] + 50 < 1000
    said = finish(two(settings | {"workdir": workdir}))
    assert f"Resuming: {5 * sum(saved):,} of" in said[0]
    emjax.train(Toy, **settings, workdir=tmp_path / "one")
    assert outputs(workdir) == outputs(tmp_path / "one")


@pytest.mark.slow
def test_the_process_that_has_the_local_folder_leads_whatever_its_number(start, two, tmp_path):
    # So large a state crosses between the processes in several pieces.
    settings = {"seeds": 2, "size": 600_000, "workdir": "sweep"}
    for folder in (folders := [tmp_path / "first", tmp_path / "second"]):
        folder.mkdir()
    finish(two(settings | {"steps": 2}, folders=folders))
    said = finish(two(settings | {"steps": 4}, folders=folders[::-1]))
    assert "Resuming: 4 of 8" in said[1]
    assert not any(folders[1].iterdir())
    emjax.train(Toy, **settings | {"workdir": tmp_path / "one"}, steps=4)
    assert outputs(folders[0] / "sweep") == outputs(tmp_path / "one")

    # What process 1 has saved is whole, so training goes on from there.
    (said,) = finish([start(settings | {"steps": 6}, folder=folders[0])])
    assert ("Resuming: 8 of 12" in said, "damaged" in said) == (True, False)
    emjax.train(Toy, **settings | {"workdir": tmp_path / "one"}, steps=6)
    assert outputs(folders[0] / "sweep") == outputs(tmp_path / "one")


WHOSE_CHECKS_START_JAX = """
import sys, jax, emjax
from tests.support import Toy

class Early(Toy):
    def check(self):
        jax.numpy.ones(1)  # As making one of JaxMARL's environments does.

emjax.train(Early, **dict(flag[2:].split("=") for flag in sys.argv[1:]))
"""


@pytest.mark.slow
def test_processes_join_before_their_settings_are_checked(two, tmp_path):
    command = [sys.executable, "-c", WHOSE_CHECKS_START_JAX]
    leader, _ = finish(two({"workdir": tmp_path, "seeds": 2}, command=command))
    assert "in each of 2 processes" in leader


def test_a_host_of_a_slice_that_has_not_joined_says_what_to_add(monkeypatch, tmp_path):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    with pytest.raises(emjax.Error, match=r"one of the 4 hosts of a TPU slice\. Add --cluster=tpu"):
        emjax.train(emjax.OneHot, seeds=32, steps=1, workdir=tmp_path)
    assert not any(tmp_path.iterdir())


WITH_A_SLOW_REPORT = """
import pathlib, time
from emjax import extend
from emjax.reporting import report
from tests.support import Toy

def until_released(results, options):
    while not pathlib.Path(results.workdir, "released").exists():
        time.sleep(0.01)

report.closing_lines = until_released
extend.main(Toy)
"""


@pytest.mark.slow
def test_the_other_processes_end_while_the_leader_draws_the_report(two, tmp_path):
    leader, other = two({"workdir": tmp_path}, command=[sys.executable, "-c", WITH_A_SLOW_REPORT])
    finish([other])
    assert leader.poll() is None
    (tmp_path / "released").touch()
    finish([leader])


def test_a_signal_to_a_worker_saves_and_stops_both(two, tmp_path):
    processes = two(SWEEP | {"steps": 10**8, "workdir": tmp_path})
    wait_for_checkpoint(tmp_path, processes)
    processes[1].send_signal(signal.SIGTERM)
    assert all("The same command resumes" in said for said in finish(processes, 143))


@pytest.mark.slow
def test_a_refusal_reaches_every_process(two, tmp_path):
    said = finish(two({"workdir": tmp_path}, second={"seeds": 3}), 2)
    assert all("different flags" in text for text in said)
    (tmp_path / "thesis.tex").touch()
    assert all("thesis.tex" in text for text in finish(two({"workdir": tmp_path}), 2))


@pytest.mark.slow
def test_a_sweep_from_four_devices_resumes_on_one_and_on_two(start, tmp_path):
    for devices, steps in ((4, 20), (1, 40)):
        process = start(SWEEP | {"steps": steps, "workdir": tmp_path / "moved"}, devices=devices)
        assert f"on {devices} cpu device" in finish([process])[0]
    for name in ("moved", "direct"):
        emjax.train(Toy, **SWEEP, steps=60, workdir=tmp_path / name)
    assert outputs(tmp_path / "moved") == outputs(tmp_path / "direct")


@pytest.mark.parametrize(("cluster", "method"), [("slurm", "slurm"), ("tpu", None)])
def test_a_cluster_is_left_to_jaxs_own_detection(cluster, method, monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **given: asked.append(given))
    monkeypatch.setenv("SLURM_STEP_NODELIST", "node1")
    emjax.train(Toy, seeds=1, workdir=tmp_path)
    assert not asked
    emjax.train(Toy, seeds=1, workdir=tmp_path, cluster=cluster)
    assert asked[0].get("cluster_detection_method") == method
    assert "coordinator_address" not in asked[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"processes": 2}, "need --coordinator"),
        ({"coordinator": "node", "processes": 2}, "not HOST:PORT"),
        ({"coordinator": "node:1"}, "needs --processes"),
        ({"coordinator": "node:1", "processes": 2, "process_index": 2}, "--process_index=2"),
        ({"coordinator": "node:1", "cluster": "tpu"}, "drop --coordinator"),
        ({"cluster": "slurm"}, "srun"),
    ],
)
def test_flags_that_name_no_cluster_are_refused(options, message, monkeypatch):
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    with pytest.raises(emjax.Error, match=message):
        emjax.train(Toy, **options)


def test_a_populations_languages_reach_the_leader_whole():
    first = emjax.Language(np.eye(2), np.eye(2) + 1, np.ones(2, bool), {"object": np.arange(2)})
    language = first._replace(others=(first._replace(turns=(np.eye(2), np.eye(2) + 2)),))
    sent = remote._packed({"language": remote._as_fields(language)})
    received = remote._as_language(serialization.msgpack_restore(sent)["language"])
    chex.assert_trees_all_equal(received, language)
