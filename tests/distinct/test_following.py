"""`each_row_once` gives the values and the gradients of the plain order, for any function."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from emjax.distinct import each_row_once, following, known_below
from tests.support import slow

ROUNDS, WIDTH = 200, 6
rng = np.random.default_rng(0)
OBJECTS, WEIGHTS = (np.float32(rng.normal(size=n)) for n in [(5, WIDTH), (WIDTH, WIDTH)])
TARGETS = rng.integers(4, size=ROUNDS)  # No round has the last object.
NOISE = np.float32(rng.gumbel(size=(ROUNDS, 3, 2)))


def rows_of_products(function, *arguments):
    """For each matrix product in the function's trace, how many vectors it gives."""

    def of(jaxpr):
        for equation in jaxpr.eqns:
            if equation.primitive.name == "dot_general":
                yield np.prod(equation.outvars[0].aval.shape[:-1])
            for inner in jax.extend.core.jaxprs_in_params(equation.params):
                yield from of(inner)

    return list(of(jax.make_jaxpr(function)(*arguments).jaxpr))


def assert_as_in_plain_order(function, *arguments):
    def both(function):
        result, pull_back = jax.vjp(function, *arguments)
        # Rows that are alike get different gradients.
        return result, pull_back(jnp.cos(jnp.arange(result.size)).reshape(result.shape))

    found, plain = jax.jit(lambda: (both(lambda *x: each_row_once(function, *x)), both(function)))()
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(plain))
    chex.assert_trees_all_close(found, plain, rtol=1e-3, atol=1e-3)


def looked_up(objects):
    return objects[known_below(len(objects), TARGETS)]


def message_for(x):
    return jax.nn.one_hot((x[:, :, None].reshape(ROUNDS, 3, 2) + NOISE).argmax(axis=-1), 2)


def recurrent(x, weights, reverse=False):
    def step(state, symbol):
        state = jnp.tanh(state @ weights + symbol @ weights[:2])
        return state, state

    symbols = message_for(x).swapaxes(0, 1)
    return jax.lax.scan(step, jnp.zeros_like(x), symbols, reverse=reverse)[1].swapaxes(0, 1)


@jax.custom_jvp
def rounded(x):
    return jnp.round(x)


rounded.defjvp(lambda x, tangent: (rounded(x[0]), tangent[0] * x[0]))

ALIKE = {
    "layers": lambda x, w: nn.gelu(nn.standardize(x @ w)) @ w,
    "a derivative of its own": lambda x, w: rounded(nn.relu(x @ w)) @ w,
    "a softmax and a running sum": lambda x, w: nn.softmax(x @ w).cumsum(axis=1)[:, ::-1] @ w,
    "new shapes": lambda x, w: jnp.pad(x.reshape(-1, 2, 3), [(0, 0), (1, 0), (0, 3)]) @ w,
    "rounds on another axis": lambda x, w: jnp.tanh((x @ w).T[::-1]).T @ w,
    "a loop over a message": recurrent,
    "a loop from its end": lambda x, w: recurrent(x, w, reverse=True),
    "a message and an object": lambda x, w: (message_for(x)[:, 0] @ w[:2] + x) @ w,
}
MIXED = {
    "dropout": lambda x, w: (x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape)) @ w,
    "the round's number": lambda x, w: (x + jnp.arange(ROUNDS)[:, None] / ROUNDS) @ w,
    "the round before": lambda x, w: (x + jnp.roll(x, 1, axis=0)) @ w,
    "a running sum of rounds": lambda x, w: jnp.tanh(x.cumsum(axis=0)) @ w,
    "attention over rounds": lambda x, w: nn.softmax(x @ x.T) @ x @ w,
    "sorted rounds": lambda x, w: jnp.sort(x, axis=0) @ w,
}


@pytest.fixture(autouse=True)
def tables_wherever_they_can_be(monkeypatch):
    monkeypatch.setattr(following, "_MOST_WORK", np.inf)


@pytest.mark.parametrize("name", ALIKE | MIXED)
def test_rows_are_computed_once_just_where_they_are_treated_alike_and_apart(name):
    def function(objects, weights):
        return (ALIKE | MIXED)[name](looked_up(objects), weights)

    assert_as_in_plain_order(function, OBJECTS, WEIGHTS)
    rows = rows_of_products(lambda *x: each_row_once(function, *x), OBJECTS, WEIGHTS)
    assert max(rows) <= 15 if name in ALIKE else rows[-1] == ROUNDS


def test_batch_norm_has_the_statistics_of_all_the_rounds():
    def function(objects, weights):
        variables = {"params": {"scale": weights[0], "bias": weights[1]}}
        norm = nn.BatchNorm(use_running_average=False)
        normal, new = norm.apply(variables, looked_up(objects) @ weights, mutable="batch_stats")
        return normal @ weights + new["batch_stats"]["var"]

    assert_as_in_plain_order(function, OBJECTS, WEIGHTS)


def test_a_row_that_no_round_has_cannot_spoil_the_gradients():
    objects = np.concatenate([np.abs(OBJECTS[:4]), -np.ones((1, WIDTH), np.float32)])
    assert_as_in_plain_order(lambda x, w: jnp.sqrt(looked_up(x) @ w**2), objects, WEIGHTS)


@pytest.mark.parametrize("mode", ["clip", "fill", "wrap"])
def test_places_out_of_bounds_give_what_they_do_in_jax(mode):
    def function(objects, weights):
        return jnp.nan_to_num(jnp.take(objects, 3 * TARGETS - 2, axis=0, mode=mode)) @ weights

    assert_as_in_plain_order(function, OBJECTS, WEIGHTS)


def test_tables_that_save_too_little_are_not_used(monkeypatch):
    def function(objects, weights):
        return jnp.sort(looked_up(objects) @ weights, axis=0) @ np.ones((WIDTH, 500), np.float32)

    def rows():
        return rows_of_products(lambda *x: each_row_once(function, *x), OBJECTS, WEIGHTS)

    assert rows() == [5, ROUNDS]
    monkeypatch.undo()
    assert rows() == [ROUNDS, ROUNDS]


def test_code_that_prints_sees_every_round():
    seen = []

    def function(objects):
        jax.debug.callback(lambda x: seen.append(x.shape), x := looked_up(objects) @ WEIGHTS)
        return x

    jax.block_until_ready(jax.jit(lambda x: each_row_once(function, x))(OBJECTS))
    jax.effects_barrier()
    assert seen == [(ROUNDS, WIDTH)]


@pytest.mark.parametrize("seed", [0, 1, *map(slow, range(2, 12))])
def test_any_chain_of_layers_keeps_its_values_and_gradients(seed):
    layers = list((ALIKE | MIXED).values())
    chosen = np.random.default_rng(seed).choice(len(layers), 4)

    def function(objects, weights):
        x = looked_up(objects)
        for index in chosen:
            x = jnp.tanh(x + layers[index](x, weights).reshape(ROUNDS, -1, WIDTH).mean(axis=1))
        return x

    assert_as_in_plain_order(function, OBJECTS, WEIGHTS / 2)
