"""The agents that a work directory keeps: loading, rebuilding from and starting from them."""

import json
import shutil
import zipfile
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import emjax
from emjax import OneHot
from emjax.api.interpreting import interpret
from emjax.api.opening import open_sweep
from emjax.store.workdir import Workdir
from emjax.sweep.outline import Outline
from tests.released.test_formats import CHAIN
from tests.support import TINY, outputs, read_csv, read_language, snapshot

pytestmark = pytest.mark.slow

GAME = TINY | {"arch": "gru", "seeds": 2, "learning_rate": 0.02, "steps": 60, "eval_every": 30}
SOURCE = GAME | {"entropy_weight": [0.01, 0.1], "generations": 2, "supervised_steps": 10}
SOURCE |= {"teaching_steps": 3, "keep_every": 25}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return emjax.train(OneHot, **SOURCE, workdir=tmp_path_factory.mktemp("source")).workdir


@pytest.fixture
def copy(source, tmp_path):
    return shutil.copytree(source, tmp_path / "copy")


@pytest.fixture
def released(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent.parent / "released/version1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path / "ilm_symbolic"


def test_each_generation_says_what_its_language_file_says(source):
    languages = []
    for row in read_csv(source / "results.csv")[-2:]:
        meanings, messages, _ = read_language(source, row)
        agents = emjax.load(source, entropy_weight=0.1, seed=1, generation=int(row["generation"]))
        assert agents.speaker(meanings).tolist() == messages
        assert emjax.dictionary(*agents).score == pytest.approx(float(row["dictionary_score"]))
        languages.append(messages)
    assert languages[0] != languages[1]


def test_agents_are_kept_every_so_many_steps(source, tmp_path):
    shorter = emjax.train(OneHot, **GAME | {"steps": 50}, workdir=tmp_path).workdir
    kept = emjax.load(source, entropy_weight=0.1, seed=1, generation=1, step=50)
    for agent, expected in zip(kept, emjax.load(shorter, seed=1), strict=True):
        chex.assert_trees_all_equal(agent.params, expected.params)
    names = {path.stem for path in source.glob("groups/0/agents/*")}
    assert names == {f"phase{p}_step{s}" for p in (0, 3) for s in (0, 25, 50, 60)}
    # The manual says that they cost 4 bytes for each parameter, and little more.
    weights = 4 * 4 * sum(x.size for x in jax.tree.leaves([x.params for x in kept]))
    assert weights < (source / "groups/0/agents/phase0_step25.npz").stat().st_size < 1.3 * weights


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"generation": 3}, "generation=3 must be from 1 to 2"),
        ({"generation": 0}, "generation=0 must be from 1 to 2"),
        ({"step": 61}, "step=61 must be a whole number from 0 to 60"),
        ({"step": 30}, "did not keep step 30 of generation 2. It has the steps 0, 25, 50, 60"),
    ],
)
def test_a_moment_that_was_not_kept_is_named(source, wanted, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.load(source, entropy_weight=0.1, seed=0, **wanted)


def test_a_released_chain_has_only_its_last_generation_and_keeps_that_when_it_goes_on(
    released, capsys
):
    rows = read_csv(released / "results.csv")
    meanings, messages, _ = read_language(released, rows[1])
    assert emjax.load(released, seed=0, generation=2).speaker(meanings).tolist() == messages
    with pytest.raises(emjax.Error, match="has only the last generation's agents"):
        emjax.load(released, seed=0, generation=1)

    shutil.rmtree(released / "languages")
    emjax.train(emjax.ILMSymbolic, **CHAIN | {"generations": 3}, workdir=released)
    assert "2 results cannot be rebuilt" in capsys.readouterr().err
    assert read_language(released, rows[1])[1] == messages
    assert emjax.load(released, seed=0, generation=2).speaker(meanings).tolist() == messages


def test_what_is_derived_is_rebuilt_and_until_then_the_report_draws_the_rest(source, copy):
    for name in ("languages", "trials"):
        shutil.rmtree(copy / name)
    page = emjax.report(copy).read_text("utf-8")
    assert all(x in page for x in ('id="curves"', "languages/ is missing", "trials/ is missing"))
    for name in ("results.csv", "curves.csv", "groups/0/results.json"):
        (copy / name).unlink()
    emjax.train(OneHot, **SOURCE, workdir=copy)
    assert outputs(copy) == outputs(source)
    for path in source.glob("trials/*"):
        chex.assert_trees_all_equal(dict(np.load(path)), dict(np.load(copy / "trials" / path.name)))


def test_damaged_agents_are_named(copy):
    path = copy / "groups/0/agents/phase0_step60.npz"
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(emjax.Error, match=r"phase0_step60\.npz cannot be read"):
        emjax.load(copy, entropy_weight=0.1, seed=0, generation=1)


def test_a_sweep_starts_from_anothers_agents_and_needs_it_no_longer(copy, tmp_path):
    settings = GAME | {
        "entropy_weight": [0.01, 0.1],
        "keep_every": 1000,
        "workdir": tmp_path / "new",
    }
    settings |= {"init_from": copy, "init_where": "generation=1", "init_agents": "speaker"}
    settings |= {"freeze": "speaker"}
    rows = emjax.train(OneHot, **settings).rows
    assert {row["init_from"] for row in rows} == {str(copy)}
    origin = json.loads((tmp_path / "new/sweep.json").read_text())["origins"]["setting1_seed0"]
    assert (origin["run"], origin["generation"], origin["step"]) == ("setting1_seed0", 1, 60)

    run = {"entropy_weight": 0.01, "seed": 1}
    parent, fresh = (emjax.load(copy, **run, generation=1, step=x) for x in (60, 0))
    first, last = (emjax.load(tmp_path / "new", **run, step=x) for x in (0, 60))
    chex.assert_trees_all_equal(parent.speaker.params, first.speaker.params, last.speaker.params)
    chex.assert_trees_all_equal(first.listener.params, fresh.listener.params)
    with pytest.raises(AssertionError):
        chex.assert_trees_all_close(first.listener.params, last.listener.params, atol=0.01)
    # The speaker's moving average starts as the inherited speaker, so the KL term stays 0.
    assert all(abs(float(row["kl"])) < 1e-5 for row in read_csv(tmp_path / "new/curves.csv"))

    expected = outputs(tmp_path / "new")
    for folder in (copy, tmp_path / "new/groups"):
        shutil.rmtree(folder)
    emjax.train(OneHot, **settings)
    assert outputs(tmp_path / "new") == expected


def test_one_pair_starts_a_population_and_a_population_starts_one_pair(source, tmp_path):
    many, one, settings = tmp_path / "many", tmp_path / "one", GAME | {"keep_every": 1000}
    emjax.train(OneHot, **settings, speakers=3, listeners=2, init_from=source, workdir=many)
    parent = emjax.load(source, entropy_weight=0.1, seed=1)
    for agent, expected in zip(
        emjax.load(many, seed=1, speaker=2, listener=1, step=0), parent, strict=True
    ):
        chex.assert_trees_all_equal(agent.params, expected.params)
    emjax.train(OneHot, **settings, init_from=many, freeze="both", workdir=one)
    for agent, expected in zip(emjax.load(one, seed=0), emjax.load(many, seed=0), strict=True):
        chex.assert_trees_all_equal(agent.params, expected.params)
    with pytest.raises(emjax.Error, match="it has 3 of the speaker, which cannot start 2"):
        emjax.train(OneHot, **GAME, speakers=2, init_from=many, workdir=tmp_path / "two")


def test_seeds_that_are_added_start_from_the_same_step_though_the_source_has_gone_on(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    emjax.train(OneHot, **GAME, workdir=old)
    emjax.train(OneHot, **GAME | {"seeds": 1}, init_from=old, workdir=new)
    emjax.train(OneHot, **GAME | {"steps": 90}, workdir=old)
    emjax.train(OneHot, **GAME, init_from=old, workdir=new)
    origins = json.loads((new / "sweep.json").read_text())["origins"]
    assert [origin["step"] for origin in origins.values()] == [60, 60]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 8}, r"embed\.embedding has the shape \[8, 16\] there, .* had --width=16"),
        ({"arch": "lstm"}, r"is missing there.* had --arch=gru"),
        ({"seeds": 3}, "has the seeds 0 to 1, and runs are paired by seed"),
        ({"entropy_weight": 0.5}, "also give entropy_weight. --init_where"),
        ({"init_where": "generation=two"}, "generation=two in --init_where"),
        ({"init_where": "step=7"}, "did not keep step 7"),
        ({"init_from": "nowhere"}, "--init_from=nowhere: There is no sweep"),
        ({"init_from": None, "init_agents": "speaker"}, "--init_agents needs --init_from"),
        ({"freeze": "speaker", "generations": 2}, "--freeze=speaker needs --generations=1"),
        ({"freeze": "listener", "reset_every": 5}, "--freeze=listener would keep"),
    ],
)
def test_agents_that_do_not_fit_are_refused_by_name(source, tmp_path, change, message):
    before = snapshot(source)
    with pytest.raises(emjax.Error, match=message):
        emjax.train(OneHot, **GAME | {"init_from": source} | change, workdir=tmp_path / "new")
    assert not (tmp_path / "new").exists()
    assert snapshot(source) == before


def test_runs_with_and_without_a_source_stay_apart(source, tmp_path):
    sweep = interpret(OneHot, None, GAME | {"init_from": ["", source]})
    Workdir(tmp_path).write_manifest(sweep, Outline.of(sweep), [sweep.runs], [], {}, print)
    _, _, stored = open_sweep(tmp_path)
    assert stored.varied == ["init_from"]
    assert [job.settings["init_from"] for job in stored.jobs] == ["", str(source)]
    assert [stored.find(0, {"init_from": x}).setting for x in ("", source)] == [0, 1]
    assert sweep.default_workdir().parent == Path("runs")
