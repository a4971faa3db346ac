"""The traffic junction and predator and prey, against their rules and the published figures."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax.environments import BUILT_IN, Adapter

KEY = jax.random.key(0)


def played(name, policy, episodes):
    """Every `Transition` [episodes, steps, ...] of `policy(key, state)`."""
    adapter = Adapter(BUILT_IN[name])

    def step(carry, key):
        acting, stepping = jax.random.split(key)
        found = adapter.step(stepping, *carry, policy(acting, carry[0]))
        return found[:2], found._replace(moment=found.moment.goes_on)

    def episode(key):
        keys = jax.random.split(key, 1 + adapter.max_steps)
        return jax.lax.scan(step, adapter.reset(keys[0]), keys[1:])[1]

    return jax.device_get(jax.jit(jax.vmap(episode))(jax.random.split(KEY, episodes)))


@pytest.mark.parametrize(
    ("name", "entries", "routes", "cells"),
    [("junction_easy", 2, 2, 13), ("junction_medium", 4, 12, 52), ("junction_hard", 8, 56, 128)],
)
def test_routes_cross_the_grid_and_each_lane_has_one_direction(name, entries, routes, cells):
    junction = BUILT_IN[name]
    each = [tuple(route) for entry in junction.routes for route in entry]
    assert (len(junction.routes), len(set(each))) == (entries, routes)
    assert len({cell for route in each for cell in route}) == cells
    moves = {move for route in each for move in itertools.pairwise(route)}
    assert all(np.abs(np.subtract(*move)).sum() == 1 and move[::-1] not in moves for move in moves)
    assert all({0, junction.size - 1} & set(route[end]) for route in each for end in (0, -1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "published"),
    [("junction_easy", 0.282), ("junction_medium", 0.034), ("junction_hard", 0.163)],
)
def test_cars_that_never_brake_succeed_as_often_as_jaxmarls_without_a_channel(name, published):
    steps = played(name, lambda key, traffic: jnp.zeros_like(traffic.age), episodes := 8000)
    error = np.sqrt(published * (1 - published) / episodes)
    assert steps.info["success"][:, -1].mean() == pytest.approx(published, abs=4 * error + 0.002)


def test_a_car_pays_for_its_age_and_for_any_company_in_its_cell():
    steps = played("junction_easy", lambda key, x: jax.random.bernoulli(key, 0.3, x.age.shape), 30)
    routes, traffic = [entry[0] for entry in BUILT_IN["junction_easy"].routes], steps.state
    for episode in range(30):
        ages, has_crashed = np.zeros(5), False
        for step in range(20):
            is_alive, route, place, age = (x[episode, step] for x in traffic[:4])
            ages = np.where(is_alive & (age > 0), ages + 1, 0)
            cells = {x: routes[route[x]][place[x]] for x in np.flatnonzero(is_alive)}
            crashes = [list(cells.values()).count(cells.get(x)) > 1 for x in range(5)]
            has_crashed |= any(crashes)
            expected = -0.01 * ages - 10 * np.array(crashes)
            np.testing.assert_allclose(steps.rewards[episode, step], expected, atol=1e-5)
            assert steps.info["success"][episode, step] == (not has_crashed)
    assert traffic.is_alive.sum(axis=-1).max() == 5


@pytest.mark.parametrize("name", ["prey_easy", "prey_medium"])
def test_predators_that_know_the_way_take_as_long_as_the_furthest_must(name):
    def straight(key, hunt):
        rows, columns = (hunt.prey - hunt.predators).T
        return jnp.select([rows < 0, columns > 0, rows > 0, columns < 0], [1, 2, 3, 4])

    steps, hunt = played(name, straight, 4000), BUILT_IN[name]
    duration = np.take_along_axis(steps.info["duration"], steps.moment.sum(axis=1)[:, None], 1)
    cells, rng = np.array(list(np.ndindex(hunt.size, hunt.size))), np.random.default_rng(0)
    starts = cells[rng.random((40_000, len(cells))).argsort(axis=1)[:, : 1 + hunt.predators]]
    distances = np.abs(starts[:, 1:] - starts[:, :1]).sum(axis=-1)
    assert duration.mean() == pytest.approx(distances.max(axis=1).mean(), rel=0.02)
    paid = steps.rewards.sum(axis=1).mean()
    assert paid == pytest.approx(-0.05 * (distances.mean() - 1), rel=0.02)


def test_a_predator_sees_the_prey_only_within_its_vision():
    environment = BUILT_IN["prey_medium"]
    seen, hunts = jax.vmap(environment.reset)(jax.random.split(KEY, 500))
    window = np.array(seen["predator_0"][:, 120:129]).reshape(-1, 3, 3)
    apart = np.array(hunts.prey - hunts.predators[:, 0])
    is_near = np.abs(apart).max(axis=1) <= 1
    assert window.sum(axis=(1, 2)).tolist() == is_near.tolist()
    assert np.argwhere(window)[:, 1:].tolist() == (apart[is_near] + 1).tolist()


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_predators_without_a_channel_learn_to_take_about_the_published_steps(tmp_path):
    budget = {"steps": 1000, "entropy_cooling_steps": 800, "eval_every": 1000, "seeds": 1}
    (row,) = emjax.train(
        emjax.Episodes, preset="prey_easy", link="none", **budget, workdir=tmp_path
    ).rows
    assert row["duration"] == pytest.approx(16.4, abs=1.2)


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_cars_learn_to_cross_by_talking_and_the_report_draws_them(tmp_path):
    budget = {
        "steps": 1000,
        "entropy_cooling_steps": 800,
        "eval_every": 1000,
        "eval_episodes": 1000,
    }
    (row,) = emjax.train(
        emjax.Episodes, preset="junction_easy", seeds=1, **budget, workdir=tmp_path
    ).rows
    assert row["success"] > 0.7 > 0.4 > row["success_scrambled"]
    page = emjax.report(tmp_path).read_text("utf-8")
    assert "This is the same episode on its grid." in page
    assert "reward.car_0" not in str(emjax.Results.of(tmp_path))
    assert "Cars on the road: 0. There has been no crash." in page
