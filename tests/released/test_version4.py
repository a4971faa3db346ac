"""version4.zip comes from emjax 0.2.0, and is never made again.

Beside the sweeps it has the examples' files in programs/, and in sizes.json the sum of the
absolute parameters of each stored agent, which no renaming of an array changes.
"""

import json
import zipfile
from pathlib import Path

import pytest

import emjax
from tests.released.checks import assert_same_rows, experiment_of, sizes
from tests.support import read_csv

TINY = {"width": 8, "batch_size": 32, "seeds": 1, "eval_every": 100, "steps": 300}
FAST = TINY | {"learning_rate": 0.01}
# For each work directory: its experiment, its settings, and its score.
SWEEPS = {
    "codebook": ("codebook.Codebook", FAST, "train_acc"),
    "eavesdropper": ("eavesdropper.Eavesdropper", FAST, "train_acc"),
    "ring": (
        "ReconstructionGame",
        FAST
        | {"values": 4, "vocab_size": 8, "message_length": 2, "validation_fraction": 0.25}
        | {"speakers": 4, "listeners": 4, "graph": "ring", "measure_every": 150},
        "train_acc",
    ),
    "riddle": ("Episodes", TINY | {"eval_episodes": 512}, "reward"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SWEEPS)
def test_a_released_sweep_has_the_same_agents_and_numbers_and_trains_on(
    name, tmp_path, monkeypatch
):
    with zipfile.ZipFile(Path(__file__).with_name("version4.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    kind, settings, score = SWEEPS[name]
    experiment, stored = experiment_of(kind, monkeypatch), read_csv(Path(name, "results.csv"))

    assert sizes(name) == pytest.approx(json.loads(Path("sizes.json").read_text())[name], rel=1e-5)
    assert_same_rows(emjax.Results.of(name).rows, stored)
    assert "Unfinished" not in emjax.report(name).read_text("utf-8")
    (row,) = emjax.train(experiment, **settings | {"steps": 305}, workdir=name).rows
    assert (row["status"], row["steps"]) == ("ok", 305)
    assert row[score] == pytest.approx(float(stored[0][score]), abs=0.15)
