"""Each score is what its name says, to a known precision."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax import OneHot, ReconstructionGame, extend, metrics
from emjax.api.interpreting import interpret
from tests.support import built_from, slow

KEY = jax.random.key(0)
SMALL = {"arch": "gru", "width": 8, "batch_size": 8, "message_length": 2, "vocab_size": 4}
ONE_RUN = SMALL | {"seeds": 1, "steps": 1}


@pytest.mark.slow
def test_r_squared_is_against_each_sides_own_variance(tmp_path):
    rng, held = np.random.default_rng(0), np.arange(80) < 20
    # The two parts are far apart, so a listener that only knows that must not be credited.
    vectors = rng.normal(size=(80, 2, 3)) * np.where(held, 0.05, 1)[:, None, None] + [[0], [3]]
    counts = 1 + np.arange(80) % 5
    labels = {"side": np.where(held, "test", "train"), "count": counts}
    settings = {"features": vectors, "labels": labels, "holdout": "side", "frequencies": "count"}
    (row,) = emjax.train(ReconstructionGame, **ONE_RUN, **settings, workdir=tmp_path).rows
    speaker, listener = emjax.load(tmp_path)
    errors = np.square(listener(speaker(vectors)) - vectors).mean(axis=(1, 2))

    def explained(rows, weights=None):
        mean = np.average(vectors[rows], 0, weights)
        variance = np.average(np.square(vectors[rows] - mean).mean(axis=(1, 2)), 0, weights)
        return pytest.approx(1 - np.average(errors[rows], 0, weights) / variance, rel=1e-3)

    assert (row["holdout_acc"], row["train_acc"]) == (explained(held), explained(~held))
    assert row["weighted_acc"] == explained(~held, counts[~held])
    assert row["holdout_mse"] == pytest.approx(errors[held].mean(), rel=1e-3)
    assert max(row["holdout_acc"], row["train_acc"]) <= 0


@pytest.mark.slow
def test_r_squared_of_one_object_is_undefined_and_the_run_is_sound(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(10, 3))
    settings = ONE_RUN | {"features": vectors, "holdout_fraction": 0.1, "teaching_steps": 1}
    (row,) = emjax.train(ReconstructionGame, **settings, workdir=tmp_path).rows
    assert math.isnan(row["holdout_acc"])
    assert (row["status"], row["holdout_mse"] > 0) == ("ok", True)


def tossing(base):
    class Tossing(base):
        def meanings(self):
            return np.array(list(np.ndindex(4, 4)))

        def play(self):
            def toss(key, agents, batch):
                turn = agents.speak(batch.shown)
                guess, rounds = agents.listen(turn.heard, batch), len(batch.objects)
                heads = jax.random.bernoulli(key, 0.5, (rounds, 1))
                return agents.mark(batch, [turn], guess, heads, jnp.zeros(rounds))

            return toss

    return Tossing


@pytest.mark.parametrize(
    ("base", "settings"),
    [
        (extend.Reconstruction, {}),
        slow(ReconstructionGame, {"frequencies": "zipf", "zipf_exponent": 3, "speakers": 2}),
        slow(extend.Referential, {"candidates": 4}),
    ],
)
def test_a_fair_coin_scores_a_half_with_a_small_standard_error(base, settings):
    learner, data = built_from(tossing(base), **SMALL | settings)
    state, evaluate = jax.jit(learner.init)(KEY, data), jax.jit(learner.evaluate)
    found = [evaluate(key, state, data) for key in jax.random.split(KEY, 40)]
    for name in found[0].keys() - {"agreement"}:
        # Its estimate from 40 evaluations is within a third of the real one.
        assert np.sqrt(np.mean([(x[name] - 0.5) ** 2 for x in found])) < 0.025, name


def test_a_listeners_lesson_is_scored_on_enough_rounds():
    settings = SMALL | {"values": 5, "candidates": 2, "generations": 2}
    phases, data = emjax.build_phases(OneHot, **settings)
    lesson = phases[2].learner
    state, evaluate = jax.jit(lesson.init)(KEY, data), jax.jit(lesson.evaluate)
    found = [evaluate(key, state, data) for key in jax.random.split(KEY, 40)]
    assert all(np.std([x[name] for x in found]) < 0.025 for name in ("train_acc", "gen_acc"))


def test_cross_play_is_empty_if_nothing_is_held_out():
    learner, data = built_from(ReconstructionGame, **SMALL, attributes=1, speakers=2)
    scores = jax.eval_shape(lambda: learner.evaluate(KEY, learner.init(KEY, data), data))
    assert set(scores) == {"train_acc", "agreement", "information_loss", "adaptation_loss"}


@pytest.mark.parametrize(
    ("experiment", "shared", "name", "values"),
    [
        (ReconstructionGame, {}, "attributes", [1, 2]),
        (emjax.ReferentialGame, {"features": np.eye(40)}, "holdout_fraction", [0.1, 0.5]),
        (OneHot, {"objects": "objects.csv"}, "holdout_fraction", [0.1, 0.5]),
        (OneHot, {"objects": "objects.csv", "meaning": "a,b,c,d,e"}, "holdout", ["random", "side"]),
        (emjax.ILMSymbolic, {"objects": "objects.csv"}, "holdout_size", [1, 20]),
    ],
)
def test_a_setting_is_the_same_alone_in_a_grid_and_in_cases(
    tmp_path, monkeypatch, experiment, shared, name, values
):
    monkeypatch.chdir(tmp_path)
    rows = [",".join(f"v{x}" for x in row) for row in np.ndindex(2, 2, 2, 2, 3)]
    sides = ["test" if index < 5 else "train" for index in range(len(rows))]
    lines = rows if name != "holdout" else map(",".join, zip(rows, sides, strict=True))
    header = "a,b,c,d,e" + (",side" if name == "holdout" else "")
    (tmp_path / "objects.csv").write_text("\n".join([header, *lines]))

    def points(**settings):
        sweep = interpret(experiment, None, shared | settings)
        rows = (job.settings.columns() | {"objects": None} for job in sweep.jobs)
        return sorted(rows, key=lambda row: row[name])

    alone = [points(**{name: value})[0] for value in values]
    assert points(**{name: values}) == points(cases=[{name: x} for x in values]) == alone


def test_a_subclass_that_assigns_a_share_holds_it_out_even_with_one_attribute():
    class Holding(ReconstructionGame):
        attributes, holdout_fraction = 1, 0.5

    assert emjax.build(Holding, **SMALL)[0].game.holdout == 4


MEANINGS = np.array(list(np.ndindex(8, 8)))


def measured(messages):
    """Each measure that is 1 for a compositional language, with the best listener for it."""
    said = {tuple(message): meaning for message, meaning in zip(messages, MEANINGS, strict=True)}

    def listener(heard):
        return np.array([said.get(tuple(message), MEANINGS[0]) for message in heard])

    return {
        "dictionary": emjax.dictionary(lambda _: messages, listener, MEANINGS).score,
        **{x: getattr(metrics, x)(MEANINGS, messages) for x in ("topsim", "posdis", "bosdis")},
    }


def test_every_measure_is_high_for_a_compositional_language():
    found = measured(MEANINGS + np.array([0, 8]))
    assert found == pytest.approx(dict.fromkeys(found, 1))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["constant", "nearly constant", "random"])
def test_no_measure_is_high_for_a_language_that_says_nothing(kind, seed):
    rng, messages = np.random.default_rng(seed), np.zeros((64, 2), int)
    if kind == "random":
        messages = rng.integers(16, size=(64, 2))
    elif kind == "nearly constant":
        messages[rng.choice(64, 3, replace=False)] = 1
    assert not {name: x for name, x in measured(messages).items() if abs(x) > 0.25}


@pytest.mark.slow
def test_agents_at_chance_have_no_dictionary_to_speak_of(tmp_path):
    settings = {"arch": "gru", "width": 8, "batch_size": 8, "steps": 20, "attention": "none"}
    rows = emjax.train(OneHot, **settings, learning_rate=0.001, seeds=6, workdir=tmp_path).rows
    assert not [row["dictionary_score"] for row in rows if row["dictionary_score"] > 0.2]
