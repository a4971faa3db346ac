"""version3.zip comes from commit 36c1134, and is never made again.

sweeps.py has its sweeps. Beside them it has their data, the examples' files in programs/, and in
answers/ what each stored agent gave for some inputs.
"""

import json
import math
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import emjax
from tests.released.checks import assert_same_rows, cases, experiment_of
from tests.released.sweeps import SWEEPS
from tests.support import read_csv, snapshot

ON_THE_WHEEL = [pytest.mark.slow, pytest.mark.wheel]
MARKS = {"format2": ON_THE_WHEEL, "reconstruction": [], "small_vocabulary": ON_THE_WHEEL}
TRAINED_IN_CI = MARKS | dict.fromkeys(("grown", "inherited", "referential"), pytest.mark.slow)


def unpacked(folder, *names):
    """Some sweeps of the archive, with all that is no sweep."""
    with zipfile.ZipFile(Path(__file__).with_name("version3.zip")) as archive:
        others = tuple(f"{name}/" for name in SWEEPS if name not in names)
        archive.extractall(folder, [x for x in archive.namelist() if not x.startswith(others)])


def assert_same_agents(name, **moment):
    for answer in json.loads(Path(f"answers/{name}.json").read_text()):
        speaker, listener = emjax.load(name, **moment | answer["run"])
        logits = jax.jit(speaker.apply)(speaker.params, np.array(answer["objects"])).logits
        np.testing.assert_allclose(logits, answer["logits"], rtol=1e-3, atol=1e-3)
        if "guess" in answer:
            heard = (x and np.array(x) for x in (answer["messages"], answer["candidates"]))
            guess = jax.jit(listener.apply)(listener.params, *heard)
            np.testing.assert_allclose(guess, answer["guess"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", cases(SWEEPS, MARKS, pytest.mark.slow))
def test_a_released_sweep_has_the_same_agents_and_numbers(name, tmp_path, monkeypatch):
    unpacked(tmp_path, name)
    monkeypatch.chdir(tmp_path)
    experiment_of(SWEEPS[name][0], monkeypatch)
    before = snapshot(Path(name))
    assert_same_agents(name)
    assert_same_rows(emjax.Results.of(name).rows, read_csv(Path(name, "results.csv")))
    assert snapshot(Path(name)) == before
    assert "Unfinished" not in emjax.report(name).read_text("utf-8")


@pytest.mark.parametrize("name", cases(SWEEPS, TRAINED_IN_CI, pytest.mark.thorough))
def test_a_released_sweep_trains_on(name, tmp_path, monkeypatch):
    unpacked(tmp_path, name)
    monkeypatch.chdir(tmp_path)
    kind, settings, raised = SWEEPS[name]
    experiment = experiment_of(kind, monkeypatch)
    results, curves = (read_csv(Path(name, x)) for x in ("results.csv", "curves.csv"))
    if name in MARKS:  # Its own command finds nothing to do, and brings it to the present format.
        assert_same_rows(emjax.train(experiment, **settings, workdir=name).rows, results)

    rows = emjax.train(experiment, **settings | raised, workdir=name).rows
    assert all(row.items() >= (raised | {"status": "ok"}).items() for row in rows)
    later = [{x: row[x] for x in curves[0]} for row in read_csv(Path(name, "curves.csv"))]
    assert all(row in later for row in curves if int(row["step"]) % settings["eval_every"] == 0)
    assert all(math.isfinite(row["train_acc"]) for row in rows)
    if "steps" in raised:  # Five steps leave the agents much as they were.
        if name != "format2":  # That format kept no agents but its checkpoints'.
            assert_same_agents(name, step=settings["steps"])
        for row, old in zip(rows, results, strict=True):
            assert row["train_acc"] == pytest.approx(float(old["train_acc"]), abs=0.15)
