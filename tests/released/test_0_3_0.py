"""release_0_3_0.zip comes from commit a2c8ec1, and is never made again.

sweeps_0_3_0.py has its sweeps. Beside them it has their files in programs/, and in sizes.json the
sum of the absolute parameters of each agent. Its dataset's items and backbone are stand-ins.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import emjax
from emjax.authoring.assembly import assemble
from emjax.datasets.fashion import FashionData
from emjax.store.mended_rules import check_growth
from tests.episodes.test_rules import Levers, playing
from tests.released.checks import assert_same_rows, cases, experiment_of, sizes
from tests.released.sweeps_0_3_0 import DATASET, SWEEPS
from tests.support import read_csv

TRAINED_IN_CI = dict.fromkeys(("vault", "frozen"), pytest.mark.slow)


@pytest.fixture
def stored_sizes(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("release_0_3_0.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("sizes.json").read_text())


def test_a_smoothed_and_whitened_dataset_opens(stored_sizes):
    features = FashionData(**DATASET).read().features
    assert features.shape == (2, 45, 49, 4)
    assert np.abs(np.float64(features)).sum() == pytest.approx(stored_sizes["dataset"])


@pytest.mark.parametrize("name", cases(SWEEPS, {"particles": pytest.mark.oracle}, pytest.mark.slow))
def test_a_released_sweep_has_the_same_agents_and_numbers(name, stored_sizes, monkeypatch):
    experiment_of(SWEEPS[name][0], monkeypatch)
    expected, stored = stored_sizes[name], read_csv(Path(name, "results.csv"))
    if name == "namesakes":  # Its two agents had one network, and each now has a copy.
        expected["agent_0_"] = expected["agent_0"]
    assert sizes(name) == pytest.approx(expected, rel=1e-5)
    assert_same_rows(emjax.Results.of(name).rows, stored)
    assert "Unfinished" not in emjax.report(name).read_text("utf-8")


@pytest.mark.parametrize("name", cases(SWEEPS, TRAINED_IN_CI, pytest.mark.thorough))
def test_a_released_sweep_trains_on(name, stored_sizes, monkeypatch):
    kind, settings, upgrade = SWEEPS[name]
    experiment, stored = experiment_of(kind, monkeypatch), read_csv(Path(name, "results.csv"))
    longer = settings | {"steps": 305, "workdir": name}
    for flag, value in upgrade.items():
        with pytest.raises(emjax.Error, match=f"it was made with .*--{flag}={value}"):
            emjax.train(experiment, **longer)
    (row,) = emjax.train(experiment, **longer | upgrade).rows
    assert (row["status"], row["steps"]) == ("ok", 305)
    score = "reward" if "reward" in row else "train_acc"
    assert row[score] == pytest.approx(float(stored[0][score]), abs=0.15, rel=0.15)


@pytest.mark.slow
def test_a_sweep_with_the_former_validation_side_gains_no_runs(stored_sizes):
    kind, settings, _ = SWEEPS["validated"]
    before = read_csv(Path("validated/results.csv"))
    with pytest.raises(emjax.Error, match=r"validation side was easier.*--restart"):
        emjax.train(getattr(emjax, kind), **settings | {"seeds": 2, "workdir": "validated"})
    assert read_csv(Path("validated/results.csv")) == before


def test_only_runs_of_a_mended_rule_keep_new_ones_out():
    class Unmasked:
        agents, max_steps = ("left", "right"), 3
        action_space, reset, step_env = Levers.action_space, Levers.reset, Levers.step_env

    old, new = [[["0.3.0", 0, 0], ["0.4.0", 0, 10]]], [[["0.4.0", 0, 0]]]
    for environment, cause in ((Levers(), "illegal moves"), (Unmasked(), "still acted")):
        check_growth(new, [assemble(playing(environment)())])
        with pytest.raises(emjax.Error, match=cause):
            check_growth(old, [assemble(playing(environment)())])
    check_growth(
        old, [assemble(emjax.Episodes()), assemble(emjax.OneHot(validation_fraction=0.25))]
    )
