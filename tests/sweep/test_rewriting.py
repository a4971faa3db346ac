import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core

from emjax.sweep.rewriting import for_a_cpu


def rewritten(function, *arguments):
    """What the rewritten function gives, and its text."""
    closed = for_a_cpu(jax.make_jaxpr(function)(*arguments))
    return jax.jit(core.jaxpr_as_fun(closed))(*arguments), str(closed)


def test_the_random_bits_are_jaxs_own():
    def draw(key):
        in_a_loop = jax.lax.map(lambda x: jax.random.bits(x, (2,)), jax.random.split(key))
        several = jax.vmap(lambda x: jax.random.uniform(x, (3, 5)))(jax.random.split(key, 4))
        return [jax.random.bits(key), jax.random.bits(key, (7, 1, 9)), several, in_a_loop]

    found, text = rewritten(draw, key := jax.random.key(5))
    assert "random_bits" not in text
    chex.assert_trees_all_equal(found, jax.jit(draw)(key))


@pytest.mark.parametrize("kind", ["another generator", "bytes", "the older order"])
def test_other_random_bits_are_left_alone(kind):
    key = jax.random.key(0, impl="rbg" if kind == "another generator" else None)
    with jax.threefry_partitionable(kind != "the older order"):
        dtype = np.uint8 if kind == "bytes" else np.uint32
        (found,), _ = rewritten(lambda key: jax.random.bits(key, (5,), dtype), key)
        np.testing.assert_array_equal(found, jax.random.bits(key, (5,), dtype))


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_best_of_a_few_values_is_numpys_with_ties_and_nan_too(count):
    values = np.float32([-np.inf, 0, 1, np.inf, np.nan])
    every_row = values[np.array(list(np.ndindex(*[5] * count)))]

    def function(x):
        return [x.argmax(axis=-1), x[:4].argmax(axis=0), (x > 0).argmax(axis=-1)]

    found, text = rewritten(function, every_row)
    assert "argmax_of_few" in text
    chex.assert_trees_all_equal(found, function(every_row))


def test_sums_and_the_gradients_of_weights_are_numpys():
    rng = np.random.default_rng(0)
    x, weights, back = (np.float32(rng.normal(size=n)) for n in [(6, 7, 40), (40, 3), (6, 7, 3)])
    axes = [0, (0, 1), 1, 2, (1, 2), (0, 2), None]

    def function(x, weights):
        gradient = jax.grad(lambda weights: jnp.vdot(x @ weights, back))(weights)
        return [gradient, (x > 0).sum(axis=2), *(x.sum(axis=axis) for axis in axes)]

    found, text = rewritten(function, x, weights)
    assert all(name in text for name in ("over_rows", "of_first_axes", "of_last_axes"))
    gradient = np.einsum("abw,abo->wo", x, back)
    expected = [gradient, (x > 0).sum(axis=2), *(x.sum(axis=axis) for axis in axes)]
    chex.assert_trees_all_close(found, expected, atol=1e-4)
