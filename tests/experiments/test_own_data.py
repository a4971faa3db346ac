"""The referential and reconstruction games on a user's data, from the settings to the report."""

import subprocess
import sys
from dataclasses import dataclass

import flax.linen as nn
import jax
import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

import emjax
from emjax import ReconstructionGame, ReferentialGame, metrics
from emjax.api.interpreting import interpret
from tests.support import read_language, slow, thorough

rng = np.random.default_rng(0)
CLASSES = np.arange(400) % 8
# Far from the origin and in small units, as no network would want them.
FEATURES = 50 + 0.01 * (rng.normal(size=(8, 6))[CLASSES] + 0.3 * rng.normal(size=(400, 6)))
QUICK = {"seeds": 1, "width": 32, "message_length": 3, "batch_size": 64, "steps": 600}
QUICK |= {"learning_rate": 0.005, "eval_every": 300}
TINY = {"seeds": 1, "width": 8, "message_length": 2, "batch_size": 8, "steps": 2}


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_agents_learn_embeddings_whose_file_may_then_move_but_not_change(tmp_path):
    np.save(path := tmp_path / "x.npy", FEATURES)
    settings = QUICK | {"workdir": tmp_path / "run", "eval_rounds": 1000}
    rows = emjax.train(ReferentialGame, features=path, **settings).rows
    assert all(row["gen_acc"] > 0.4 and row["chance"] == pytest.approx(1 / 16) for row in rows)
    meanings, messages, held = read_language(tmp_path / "run", rows[0])
    assert (meanings.ravel().tolist(), held.sum()) == (list(range(400)), 100)
    edits = squareform(cdist(messages, messages, scorer=Levenshtein.distance))
    expected = spearmanr(pdist(np.float32(FEATURES)), edits).statistic
    assert rows[0]["topsim"] == pytest.approx(expected, abs=1e-5)

    path.unlink()
    assert str(tmp_path) not in (tmp_path / "run/sweep.json").read_text()
    speaker, listener = emjax.load(tmp_path / "run", seed=0)
    np.testing.assert_array_equal(speaker(FEATURES), messages)
    unseen = np.flatnonzero(held)
    rounds = np.stack([rng.permutation(unseen)[:16] for _ in range(1500)])
    right = listener(np.array(messages)[rounds[:, 3]], FEATURES[rounds]) == 3
    assert right.mean() == pytest.approx(rows[0]["gen_acc"], abs=0.08)
    assert "chance" in emjax.report(tmp_path / "run").read_text("utf-8")

    assert (
        emjax.train(ReferentialGame, features=FEATURES, **settings).rows[0]["gen_acc"]
        == rows[0]["gen_acc"]
    )
    changed = FEATURES.copy()
    changed[399, 5] += 1e-3
    for other, flag in (({"features": changed}, "features"), ({"labels": CLASSES}, "labels")):
        with pytest.raises(emjax.Error, match=f"it was made with --{flag}="):
            emjax.train(ReferentialGame, **{"features": FEATURES} | settings | other)


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_agents_learn_to_find_the_same_labels_in_another_modality(tmp_path):
    own = np.random.default_rng(1)
    captions = own.normal(size=(8, 2, 4))[CLASSES] + 0.1 * own.normal(size=(400, 2, 4))
    data = {"features": FEATURES, "listener_features": captions, "labels": {"kind": CLASSES}}
    settings = QUICK | {"target": "labels", "distractors": "batch,hard"}
    rows = emjax.train(ReferentialGame, **data, **settings, workdir=tmp_path).rows
    assert all(row["gen_acc"] > 0.7 for row in rows)
    # An eighth of a batch has the target's labels, and some of the rest is sought twice.
    assert 1 / 58 < rows[0]["chance"] < 1 / 32
    meanings, messages, _ = read_language(tmp_path, rows[0])
    assert meanings.ravel().tolist() == CLASSES.tolist()
    assert rows[0]["topsim"] == pytest.approx(metrics.topsim(CLASSES, messages))
    speaker, listener = emjax.load(tmp_path, distractors="batch")
    assert np.mean(listener(speaker(FEATURES), captions[:8]) == CLASSES) > 0.7
    assert "kind" in emjax.report(tmp_path).read_text("utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_agents_learn_every_value_and_frequencies_weight_the_results(tmp_path):
    settings = QUICK | {"attributes": 1, "values": 30, "frequencies": "zipf", "cooling_steps": 600}
    rows = emjax.train(ReconstructionGame, **settings, lengths="variable", workdir=tmp_path).rows
    assert all(row["weighted_acc"] > 0.6 and row["holdout_acc"] is None for row in rows)

    meanings, messages, held = read_language(tmp_path, rows[0])
    speaker, listener = emjax.load(tmp_path, seed=0)
    right, weights = (listener(speaker(meanings)) == meanings)[:, 0], 1 / np.arange(1, 31)
    assert not held.any()
    assert rows[0]["train_acc"] == pytest.approx(right.mean())
    assert rows[0]["weighted_acc"] == pytest.approx(np.average(right, weights=weights), abs=1e-5)
    assert rows[0]["weighted_length"] == pytest.approx(
        np.average(list(map(len, messages)), weights=weights)
    )
    assert "the first training rounds" in emjax.report(tmp_path).read_text("utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_agents_learn_real_vectors_under_squared_error(tmp_path):
    settings = QUICK | {"cooling_steps": 600, "workdir": tmp_path}
    rows = emjax.train(ReconstructionGame, features=FEATURES, **settings).rows
    assert all(row["holdout_acc"] > 0.6 for row in rows)
    *_, held = read_language(tmp_path, rows[0])
    speaker, listener = emjax.load(tmp_path, seed=0)
    error = np.mean((listener(speaker(FEATURES[held])) - FEATURES[held]) ** 2)
    assert rows[0]["holdout_mse"] == pytest.approx(error, rel=0.01)
    assert rows[0]["holdout_acc"] == pytest.approx(1 - error / FEATURES.var(0).mean(), abs=0.01)
    assert "held-out MSE" in emjax.report(tmp_path).read_text("utf-8")


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_reconstruction_learns_a_grid_at_its_defaults(tmp_path):
    first, second = emjax.train(ReconstructionGame, seeds=2, steps=750, workdir=tmp_path).rows
    assert min(first["train_acc"], second["train_acc"]) > 0.8


PARTS = {"features": FEATURES.reshape(400, 3, 2), "labels": {"kind": CLASSES, "odd": CLASSES % 2}}
CHAIN = {"generations": 2, "supervised_steps": 2, "teaching_steps": 2, "frequencies": "zipf"}
CROWD = {"speakers": 2, "listeners": 2, "reset_every": 1, "link": "rl", "noise": 0.1}


@pytest.mark.parametrize(
    ("experiment", "settings", "column"),
    [
        slow(
            ReferentialGame,
            PARTS | CHAIN | {"target": "labels", "distractors": "batch"},
            "ease_of_teaching",
        ),
        thorough(
            ReferentialGame,
            PARTS | CROWD | {"holdout": "classes", "arch": "transformer"},
            "cross_play",
        ),
        thorough(ReconstructionGame, PARTS | CHAIN | {"holdout": "none"}, "weighted_acc"),
        slow(
            ReconstructionGame,
            CROWD | {"holdout_fraction": 0, "attention": "speaker"},
            "agreement",
        ),
        slow(emjax.ILMSymbolic, CHAIN | {"holdout": "combinations"}, "weighted_length"),
    ],
)
def test_the_other_games_options_work_resume_and_report(tmp_path, experiment, settings, column):
    rows = emjax.train(experiment, **TINY | settings, workdir=tmp_path).rows
    assert {row["status"] for row in rows} == {"ok"}
    assert np.isfinite(rows[-1][column])
    budget = "teaching_steps" if "teaching_steps" in settings else "steps"
    resumed = emjax.train(experiment, **TINY | settings | {budget: 4}, workdir=tmp_path).rows
    assert (resumed[-1][budget], resumed[-1]["status"]) == (4, "ok")
    assert emjax.load(tmp_path).speaker.module.message_length == 2
    assert "Unfinished" not in emjax.report(tmp_path).read_text("utf-8")


def test_hooks_take_the_place_of_the_built_in_parts():
    class Linear(nn.Module):
        @nn.compact
        def __call__(self, message, candidates):
            query = nn.Dense(6)(message.reshape(len(message), -1))
            return (query[:, None] * candidates[:, :, 0]).sum(-1)

    @dataclass(frozen=True, kw_only=True)
    class Mine(ReferentialGame):
        def listener(self):
            return Linear()

        def split(self, key):
            return CLASSES == 0

    learner, data = emjax.build(Mine, features=FEATURES, distractors="batch", width=8, batch_size=8)
    state = jax.jit(learner.init)(key := jax.random.key(0), data)
    scores = jax.jit(learner.evaluate)(key, state, data)
    assert (state.split.holdout.size, scores["chance"]) == (50, pytest.approx(1 / 8))
    assert scores["gen_acc"] < 0.4  # The target's place gives nothing away.


def test_a_grid_shares_one_copy_of_the_data():
    given = {
        "features": FEATURES,
        "labels": CLASSES,
        "holdout": "random,classes",
        "distractors": "hard",
    }
    sweep = interpret(ReferentialGame, None, given)
    arrays = [
        x.inputs.read().arrays[name] for x in sweep.jobs for name in ("features", "positions")
    ]
    places = {
        jax.device_put(x, device).unsafe_buffer_pointer()
        for x in arrays
        for device in jax.devices()
    }
    assert (len(arrays), places) == (4, {arrays[0].ctypes.data})


@pytest.mark.parametrize(
    ("experiment", "settings", "message"),
    [
        (ReferentialGame, {"features": ""}, "Give --features"),
        (ReferentialGame, {"features": "nowhere.npy"}, "nowhere.npy cannot be read: No such file"),
        (ReferentialGame, {"features": "."}, "is a folder, but not a finished dataset"),
        (ReferentialGame, {"features": FEATURES[:3]}, "has 3 objects. A game needs 4"),
        (ReferentialGame, {"labels": CLASSES[1:]}, "399 rows, and --features has 400"),
        (ReferentialGame, {"listener_features": FEATURES[1:]}, "--listener_features has 399"),
        (ReferentialGame, {"target": "labels"}, "--target=labels needs --labels"),
        (ReferentialGame, {"target": "labels", "labels": np.arange(400)}, "cannot be played: 100%"),
        (ReferentialGame, {"ignore": "name"}, "no table has .* such as --labels"),
        (ReferentialGame, {"candidates": 101}, "--candidates=101 is more than the 100 held-out"),
        (ReferentialGame, {"distractors": "batch", "batch_size": 1}, "--batch_size from 2"),
        (ReconstructionGame, {"objects": "a.csv"}, "--features or --objects, not both"),
        (ReconstructionGame, {"features": "", "labels": CLASSES}, "--labels needs --features"),
        (ReconstructionGame, {"holdout_fraction": 1}, "holds out 400 of the 400"),
    ],
)
def test_what_cannot_be_played_is_refused(experiment, settings, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.build(experiment, **{"features": FEATURES} | settings)


@pytest.mark.slow
def test_the_command_refuses_changed_content_with_status_2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = TINY | {"features": "x.npy", "labels": "y.csv", "workdir": "run"}
    np.save("x.npy", FEATURES)
    np.savetxt("y.csv", CLASSES, "%d", header="kind", comments="")
    emjax.train(ReferentialGame, **settings)

    np.savetxt("y.csv", CLASSES[::-1], "%d", header="kind", comments="")
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = [sys.executable, "-m", "experiments.referential", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "made with --labels=" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_users_class_may_share_its_name_with_a_built_in_game(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Referential(emjax.extend.Referential):
        def meanings(self):
            return list(np.ndindex(8, 8))

    emjax.train(Referential, **TINY, workdir=tmp_path / "mine")
    emjax.train(ReferentialGame, features=FEATURES, **TINY, workdir=tmp_path / "built_in")
    assert emjax.load(tmp_path / "mine").speaker([[1, 2]]).shape == (1, 2)
    assert emjax.load(tmp_path / "built_in").speaker(FEATURES[:1]).shape == (1, 2)
