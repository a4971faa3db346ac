import collections
import itertools

import chex
import jax
import numpy as np
import pytest
from scipy import stats

import emjax
from emjax import OneHot
from emjax.learners.population import Population, _keys
from tests.support import TINY, built, read_csv

KEY = jax.random.key(0)
SMALL = TINY | {"arch": "gru", "baseline": "moving_average"}


def history(learner, data, steps):
    """The state before the first step and after each, stacked, and the steps' metrics."""

    def step(state, key):
        new, metrics = learner.step(key, state, data)
        return new, (new, metrics)

    @jax.jit
    def run():
        first = learner.init(KEY, data)
        return first, *jax.lax.scan(step, first, jax.random.split(KEY, steps))[1]

    return run()


@pytest.mark.slow
def test_a_population_of_one_pair_equals_the_plain_game():
    point = OneHot(**SMALL, reset_every=3, optimizer="sgd", learning_rate=0.1)
    plain, data = built(point)
    population = Population(plain, 1, 1)
    (_, expected, metrics), (_, found, its_metrics) = (
        history(learner, data, 5) for learner in (plain, population)
    )
    last, same = jax.tree.map(lambda x: x[-1], (found, expected))
    chex.assert_trees_all_close((population.member(last), its_metrics), (same, metrics), atol=1e-5)


def test_everyone_plays_in_every_step_and_every_match_is_equally_likely():
    population, _ = built(OneHot(speakers=2, listeners=3))
    pairs = jax.device_get(jax.jit(jax.vmap(population.pairing))(jax.random.split(KEY, 3000)))
    assert all(set(row) == {0, 1} for row in pairs["speaker"].tolist())
    assert all(sorted(row) == [0, 1, 2] for row in pairs["listener"].tolist())
    counts = collections.Counter(zip(pairs["speaker"][:, 0], pairs["listener"][:, 0], strict=True))
    assert len(counts) == 6
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.slow
def test_each_agent_gets_the_mean_gradient_of_its_own_pairs():
    point = OneHot(**SMALL, speakers=2, listeners=3, optimizer="sgd", learning_rate=1)
    population, data = built(point)
    before = jax.jit(population.init)(KEY, data)
    after, _ = jax.jit(population.step)(KEY, before, data)
    pairs, play = population.pairing(KEY), jax.jit(population.learner.gradients)
    grads = [
        play(key, population.member(before, *pair), data)[0]
        for key, *pair in zip(_keys(KEY, 3), *pairs.values(), strict=True)
    ]
    for role, who in pairs.items():
        for index in set(who.tolist()):
            own = [
                {"params": g[role]} for g, player in zip(grads, who, strict=True) if player == index
            ]
            moved = jax.tree.map(
                lambda a, b, i=index: np.array(a - b)[i], before.params[role], after.params[role]
            )
            chex.assert_trees_all_close(
                moved, jax.tree.map(lambda *x: np.mean(x, 0), *own), atol=1e-6
            )


@pytest.mark.slow
def test_listeners_start_afresh_in_turn_with_their_optimisers():
    point = OneHot(**SMALL, listeners=2, reset_every=2, learning_rate=0)
    first, states, _ = history(*built(point), 7)
    weights = [jax.tree.leaves(x.params["listener"])[0] for x in (first, states)]
    changed = np.diff(np.concatenate([weights[0][None], weights[1]]), axis=0).reshape(7, 2, -1)
    assert np.argwhere(changed.any(axis=-1)).tolist() == [[2, 0], [4, 1], [6, 0]]
    assert states.opt_state["listener"][0].count[-1].tolist() == [1, 3]
    assert states.opt_state["speaker"][0].count[-1].tolist() == [7]


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_a_population_learns_and_its_measures_are_those_of_its_agents(tmp_path):
    settings = {"speakers": 3, "listeners": 2, "width": 32, "learning_rate": 2e-3, "seeds": 2}
    results = emjax.train(OneHot, **SMALL | settings, steps=1200, workdir=tmp_path)
    assert all(row["train_acc"] > 0.75 for row in results.rows)  # chance is 0.25
    assert all(title in str(results) for title in ("cross-play", "agreement"))

    row = results.rows[0]
    trials = np.load(tmp_path / "trials/setting0_seed0_generation1.npz")
    train, held = (trials["meaning"][trials["holdout"] == side] for side in (False, True))
    agents = [emjax.load(tmp_path, seed=0, speaker=i, listener=i % 2) for i in range(3)]
    right = [
        np.mean(b.listener(a.speaker(held), held) == np.arange(4))
        for a, b in itertools.product(agents, agents[:2])
    ]
    assert (row["gen_acc"], row["cross_play"]) == pytest.approx([np.mean(right)] * 2)
    said = [agent.speaker(train) for agent in agents]
    same = [(a == b).all(axis=1).mean() for a, b in itertools.combinations(said, 2)]
    assert row["agreement"] == pytest.approx(np.mean(same))
    with pytest.raises(emjax.Error, match="listener=2 must be from 0 to 1"):
        emjax.load(tmp_path, seed=0, listener=2)


def test_scenes_refuse_a_population():
    with pytest.raises(emjax.Error, match="--speakers and --listeners must be 1 on scenes"):
        emjax.build(emjax.ILMShapes, listeners=2, generations=1)


@pytest.mark.slow
def test_teaching_a_saved_language_adds_its_ease_and_changes_nothing_else(tmp_path):
    settings = SMALL | {"width": 32, "learning_rate": 2e-3, "seeds": 2, "steps": 800}
    # At such a cost, a speaker says nothing.
    settings |= {
        "lengths": "variable",
        "length_cost": [0, 5],
        "workdir": tmp_path,
        "eval_every": 50,
    }
    before = emjax.train(OneHot, **settings).rows
    said = emjax.load(tmp_path, seed=0, length_cost=0).listener([[1, 2]], [[0, 1], [2, 3]])
    after = emjax.train(OneHot, **settings, teaching_steps=200).rows

    ease = [row["ease_of_teaching"] for row in after]
    assert min(ease[:2]) > 0.6
    assert ease[2:] == pytest.approx([0.25] * 2, abs=0.02)  # chance
    unchanged = {"teaching_steps": 0, "ease_of_teaching": None}
    assert [row | unchanged for row in after] == [pytest.approx(r, nan_ok=True) for r in before]
    curve = [r for r in read_csv(tmp_path / "curves.csv") if r["phase"] == "teaching"]
    batches = [float(r["batch_acc"]) for r in curve if r["run"] == "setting0_seed0"]
    assert batches[0] < batches[-1]
    assert ease[0] == pytest.approx(np.mean(batches), abs=1e-5)
    again = emjax.load(tmp_path, seed=0, length_cost=0).listener
    assert again([[1, 2]], [[0, 1], [2, 3]]) == said
