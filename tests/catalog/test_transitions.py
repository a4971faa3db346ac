"""A user's own step, scores and marks, and the learner's methods that they build on."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from tests.support import PLAIN, built_from, read_csv

GAME = PLAIN
KEY = jax.random.key(0)


class Doubled(emjax.OneHot):
    def transition(self):
        def two_steps(learner, key, state, data):
            for own in jax.random.split(key):
                state, recorded = learner.step(own, state, data)
            return state, recorded | {"updates": state.steps}

        return two_steps

    def scores(self):
        return {
            "taken": lambda learner, key, state, data: state.steps,
            "undefined": lambda learner, key, state, data: jnp.nan,
        }


@pytest.mark.slow
def test_a_transition_and_scores_apply_wherever_the_agents_play(tmp_path):
    chain = {"generations": 2, "supervised_steps": 2, "teaching_steps": 2, "steps": 3}
    rows = emjax.train(Doubled, **GAME, **chain, eval_every=1, seeds=1, workdir=tmp_path).rows
    assert [(row["taken"], row["status"]) for row in rows] == [(6, "ok")] * 2
    assert all(math.isnan(row["undefined"]) for row in rows)
    played = [row for row in read_csv(tmp_path / "curves.csv") if row["phase"] == "end_to_end"]
    assert [(row["updates"], row["taken"]) for row in played] == [
        (x, x) for x in ("2.0", "4.0", "6.0")
    ] * 2
    assert emjax.load(tmp_path, generation=1).speaker([[0, 1]]).shape == (1, 2)


@pytest.mark.slow
def test_step_on_draws_by_the_frequencies_and_test_goes_through_a_side():
    class Counting(emjax.OneHot):
        def curves(self):
            return {"mean_row": lambda played: played.batch.objects.mean()}

    learner, data = built_from(Counting, **GAME, batch_size=2000)
    state = jax.jit(learner.init)(KEY, data)
    train, held = (np.asarray(side.rows[: side.size]) for side in state.split)
    frequencies = np.zeros(16, np.float32)
    frequencies[[train.min(), train.max(), held[0]]] = 3, 1, 100
    stepped, recorded = jax.jit(learner.step_on)(KEY, state, data, frequencies)
    assert recorded["mean_row"] == pytest.approx(0.75 * train.min() + 0.25 * train.max(), abs=0.6)
    assert jax.tree.structure(stepped) == jax.tree.structure(state)

    played = jax.jit(lambda *x: learner.test(*x, rounds=6, first=1))(KEY, state, data)
    assert played.batch.objects.tolist() == held[[1, 2, 3, 0, 1, 2]].tolist()
    np.testing.assert_array_equal(
        played.turns[0].message.argmax(-1), played.turns[0].logits.argmax(-1)
    )


def giving(name, value):
    return type("Slip", (emjax.OneHot,), {name: lambda self: value, "__module__": __name__})


def marking(right, loss):
    def play(key, agents, batch):
        turn = agents.speak(batch.shown)
        guess = agents.listen(turn.heard, batch)
        return agents.mark(batch, [turn], guess, right(guess), loss(guess))

    return giving("play", play)


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        (giving("transition", lambda state: state), r"transition\(\) must give a function of"),
        (giving("transition", lambda learner, *x: learner.step(*x)[0]), "what learner.step"),
        (giving("scores", {"topsim": lambda *x: 0.0}), "'topsim' needs another name"),
        (giving("scores", {"all": lambda *x: jnp.zeros(2)}), "'all' must be a scalar"),
        (giving("figures", {"mine": lambda axes: None}), r"figures\(\) must give a dict"),
        (marking(lambda x: x[:, 0], lambda x: x[:, 0]), r"takes `right` as \[rounds, slots\]"),
        (marking(lambda x: x, lambda x: None), r"takes `loss` as \[rounds\]"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(experiment, message, tmp_path):
    with pytest.raises(emjax.Error, match=message):
        emjax.train(experiment, **GAME, seeds=1, steps=1, workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
