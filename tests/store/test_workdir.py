import errno
import json
import os
import shutil

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

import emjax
from emjax.store.workdir import Workdir
from emjax.support.settings import specs_of
from tests.support import Toy, outputs, snapshot


def train(workdir, **settings):
    defaults = {"seeds": 2, "eval_every": 5, "checkpoint_every": 8}
    return emjax.train(Toy, workdir=workdir, **defaults | settings)


def refused(workdir, message, **settings):
    before = snapshot(workdir)
    with pytest.raises(emjax.Error, match=message):
        train(workdir, **settings)
    assert snapshot(workdir) == before


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("finished"))
    return folder


@pytest.fixture(scope="module")
def longer(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("longer"), steps=30)
    return outputs(folder)


@pytest.fixture
def workdir(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved elsewhere [1]")


def test_the_manifest_has_the_format_settings_and_versions(workdir):
    manifest = json.loads((workdir / "sweep.json").read_text())
    assert manifest["version"] == 4
    assert set(manifest["settings"]) == set(specs_of(Toy))
    assert manifest["library_versions"][0]["jax"] == jax.__version__
    kept = sorted(path.name for path in workdir.glob("groups/0/checkpoints/*"))
    assert kept == ["phase0_step16", "phase0_step20"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rate": 0.5}, "made with --rate=0.01, not --rate=0.5"),
        ({"rate": [0.02, 0.5]}, "--rate=0.02,0.5"),
        ({"first_seed": 1}, "--first_seed=1"),
        ({"steps": 10}, "--steps=10"),
        ({"seeds": 1}, "--seeds=1"),
    ],
)
def test_a_changed_setting_is_refused_by_name(workdir, change, message):
    refused(workdir, message, **change)


@pytest.mark.parametrize("settings", [{"schedule": "by_budget"}, {"stages": 2}])
def test_steps_cannot_be_raised_where_that_would_change_the_past(tmp_path, settings):
    train(tmp_path, **settings)
    refused(tmp_path, "raising --steps=20 would change", steps=30, **settings)


def test_another_experiments_folder_is_refused(workdir):
    with pytest.raises(emjax.Error, match="belongs to the experiment toy"):
        emjax.train(emjax.OneHot, workdir=workdir)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("thesis.tex", "", "not an emjax sweep's, such as thesis.tex"),
        ("results.csv", "a,b", "such as results.csv"),
        ("sweep.json", '{"method": "bayes"}', "is not emjax's"),
        ("sweep.json", "[1,", "is damaged"),
        ("sweep.json", '{"format": "emjax-workdir", "version": 5}', "Upgrade emjax"),
    ],
)
def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    refused(tmp_path, message)


def test_a_file_is_not_a_work_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(emjax.Error, match=r"--workdir=.*Not a directory"):
        train(tmp_path / "file")


def test_a_locked_folder_is_refused(workdir):
    with Workdir(workdir).locked():
        refused(workdir, "in use by another process", steps=30)


def test_a_dry_run_writes_nothing_and_flags_override_the_preset(tmp_path):
    plan = str(emjax.train(Toy, preset="wide", seeds=5, dry_run=True, workdir=tmp_path / "new"))
    assert "10 runs: 2 settings x 5 seeds" in plan
    assert "| 1       | 16   | 0 to 4 |" in plan
    assert not (tmp_path / "new").exists()


def empty_every_file(checkpoint):
    for path in snapshot(checkpoint):
        path.write_bytes(b"")


def delete_the_data(checkpoint):
    shutil.rmtree(checkpoint / "d")


def change_a_number(checkpoint):
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=False)) as checkpointer:
        arrays = checkpointer.restore(checkpoint)
        arrays["learner.x"] = np.nextafter(arrays["learner.x"], 9)
        checkpointer.save(checkpoint, arrays, force=True)


@pytest.mark.parametrize("damage", [empty_every_file, delete_the_data, change_a_number])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(workdir, longer, damage, capsys):
    damage(workdir / "groups/0/checkpoints/phase0_step20")
    train(workdir, steps=30)
    said = capsys.readouterr().err
    assert "phase0_step20 is damaged" in said
    assert "Using the one at step 16" in said
    assert outputs(workdir) == longer


def test_with_no_good_checkpoint_nothing_is_deleted_and_the_advice_works(workdir, longer):
    checkpoints = workdir / "groups/0/checkpoints"
    empty_every_file(checkpoints)
    before = snapshot(workdir / "groups")
    with pytest.raises(emjax.Error, match=r"is damaged.*no older one"):
        train(workdir, steps=30)
    assert snapshot(workdir / "groups") == before
    shutil.rmtree(checkpoints)
    train(workdir, steps=30)
    assert outputs(workdir) == longer


@pytest.mark.parametrize("name", ["results.csv", "curves.csv", "groups/0/results.json"])
def test_tables_are_made_again(workdir, finished, name):
    (workdir / name).write_text("{")
    train(workdir)
    assert outputs(workdir) == outputs(finished)


@pytest.mark.parametrize("good_writes", range(9))
def test_a_disk_that_fills_at_any_write_loses_nothing(workdir, longer, monkeypatch, good_writes):
    left = iter(range(good_writes))

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(emjax.Error, match=r"Could not write .*No space left"):
            train(workdir, steps=30)
    train(workdir, steps=30)
    assert outputs(workdir) == longer
