"""Only bytes that are wrong are damage. Any other failure is itself, and moves no file."""

import errno
import shutil
from pathlib import Path

import orbax.checkpoint as ocp
import pytest

import emjax
from emjax.learners.learner import Learner
from emjax.store import archive
from tests.support import TINY, snapshot

SETTINGS = TINY | {"arch": "gru", "seeds": 1, "steps": 4, "checkpoint_every": 2}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return emjax.train(emjax.OneHot, **SETTINGS, workdir=tmp_path_factory.mktemp("run")).workdir


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def failing(monkeypatch, owner, name, error, when=lambda *arguments: True):
    real = getattr(owner, name)

    def stand_in(*arguments, **named):
        if when(*arguments):
            raise error
        return real(*arguments, **named)

    monkeypatch.setattr(owner, name, stand_in)


def test_agents_load_without_a_trace_of_their_training(run, monkeypatch):
    failing(monkeypatch, Learner, "step", AssertionError("A step takes long to trace."))
    assert emjax.load(run).speaker([[0, 1]]).shape == (1, 2)


@pytest.mark.slow
def test_a_backend_that_cannot_start_is_reported_as_itself(run, monkeypatch):
    for owner, name in ((archive, "shape_of_run"), (ocp.Checkpointer, "restore")):
        with monkeypatch.context() as patch:
            failing(patch, owner, name, RuntimeError("Unable to initialize backend 'tpu'"))
            with pytest.raises(RuntimeError, match="Unable to initialize backend"):
                emjax.load(run)


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EIO, "Input/output error"),
        ValueError("UNAVAILABLE: Input/output error"),
        ValueError("FAILED_PRECONDITION: Input/output error [os_error_code='5']"),
    ],
    ids=str,
)
def test_a_read_that_fails_moves_no_checkpoint(run, monkeypatch, error):
    before = snapshot(run / "groups")
    failing(monkeypatch, ocp.Checkpointer, "restore", error, lambda _, x: x.name.endswith("step4"))
    longer = SETTINGS | {"steps": 6, "workdir": run}
    for action in (lambda: emjax.load(run), lambda: emjax.train(emjax.OneHot, **longer)):
        with pytest.raises(emjax.Error, match=r"Could not read .*step4: Input/output error"):
            action()
    assert snapshot(run / "groups") == before


def test_a_file_that_is_missing_only_for_a_moment_is_read_again(run, monkeypatch):
    first = iter([True])
    failing(
        monkeypatch, ocp.Checkpointer, "restore", FileNotFoundError(), lambda *_: next(first, 0)
    )
    emjax.train(emjax.OneHot, **SETTINGS | {"steps": 6}, workdir=run)
    assert not list(run.glob("groups/0/checkpoints/*.damaged"))


@pytest.mark.parametrize("name", ["results.json", "phase0_step4.npz"])
def test_other_files_that_cannot_be_read_are_neither_damaged_nor_missing(run, monkeypatch, name):
    error = OSError(errno.EIO, "Input/output error")
    failing(monkeypatch, Path, "read_bytes", error, lambda path: path.name == name)
    with pytest.raises(emjax.Error, match=f"Could not read .*{name}: Input/output error"):
        emjax.load(run, generation=1)
