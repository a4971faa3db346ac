"""Work directories on gs://, through the real Orbax, TensorStore and gcsfs, against a fake."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import emjax
from tests.fake_bucket import fake_bucket
from tests.support import TOY_COMMAND, Toy, outputs, snapshot

SWEEP = {"seeds": 2, "eval_every": 8, "checkpoint_every": 10}

# The fake needs no second between two writes of an object, and one test checks for that.
HASTY = "from emjax.support import files; files._WRITE_SECONDS = 0\n"
HASTY_TOY = [sys.executable, "-c", f"{HASTY}from tests.support import main; main()"]


@pytest.fixture
def bucket(tmp_path):
    with fake_bucket(tmp_path) as (objects, variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GOOGLE_", "EPATH"))}
        # As on Colab, TensorFlow seems to be installed. Nothing may go through its file system.
        (tmp_path / "site").mkdir()
        (tmp_path / "site/tensorflow.py").write_text("raise ImportError('etils chose TensorFlow')")
        inherited["PYTHONPATH"] = str(tmp_path / "site")
        started = []

        def start(command):
            options = {"stderr": subprocess.PIPE, "text": True, "env": inherited | variables}
            started.append(subprocess.Popen(command, **options))
            return started[-1]

        yield objects, start
        for process in started:
            process.kill()
            process.communicate()


def toy(command=HASTY_TOY, **settings):
    given = SWEEP | {"workdir": "gs://bucket/toy"} | settings
    return [*command, *(f"--{name}={value}" for name, value in given.items())]


def succeeds(process):
    said = process.communicate(timeout=300)[1]
    assert process.returncode == 0, said
    return said


@pytest.mark.slow
def test_a_sweep_resumes_past_half_a_checkpoint_to_the_same_results(bucket, tmp_path):
    objects, start = bucket
    succeeds(start(toy(steps=20)))
    for name in ("checkpoints/phase0_step20/commit_success.txt", "results.json"):
        del objects[f"toy/groups/0/{name}"]  # as if killed in mid-save
    assert "Resuming: 20 of 90" in succeeds(start(toy(steps=45)))

    for name, (content, _) in objects.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    local = emjax.train(Toy, **SWEEP, steps=45, workdir=tmp_path / "local").workdir
    assert outputs(tmp_path / "toy") == outputs(local)
    kept = sorted(path.name for path in tmp_path.glob("toy/groups/0/checkpoints/*"))
    assert kept == ["phase0_step40", "phase0_step45"]
    assert len(snapshot(tmp_path / "toy/groups/0/checkpoints/phase0_step45")) < 20

    # A copy of the bucket resumes too, from all the pieces of its curves.
    assert json.loads((tmp_path / "toy/sweep.json").read_text())["version"] == 4
    for folder in (tmp_path / "toy", local):
        emjax.train(Toy, **SWEEP, steps=60, workdir=folder)
    assert outputs(tmp_path / "toy") == outputs(local)


@pytest.mark.slow
def test_no_curve_is_uploaded_twice_and_no_object_twice_in_a_second(bucket):
    objects, start = bucket
    succeeds(start(toy(TOY_COMMAND, stages=3, steps=10)))
    pieces = [name for name, _ in objects.uploads if "groups/0/curves" in name]
    assert len(pieces) == len(set(pieces)) > 2
    assert b"".join(objects[name][0] for name in pieces).count(b"\n") == 2 * 3 * 2
    times = [when for name, when in objects.uploads if name == "toy/groups/0/results.json"]
    assert min(np.diff(times)) >= 1


@pytest.mark.slow
def test_a_command_stops_once_another_has_taken_over(bucket):
    objects, start = bucket
    process = start(toy(steps=10**8))
    while "toy/sweep.json" not in objects:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    objects["toy/.emjax-lock"] = b"another", 0
    assert "Another command has taken over" in process.communicate(timeout=300)[1]
    assert process.returncode == 2


@pytest.mark.slow
def test_reports_and_agents_come_from_a_bucket(bucket):
    objects, start = bucket
    code = """
import emjax
from tests.support import PLAIN
emjax.train(emjax.OneHot, **PLAIN, steps=2, seeds=1, tensorboard=True, workdir="gs://bucket/a")
emjax.train(
    emjax.OneHot, **PLAIN, steps=2, seeds=1, init_from="gs://bucket/a", workdir="gs://bucket/b"
)
assert emjax.load("gs://bucket/b", generation=1).speaker([[0, 1]]).shape == (1, 2)
assert str(emjax.report("gs://bucket/a")) == "gs://bucket/a/report.html"
assert emjax.load("gs://bucket/a").speaker([[0, 1]]).shape == (1, 2)
"""
    succeeds(start([sys.executable, "-c", HASTY + code]))
    assert {"a/report.html", "a/report/curves.png", "a/report/curves.pdf"} <= objects.keys()
    assert b"gen_acc" in objects["a/tensorboard/setting0_seed0/events.out.tfevents.0.emjax"][0]


@pytest.mark.slow
def test_a_folders_own_placeholder_is_not_taken_for_what_is_in_it(bucket):
    objects, start = bucket
    for folder in ("toy/", "toy/groups/", "toy/groups/0/", "toy/groups/0/checkpoints/"):
        objects[folder] = b"", 0  # As the console and gcsfuse make them.
        if folder == "toy/":
            succeeds(start(toy(steps=10)))
    succeeds(start(toy(steps=30)))
    assert "Resuming: 60 of 80" in succeeds(start(toy(steps=40)))
    succeeds(start(toy(steps=10, restart=True)))
    assert "toy/earlier/1/groups/0/checkpoints/phase0_step40/commit_success.txt" in objects


@pytest.mark.slow
def test_a_bucket_works_after_etils_has_seen_a_local_path(bucket):
    code = """
from etils import epath
epath.Path(".").exists()
import emjax
from tests.support import Toy
emjax.train(Toy, seeds=1, workdir="gs://bucket/toy")
"""
    succeeds(bucket[1]([sys.executable, "-c", code]))


@pytest.mark.slow
def test_a_missing_bucket_gets_a_message(bucket):
    process = bucket[1](toy(workdir="gs://other/toy"))
    said = process.communicate(timeout=300)[1]
    assert (process.returncode, "gs://other/toy" in said, "Traceback" in said) == (2, True, False)


@pytest.mark.parametrize("workdir", ["s3://bucket/a", "gs://bucket", "gs://bucket/a[1]"])
def test_other_addresses_are_refused(workdir):
    with pytest.raises(emjax.Error, match=r"--workdir=.*gs://BUCKET/PATH"):
        emjax.train(Toy, workdir=workdir)
