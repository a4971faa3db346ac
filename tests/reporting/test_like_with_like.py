"""What is set side by side, or pooled, has had the same training."""

import json

import pytest

import emjax
from emjax import ILMSymbolic
from tests.reporting.test_report import GAME, TABLE, fabricate, score
from tests.support import read_csv

CHAIN = {"objects": [TABLE], "holdout_size": 2, "steps": 500, "generations": 2}
SLOW, FAST = {"learning_rate": 0.001}, {"learning_rate": 0.01}


@pytest.fixture
def chains(tmp_path):
    """A finished chain, and one that was stopped after its first generation."""
    for name, settings in (("finished", SLOW), ("stopped", FAST)):
        fabricate(tmp_path / name, ILMSymbolic, range(3), **CHAIN | settings)
    stored = json.loads((path := tmp_path / "stopped/groups/0/results.json").read_text())
    del stored["phases"]["1"]
    path.write_text(json.dumps(stored))
    return tmp_path / "finished", tmp_path / "stopped"


def test_a_finished_chain_is_not_set_beside_an_interrupted_one(chains):
    results = emjax.Results.of(*chains)
    for call in (
        lambda x: x.difference("holdout_acc", SLOW, FAST),
        lambda x: x.to_latex(),
        lambda x: x.best("train_acc"),
        lambda x: emjax.plot(x, "holdout_acc", "learning_rate"),
    ):
        with pytest.raises(emjax.Error, match=r"generation 2, and some only of .*generation=1"):
            call(results)
        call(results.where(generation=1))
    assert results.where(generation=1).difference("holdout_acc", SLOW, FAST).difference == 0
    growth = results.difference("holdout_acc", SLOW | {"generation": 1}, SLOW | {"generation": 2})
    assert growth.difference == pytest.approx(score(0, 1) / 2)
    assert "| generation | seeds |" in emjax.Results.of(chains[1]).to_markdown()


def test_the_report_compares_them_in_the_generation_that_both_have(chains):
    assert "all are compared in generation 1" in emjax.report(*chains).read_text("utf-8")
    assert {row["Difference"] for row in read_csv(chains[0] / "report/comparisons.csv")} == {
        "+0.000"
    }


@pytest.mark.parametrize(("stop_at", "settings"), [(0.9, [100, 250]), (0, [None])])
def test_eval_every_tells_settings_apart_if_it_can_end_a_run(tmp_path, stop_at, settings):
    for every, seeds in ((100, range(2)), (250, range(2, 4))):
        fabricate(tmp_path / str(every), seeds=seeds, **GAME, eval_every=every, stop_at=stop_at)
    results = emjax.Results.of(tmp_path / "100", tmp_path / "250")
    assert [x.get("eval_every") for x in results.settings] == settings
