"""version1.zip has work directories of format 1 and a dataset of 1.0.0. It is never made again."""

import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import emjax
from emjax.datasets.shapes import ShapesData
from tests.support import read_csv, read_language

TINY = {"width": 4, "batch_size": 4, "seeds": 2, "steps": 2, "eval_every": 2, "values": 4}
ONEHOT = TINY | {"arch": ["lstm", "transformer"], "candidates": 4, "vocab_size": 4}
CHAIN = TINY | {"holdout_size": 4, "message_length": 2, "generations": 2, "supervised_steps": 2}
SCENES = {"shapes": 1, "size": 16, "train_examples": 4, "holdout_examples": 2}


@pytest.fixture
def stored(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("version1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.wheel
def test_a_referential_sweep_opens_reports_and_resumes(stored):
    workdir = stored / "onehot"
    rows, curves = (read_csv(workdir / name) for name in ("results.csv", "curves.csv"))
    for row in rows[::2]:
        meanings, messages, _ = read_language(workdir, row)
        speaker, _ = emjax.load(workdir, seed=0, arch=row["arch"])
        np.testing.assert_array_equal(speaker(meanings), messages)
    assert "4 runs in 2 settings" in emjax.report(workdir).read_text("utf-8")

    resumed = emjax.train(emjax.OneHot, **ONEHOT | {"steps": 4}, workdir=workdir).rows
    assert [(row["steps"], row["status"]) for row in resumed] == [(4, "ok")] * 4
    assert set(rows[0]) <= set(resumed[0])
    later = read_csv(workdir / "curves.csv")
    assert [{x: row[x] for x in curves[0]} for row in later if row["step"] == "2"] == curves


@pytest.mark.parametrize(
    ("arch", "logits"),
    [
        ("lstm", [-0.473413, -0.465029, -0.472694]),
        ("transformer", [-0.170469, -0.146042, -0.176895]),
    ],
)
def test_a_stored_speaker_gives_each_object_the_logits_that_it_gave(stored, arch, logits):
    """These speakers have one message each, so only their logits show that they see the object."""
    speaker, _ = emjax.load(stored / "onehot", seed=0, arch=arch)
    turn = jax.jit(speaker.apply)(speaker.params, np.array([[0, 0], [1, 2], [3, 1]]))
    np.testing.assert_allclose(turn.logits[:, 0, 0], logits, atol=1e-5)


def test_a_chain_opens_and_gains_a_generation(stored):
    workdir = stored / "ilm_symbolic"
    before = read_csv(workdir / "results.csv")
    meanings, messages, _ = read_language(workdir, before[1])
    np.testing.assert_array_equal(emjax.load(workdir, seed=0).speaker(meanings), messages)
    emjax.train(emjax.ILMSymbolic, **CHAIN | {"generations": 3}, workdir=workdir)
    after = read_csv(workdir / "results.csv")
    assert [row["generation"] for row in after] == ["1", "2", "3"] * 2
    kept = [row["holdout_acc"] for row in after if row["generation"] != "3"]
    assert kept == [row["holdout_acc"] for row in before]


def test_a_dataset_and_the_agents_that_saw_it_open(stored):
    workdir, data = stored / "ilm_shapes", ShapesData(**SCENES, data_dir=stored / "data").read()
    meanings, messages, _ = read_language(workdir, read_csv(workdir / "results.csv")[0])
    np.testing.assert_array_equal(data.meanings, meanings)
    np.testing.assert_array_equal(emjax.load(workdir).speaker(data.images[:, 0]), messages)
    # This speaker says the same of every image. options.zip has one that does not.
    speaker = emjax.load(workdir).speaker
    logits = jax.jit(speaker.apply)(speaker.params, data.images[:, 0]).logits
    np.testing.assert_allclose(logits[:, 0, 0], 3821.309, 1e-4)
