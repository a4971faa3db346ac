"""options.zip comes from commit 9a5a15f, and is never made again. cases.py has its sweeps."""

import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import emjax
from emjax.datasets.fashion import FashionData
from emjax.datasets.shapes import ShapesData
from tests.released.cases import FEATURES, SCENES, STORED
from tests.released.checks import cases
from tests.support import read_csv, read_language

MARKS = {"stopped": [pytest.mark.slow, pytest.mark.wheel], "namesakes": []}
TRAINED_IN_CI = MARKS | dict.fromkeys(("noisy_chain", "scenes", "repeating"), pytest.mark.slow)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("options.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def speakers_inputs(name, row, meanings):
    """What the speaker saw of each meaning when its language was written."""
    if name == "fashion":
        return FashionData(**FEATURES, data_dir="data").read().features[0].reshape(45, 7, 7, -1)
    if name == "scenes":
        return ShapesData(**SCENES).read().images[:, 0]
    if name not in ("clocks", "branching", "repeating"):
        return meanings
    own = {x: float(row[x]) for x in ("wobble", "blur") if x in row}
    view = STORED[name][0](**own, candidates=4).game().speaker_view
    keys = (jax.random.fold_in(jax.random.key(0), i) for i in range(len(meanings)))
    return np.concatenate([view(key, m[None]) for key, m in zip(keys, meanings, strict=True)])


@pytest.mark.parametrize("name", cases(STORED, MARKS, pytest.mark.slow))
def test_a_released_sweep_opens_and_reports_with_the_same_numbers(name, stored):
    (_, settings, _), workdir = STORED[name], stored / name
    before = read_csv(workdir / "results.csv")
    if name != "stopped":
        last = before[-1]
        meanings, messages, _ = read_language(workdir, last)
        assert len(set(map(tuple, messages))) > 4
        varied = {x: last[x] for x, values in settings.items() if isinstance(values, list)}
        said = emjax.load(workdir, **varied).speaker(speakers_inputs(name, last, meanings))
        assert [row[: len(m)].tolist() for row, m in zip(said, messages, strict=True)] == messages
    page = emjax.report(workdir).read_text("utf-8")
    assert "sends for each meaning" in page
    assert ("Unfinished" in page) == (name == "stopped")


@pytest.mark.parametrize("name", cases(STORED, TRAINED_IN_CI, pytest.mark.thorough))
def test_a_released_sweep_resumes(name, stored):
    (experiment, settings, raised), workdir = STORED[name], stored / name
    before, curves = (read_csv(workdir / x) for x in ("results.csv", "curves.csv"))
    rows = emjax.train(experiment, **settings | raised, workdir=workdir).rows
    assert {row["status"] for row in rows} == {"ok"}
    assert set(before[0]) - {"channel"} <= set(rows[0])  # `Namesakes` has renamed that.
    if raised.keys() == {"steps"}:  # Three more steps leave the agents much as they were.
        for row, old in zip(rows, before, strict=True):
            assert row["train_acc"] == pytest.approx(float(old["train_acc"]), abs=0.25)
    later = [{x: row[x] for x in curves[0] if x in row} for row in read_csv(workdir / "curves.csv")]
    every = settings["eval_every"]
    kept = ({x: row[x] for x in later[0]} for row in curves if int(row["step"]) % every == 0)
    assert all(row in later for row in kept)
