"""A sweep gains settings, in a new work directory or a released one, and need not be a product."""

import json
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest

import emjax
from emjax.api.interpreting import interpret
from tests.released.test_formats import ONEHOT
from tests.support import PLAIN, TOY_COMMAND, Toy, read_csv, running, snapshot

SWEEP = {"seeds": 2, "eval_every": 5}


def by_settings(workdir, *names):
    """The results, curves and languages, under each run's settings in place of its name."""
    results = read_csv(workdir / "results.csv")
    keys = {row["run"]: tuple(row[name] for name in (*names, "seed")) for row in results}
    found = {keys[row.pop("run")]: {"results": row, "curves": []} for row in results}
    for row in read_csv(workdir / "curves.csv"):
        found[keys[row.pop("run")]]["curves"].append(row)
    for run, key in keys.items():
        (path,) = (*workdir.glob(f"languages/{run}.*"), *workdir.glob(f"languages/{run}_*"))
        found[key]["language"] = path.read_text()
    return found


def test_a_list_grows_and_only_the_new_runs_are_trained(tmp_path, capsys):
    grown, whole = tmp_path / "grown", tmp_path / "whole"
    before = emjax.train(Toy, **SWEEP, rate=[0.1, 0.3], workdir=grown).rows
    stored = snapshot(grown / "groups/0")
    lists = {"rate": [0.1, 0.2, 0.3], "size": [2, 4]}
    after = emjax.train(Toy, **SWEEP, **lists, workdir=grown)
    assert "Resuming: 80 of 240 run-steps" in capsys.readouterr().err
    assert after.rows[:4] == before
    assert snapshot(grown / "groups/0") == stored

    together = emjax.train(Toy, **SWEEP, **lists, workdir=whole)
    assert by_settings(grown, *lists) == by_settings(whole, *lists)
    assert str(after) == str(together)
    with pytest.raises(emjax.Error, match=r"made with --rate=0.1,0.2,0.3, not --rate=0.1,0.3\."):
        emjax.train(Toy, **SWEEP, **lists | {"rate": [0.1, 0.3]}, workdir=grown)

    # The budget and the seeds may rise in the same command.
    more = SWEEP | lists | {"rate": [0.05, 0.1, 0.2, 0.3], "seeds": 3, "steps": 25}
    for workdir in (grown, tmp_path / "longer"):
        emjax.train(Toy, **more, workdir=workdir)
    assert by_settings(grown, *lists) == by_settings(tmp_path / "longer", *lists)


@pytest.mark.slow
def test_a_released_work_directory_is_migrated_and_grows(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent.parent / "released/version1.zip") as archive:
        archive.extractall(tmp_path)
    grown, whole = tmp_path / "onehot", tmp_path / "whole"
    before, stored = read_csv(grown / "results.csv"), snapshot(grown / "languages")
    assert json.loads((grown / "sweep.json").read_text())["version"] == 1
    # In a product, 0.05 would come first, and take the old runs' numbers.
    settings = ONEHOT | {"entropy_weight": [0.05, 0.1]}
    emjax.train(emjax.OneHot, **settings, workdir=grown)
    assert json.loads((grown / "sweep.json").read_text())["version"] == 4
    after = read_csv(grown / "results.csv")
    assert [{name: row[name] for name in before[0]} for row in after[:4]] == before
    assert stored.items() <= snapshot(grown / "languages").items()

    emjax.train(emjax.OneHot, **settings, workdir=whole)
    found, expected = (by_settings(x, "arch", "entropy_weight") for x in (grown, whole))
    assert len(found) == 8
    for key, run in expected.items():
        if key[1] == "0.05":
            assert found[key] == run
        else:  # The first release trained these, and the dictionary's score is added to them now.
            assert found[key]["results"]["emjax_version"] == "0.1.0"
            assert 0 <= float(found[key]["results"]["dictionary_score"]) <= 1
    speaker, _ = emjax.load(grown, arch="lstm", entropy_weight=0.1, seed=0)
    logits = speaker.apply(speaker.params, [[0, 0]]).logits
    assert logits[0, 0, 0] == pytest.approx(-0.473413, abs=1e-5)


@pytest.mark.parametrize("moment", ["groups/1/curves.jsonl", "groups/1/checkpoints/phase0_step*0"])
@pytest.mark.slow
def test_a_kill_while_a_sweep_grows_loses_nothing(tmp_path, moment):
    settings = SWEEP | {"steps": 600, "checkpoint_every": 100, "size": 64}
    grown, whole = tmp_path / "grown", tmp_path / "whole"
    before = emjax.train(Toy, **settings, rate=[0.1, 0.3], workdir=grown).rows
    settings |= {"rate": "0.1,0.2,0.3"}
    flags = [f"--{name}={value}" for name, value in (settings | {"workdir": grown}).items()]
    with running([*TOY_COMMAND, *flags], grown, moment) as process:
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert emjax.Results.of(grown).rows[:4] == before
    for workdir in (grown, whole):
        emjax.train(Toy, **settings, workdir=workdir)
    assert by_settings(grown, "rate") == by_settings(whole, "rate")


def points(cases, preset=None, experiment=Toy, **settings):
    sweep = interpret(experiment, preset, settings | {"cases": cases})
    return [(job.settings["rate"], job.settings["size"]) for job in sweep.jobs]


def test_cases_list_settings_that_are_no_product(tmp_path):
    expected = [(0.5, 2), (0.5, 3), (0.1, 8), (0.2, 8)]
    assert points("size=3,2 rate=.5; --size=8 ;", rate="0.1,0.2") == expected
    assert points([{"size": "2,3", "rate": 0.5}, {"rate": [0.2, 0.1]}], size=8) == expected

    cases = [{"size": 2, "rate": 0.1}, {"size": 3, "rate": 0.2}]
    listed = emjax.train(Toy, **SWEEP, cases=cases, workdir=tmp_path).rows
    assert [(row["size"], row["rate"]) for row in listed[::2]] == [(2, 0.1), (3, 0.2)]
    whole = emjax.train(Toy, **SWEEP, size=[2, 3], rate=[0.1, 0.2], workdir=tmp_path).rows
    assert (whole[:4], len(whole)) == (listed, 8)
    with pytest.raises(emjax.Error, match=r"it has runs with --rate=0.1 --size=3, and this"):
        emjax.train(Toy, **SWEEP, cases=cases, workdir=tmp_path)

    others = [{"size": 3, "rate": 0.1}, {"size": 2, "rate": 0.2}]
    given = {"cases": cases}, {"cases": cases[::-1]}, {"cases": others}
    given += ({"size": [2, 3], "rate": [0.1, 0.2]},)
    names = [interpret(Toy, None, x).default_workdir() for x in given]
    assert (names[0] == names[1], len(set(names))) == (True, 3)


def test_rows_come_in_the_order_of_the_cases(tmp_path):
    def sizes(rows):
        return [row["size"] for row in rows if row["seed"] == 0]

    def train(*sizes):
        return emjax.train(Toy, **SWEEP, cases=[{"size": x} for x in sizes], workdir=tmp_path).rows

    assert sizes(train(5, 2, 3)) == sizes(emjax.Results.of(tmp_path).rows) == [5, 2, 3]
    assert sizes(train(3, 4, 5, 2)) == [3, 4, 5, 2]


def test_flags_override_the_cases_of_a_preset():
    class Listed(Toy):
        presets = {"two": {"cases": [{"size": 2, "rate": 0.1}, {"size": 3}]}}  # noqa: RUF012

    assert points(None, "two", Listed) == [(0.1, 2), (0.01, 3)]
    assert points(None, "two", Listed, rate=0.5) == [(0.5, 2), (0.5, 3)]
    assert points("size=5", "two", Listed) == [(0.01, 5)]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ("size=2; rate", "NAME=VALUE, and has 'rate'"),
        ("size=2 size=3", "names size twice"),
        ("size='2", "--cases cannot be read"),
        ("sise=2", "Did you mean --size"),
        ("size=0", "--size=0 is too small"),
        ("steps=2; steps=4", "--steps has one value in a whole sweep"),
        ("seeds=2", "--seeds is not a setting"),
        ([2, 3], "a list of dicts"),
        ([], "a list of dicts"),
        ("size=2; size=3; size=2 rate=0.01", "case 3 trains what case 1 does"),
    ],
)
def test_bad_cases_are_named(cases, message):
    with pytest.raises(emjax.Error, match=message):
        points(cases)


@pytest.mark.slow
def test_a_row_states_the_steps_that_it_really_had(tmp_path):
    def interrupt(point):
        raise KeyboardInterrupt

    settings = PLAIN | {"seeds": 2, "eval_every": 2, "workdir": tmp_path}
    before = emjax.train(emjax.OneHot, **settings, steps=4).rows
    with pytest.raises(KeyboardInterrupt):
        emjax.train(emjax.OneHot, **settings, steps=10**6, callback=interrupt)
    results = emjax.Results.of(tmp_path)
    assert [(x["steps"], x["gen_acc"]) for x in results.rows] == [(4, x["gen_acc"]) for x in before]
    assert {x["step"] for x in results.curves} == {2, 4}
    page = emjax.report(tmp_path).read_text("utf-8")
    assert all(x in page for x in ("2 runs in 1 setting,", "Unfinished: 2 of", "steps=4"))
    assert "--steps=1000000" not in page


@pytest.mark.slow
def test_adding_a_measure_changes_no_stored_number(tmp_path):
    features = np.random.default_rng(0).normal(size=(64, 4))
    settings = {"features": features, "width": 8, "steps": 4, "seeds": 2, "eval_rounds": 64}
    before = emjax.train(emjax.ReferentialGame, **settings, workdir=tmp_path).rows
    for steps in (2, 3):
        after = emjax.train(
            emjax.ReferentialGame, **settings, teaching_steps=steps, workdir=tmp_path
        )
        for old, new in zip(before, after.rows, strict=True):
            changed = {name for name in old if str(old[name]) != str(new[name])}
            assert (changed, new["teaching_steps"]) == (
                {"teaching_steps", "ease_of_teaching"},
                steps,
            )
