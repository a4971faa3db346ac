"""--stop_at ends a run at its goal, and --measure_every follows its language on the way."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import emjax
from emjax import metrics
from emjax.sweep.devices import RunsOnDevices
from tests.support import read_csv

GAME = {"arch": "linear", "attention": "none", "values": 4, "candidates": 4, "vocab_size": 8}
GAME |= {"width": 16, "link": "gumbel", "eval_every": 10, "seeds": 2}
RATES = {"learning_rate": [0.0, 0.03]}


@dataclass(frozen=True, kw_only=True)
class Counting(emjax.OneHot):
    def metrics(self):
        return {"words": lambda language: len(np.unique(language.messages, axis=0))}


def curve(results, row, column="train_acc"):
    return {x["step"]: x[column] for x in results.curves if x["run"] == row["run"] and column in x}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("plain")
    return emjax.train(Counting, **GAME, **RATES, steps=205, keep_every=15, workdir=workdir)


def test_a_run_stops_at_the_first_evaluation_that_reaches_the_goal(plain, tmp_path, monkeypatch):
    calls, each = [], RunsOnDevices._each

    def noting(runs, name, *shared, waves=None):
        if name == "advance":
            calls.extend((runs._group.runs[x].name, int(shared[0])) for x in waves)
        return each(runs, name, *shared, waves=waves)

    monkeypatch.setattr(RunsOnDevices, "_each", noting)
    settings = GAME | {"stop_at": 0.8, "measure_every": 1000, "workdir": tmp_path}
    emjax.train(Counting, **settings | {"seeds": 1}, learning_rate=0.03, steps=200)
    calls.clear()
    found = emjax.train(Counting, **settings, **RATES, steps=205)  # It resumes, and grows.

    for row in found.where(learning_rate=0.03).rows:
        (whole,) = plain.where(learning_rate=0.03, seed=row["seed"]).rows
        first = min(step for step, x in curve(plain, whole).items() if x >= 0.8)
        assert (row["reached"], row["steps_to_reach"], row["end_to_end_steps"]) == (1, first, first)
        assert row["train_acc"] == curve(plain, whole)[first]
        assert max(curve(found, row)) == first
        assert curve(found, row, "topsim") == {first: row["topsim"]}
    late = found.where(learning_rate=0.03, seed=1).rows[0]
    assert max(until for run, until in calls if run == late["run"]) == late["steps_to_reach"]
    for row in found.where(learning_rate=0.0).rows:
        assert (row["reached"], row["end_to_end_steps"]) == (0, 205)
        assert math.isnan(row["steps_to_reach"])
    assert "0 of 2" in str(found)
    assert "2 of 2" in str(found)
    assert all(row["reached"] is None for row in plain.rows)


@pytest.mark.slow
def test_measures_reach_every_curve_and_change_no_other_number(plain, tmp_path):
    seen, settings = [], GAME | RATES | {"measure_every": 15, "workdir": tmp_path}
    emjax.train(Counting, **settings | {"seeds": 1}, steps=90)
    found = emjax.train(Counting, **settings, steps=205, callback=seen.append, tensorboard=True)

    np.testing.assert_equal(found.rows, plain.rows)
    for row in found.rows:
        assert curve(found, row) == curve(plain, row)
        for name in ("topsim", "posdis", "dictionary_score", "words"):
            assert list(curve(found, row, name)) == [*range(15, 205, 15), 205]
            np.testing.assert_equal(curve(found, row, name)[205], row[name])
    row, objects = found.rows[-1], np.array(list(np.ndindex(4, 4)))
    speaker, _ = emjax.load(plain.workdir, seed=row["seed"], learning_rate=0.03, step=45)
    assert curve(found, row, "topsim")[45] == pytest.approx(
        metrics.topsim(objects, speaker(objects))
    )
    assert any(x["step"] == 105 and "words" in x for x in seen)
    assert sum(bool(x["words"]) for x in read_csv(tmp_path / "curves.csv")) == 4 * 14
    assert b"topsim" in next(tmp_path.glob("tensorboard/*/events*")).read_bytes()


@pytest.mark.slow
def test_episodes_stop_at_a_reward(tmp_path):
    settings = {"width": 8, "batch_size": 8, "eval_episodes": 64, "eval_every": 2, "steps": 6}
    rows = emjax.train(emjax.Episodes, **settings, stop_at=[-2, 2], seeds=1, workdir=tmp_path).rows
    assert [row["reached"] for row in rows] == [1, 0]
    assert rows[0]["steps_to_reach"] == 2
