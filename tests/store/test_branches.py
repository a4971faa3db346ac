"""A sweep that starts from another's agents tests them fairly, and keeps to where they are from."""

import json
import shutil

import numpy as np
import pytest

import emjax
from emjax import OneHot, ReferentialGame
from tests.support import snapshot

pytestmark = pytest.mark.slow

SMALL = {"arch": "gru", "width": 8, "candidates": 2, "vocab_size": 4, "steps": 2, "seeds": 1}
GAME = SMALL | {"values": 4}
PLAIN = GAME | {"attention": "none"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    settings = PLAIN | {"seeds": 2, "steps": 40, "learning_rate": 0.01}
    return emjax.train(OneHot, **settings, workdir=folder).workdir


def test_agents_are_not_tested_on_what_any_ancestor_trained_on(source, tmp_path):
    with pytest.raises(emjax.Error, match=r"trained on 50% of .* --holdout_fraction=0.25"):
        emjax.train(OneHot, **PLAIN, init_from=source, holdout_fraction=0.5, workdir=tmp_path)
    assert not snapshot(tmp_path)
    # A smaller share is within the larger one.
    child = {"init_from": source, "holdout_fraction": 0.125, "workdir": tmp_path / "child"}
    emjax.train(OneHot, **PLAIN | child)
    with pytest.raises(emjax.Error, match="trained on 50% of"):
        emjax.train(OneHot, **PLAIN, init_from=tmp_path / "child", workdir=tmp_path / "next")


def test_an_object_is_known_by_its_features_in_any_file(tmp_path):
    first, second = np.random.default_rng(0).normal(size=(2, 40, 3))
    settings = SMALL | {"eval_rounds": 8}
    emjax.train(ReferentialGame, **settings, features=first, workdir=tmp_path / "a")
    emjax.train(
        ReferentialGame,
        **settings,
        features=second,
        init_from=tmp_path / "a",
        workdir=tmp_path / "b",
    )
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(emjax.Error, match="or their ancestors, were trained on"):
        emjax.train(
            ReferentialGame,
            **settings,
            features=first[::-1],
            init_from=tmp_path / "b",
            workdir=tmp_path / "c",
        )


@pytest.mark.parametrize("types", [("float16", "float32"), ("float32", "float16")], ids="-".join)
def test_an_object_is_known_in_any_type_of_number(tmp_path, types):
    vectors = np.random.default_rng(0).normal(size=(40, 3))
    parent, child = ({"features": vectors.astype(x), "eval_rounds": 8} | SMALL for x in types)
    emjax.train(ReferentialGame, **parent, workdir=tmp_path / "a")
    child |= {"init_from": tmp_path / "a", "workdir": tmp_path / "b"}
    with pytest.raises(emjax.Error, match="trained on 50% of the objects"):
        emjax.train(ReferentialGame, **child, holdout_fraction=0.5)
    assert "1 run" in str(emjax.train(ReferentialGame, **child, dry_run=True))


def test_objects_that_only_float16_confuses_are_not_taken_for_one(tmp_path):
    settings = SMALL | {
        "features": 1e4 + np.random.default_rng(0).random((40, 3)),
        "eval_rounds": 8,
    }
    emjax.train(ReferentialGame, **settings, workdir=tmp_path / "a")
    child = {"init_from": tmp_path / "a", "workdir": tmp_path / "b", "dry_run": True}
    assert "1 run" in str(emjax.train(ReferentialGame, **settings, **child))


def test_classes_are_not_held_out_from_agents_that_saw_other_examples_of_them(tmp_path):
    first, second, third = np.random.default_rng(0).normal(size=(3, 40, 3))

    def train(name, vectors, classes, **more):
        labels = {"labels": {"kind": list(classes * 10)}} if classes else {}
        flags = SMALL | labels | more | {"features": vectors, "eval_rounds": 8}
        return emjax.train(ReferentialGame, **flags, workdir=tmp_path / name).workdir

    parent = train("parent", first, "abcd")
    child = train("child", second, "efgh", holdout="classes", init_from=parent)
    for source in (parent, child):
        with pytest.raises(emjax.Error, match="trained on 100% of the classes"):
            train("refused", third, "dcba", holdout="classes", init_from=source)
    with pytest.raises(emjax.Error, match="objects whose labels it does not have"):
        train("refused", third, "abcd", holdout="classes", init_from=train("blind", first, ""))


def test_frozen_agents_keep_the_scaling_that_they_learnt_with(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(40, 3))
    settings = SMALL | {"features": vectors, "eval_rounds": 8}
    emjax.train(ReferentialGame, **settings, holdout_fraction=0.5, workdir=tmp_path / "a")
    branch = {"init_from": tmp_path / "a", "freeze": "both", "workdir": tmp_path / "b"}
    emjax.train(ReferentialGame, **settings | branch)
    speakers = [emjax.load(tmp_path / name).speaker for name in "ab"]
    np.testing.assert_array_equal(*(x.apply(x.params, vectors).logits for x in speakers))


def test_a_default_may_not_change_what_inherited_agents_compute(source, tmp_path):
    branch = {"init_from": source, "freeze": "both", "workdir": tmp_path}
    with pytest.raises(emjax.Error, match=r"with --attention=none, .* is --attention=both"):
        emjax.train(OneHot, **GAME | branch)
    (row,) = emjax.train(OneHot, **PLAIN | branch).rows
    assert row["gen_acc"] == pytest.approx(emjax.Results.of(source).rows[0]["gen_acc"])
    assert emjax.train(OneHot, **GAME | branch, attention="both", restart=True).rows


@pytest.mark.parametrize("changed", [{"message_length": 3}, {"lengths": "variable"}], ids=str)
def test_nor_may_a_default_change_their_messages(tmp_path, changed):
    emjax.train(OneHot, **GAME | changed, noise=0.1, workdir=tmp_path / "a")
    branch = {"init_from": tmp_path / "a", "workdir": tmp_path / "b"}
    ((name, value),) = changed.items()
    for agents in ("speaker", "listener"):
        with pytest.raises(emjax.Error, match=f"trained with --{name}={value}, and"):
            emjax.train(OneHot, **GAME | branch, init_agents=agents)


def test_a_branch_keeps_to_the_setting_that_it_came_from(source, tmp_path):
    grown = shutil.copytree(source, tmp_path / "grown")
    branch = PLAIN | {"init_from": grown, "learning_rate": 0.001, "workdir": tmp_path / "branch"}
    emjax.train(OneHot, **branch)
    more = {"seeds": 2, "steps": 40, "learning_rate": [0.001, 0.01], "workdir": grown}
    emjax.train(OneHot, **PLAIN | more)
    emjax.train(OneHot, **branch | {"seeds": 2})
    origins = json.loads((tmp_path / "branch/sweep.json").read_text())["origins"]
    assert [x["run"] for x in origins.values()] == ["setting0_seed0", "setting0_seed1"]
    with pytest.raises(emjax.Error, match="has gained settings since"):
        emjax.train(OneHot, **branch | {"seeds": 2, "entropy_weight": [0.1, 0.2]})


def test_a_branch_gains_no_run_from_a_source_that_was_trained_afresh(source, tmp_path):
    again = shutil.copytree(source, tmp_path / "again")
    branch = PLAIN | {"init_from": again, "workdir": tmp_path / "branch"}
    emjax.train(OneHot, **branch)
    emjax.train(OneHot, **PLAIN | {"seeds": 2, "steps": 40}, restart=True, workdir=again)
    with pytest.raises(emjax.Error, match="are not those that they were"):
        emjax.train(OneHot, **branch | {"seeds": 2})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"init_from": "nowhere", "init_agents": "none"}, "--init_from=nowhere: There is no sweep"),
        ({"init_from": "."}, r"--init_from=\.: There is no sweep in \.\.$"),
        ({"init_where": "temperature=2"}, "names temperature, which applies to none of its runs"),
    ],
)
def test_a_source_must_be_a_sweep_that_has_what_is_asked_for(source, tmp_path, flags, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.train(OneHot, **PLAIN | {"init_from": source} | flags, workdir=tmp_path)
