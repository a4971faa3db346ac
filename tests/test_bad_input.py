"""Paths that cannot be used, and flags that could have no effect, get a message."""

import errno
import os

import numpy as np
import pytest

import emjax
from data_prep import fashion, images
from emjax.api import measuring

SMALL = {"arch": "gru", "width": 8, "seeds": 1, "steps": 1}
LANGUAGE = "meaning,message\n" + "\n".join(f"{a} {b},{a} {b}" for a, b in np.ndindex(3, 3))


def train(experiment=emjax.OneHot, **settings):
    return emjax.train(experiment, **SMALL | settings)


USES = {
    "workdir": lambda path: train(workdir=path),
    "init_from": lambda path: train(init_from=path),
    "objects": lambda path: train(objects=path),
    "features": lambda path: train(emjax.ReferentialGame, features=path),
    "labels": lambda path: train(emjax.ReferentialGame, features=np.eye(9), labels=path),
    "data_dir": lambda path: train(emjax.Fashion, data_dir=path),
    "load": emjax.load,
    "report": emjax.report,
    "results": emjax.Results.of,
    "measure": measuring.report,
    "meaning_matrix": lambda path: measuring.report("language.csv", meaning_matrix=path),
    "source_dir": lambda path: images.build(source_dir=path),
    "weights": lambda path: images.build(source_dir=".", weights=path),
    "picture_labels": lambda path: images.build(source_dir=".", labels=path),
    "idx_files": lambda path: fashion.build(source_dir=path, data_dir="data"),
}
PATHS = {
    "~no_such_user/x": "user who does not exist",
    "x" * 300: "too long",
    "missing/" + "x" * 300: "too long",
    "loop/x": "symbolic links",
    "closed": "Permission denied",
    "a\udcffb": "no text",
    "a\0b": "no text",
}


@pytest.mark.parametrize("use", USES)
def test_a_path_that_cannot_be_used_is_refused_with_its_cause(tmp_path, monkeypatch, use):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "language.csv").write_text(LANGUAGE)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "closed").mkdir()
    scandir = os.scandir

    def without_rights(path):  # Permissions do not hold for the root user, who may run the tests.
        if os.fspath(path) == "closed":
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", without_rights)
    for path, cause in PATHS.items():
        with pytest.raises(emjax.Error, match=cause) as refusal:
            USES[use](path)
        assert ("--workdir" in str(refusal.value)) == (use == "workdir")
        str(refusal.value).encode()


@pytest.mark.parametrize(
    ("experiment", "settings", "message"),
    [
        (emjax.ReferentialGame, {"features": np.eye(9), "eval_rounds": 2**31 - 1}, "too large"),
        (emjax.OneHot, {"values": 12, "cases": "values=8; values=9"}, "--values would have no"),
        (emjax.OneHot, {"memory_gb": 1e-12}, "--memory_gb=1e-12 is too small"),
        (emjax.OneHot, {"learning_rate": 1e-50}, "--learning_rate=1e-50 is too close to 0"),
    ],
)
def test_a_value_that_could_not_work_is_refused(tmp_path, experiment, settings, message):
    with pytest.raises(emjax.Error, match=message):
        train(experiment, **settings, workdir=tmp_path)


@pytest.mark.parametrize("flag", ["harris_threshold", "seed"])
def test_a_flag_of_a_measure_that_is_off_is_refused(tmp_path, flag):
    (path := tmp_path / "language.csv").write_text(LANGUAGE)
    with pytest.raises(emjax.Error, match=f"--{flag} needs .*--harris"):
        measuring.report(str(path), **{flag: 1})
    assert "harris" in measuring.report(str(path), harris=True, **{flag: 1})
