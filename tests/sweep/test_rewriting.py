from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from emjax.sweep.rewriting import for_platform
from tests.support import along_the_last_axis


def rewritten(function, *arguments, platform="cpu"):
    """What the rewritten function gives, and its text."""
    traced = jax.jit(for_platform(platform, function)).trace(*arguments)
    return traced.lower().compile()(*arguments), str(traced.jaxpr)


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
        found, _ = rewritten(lambda key: jax.random.bits(key, (5,), dtype), key)
        np.testing.assert_array_equal(found, jax.random.bits(key, (5,), dtype))


@pytest.mark.parametrize("count", [1, 2, 4, 5])
def test_the_best_of_some_values_is_numpys_with_ties_and_nan_too(count):
    values = np.float32([-np.inf, 0, 1, np.inf, np.nan])
    every_row = values[np.array(list(np.ndindex(*[5] * count)))]

    def function(x):
        return [x.argmax(axis=-1), x[:4].argmax(axis=0), (x > 0).argmax(axis=-1)]

    found, text = rewritten(function, every_row)
    assert ("argmax_of_few" in text, "argmax_of_many" in text) == (count < 5, True)
    chex.assert_trees_all_equal(found, function(every_row))


def test_sums_and_the_gradients_of_a_layer_are_numpys():
    rng = np.random.default_rng(0)
    x, weights, back = (np.float32(rng.normal(size=n)) for n in [(6, 7, 40), (40, 3), (6, 7, 3)])
    axes = [0, (0, 1), 1, 2, (1, 2), (0, 2), None]

    def function(x, weights):
        gradients = jax.grad(lambda x, weights: jnp.vdot(x @ weights, back), (0, 1))(x, weights)
        return [*gradients, (x > 0).sum(axis=2), *(x.sum(axis=axis) for axis in axes)]

    found, text = rewritten(function, x, weights)
    assert all(
        name in text for name in ("over_rows", "with_transpose", "of_first_axes", "of_last_axes")
    )
    gradients = back @ weights.T, np.einsum("abw,abo->wo", x, back)
    expected = [*gradients, (x > 0).sum(axis=2), *(x.sum(axis=axis) for axis in axes)]
    chex.assert_trees_all_close(found, expected, atol=1e-4)


def test_large_gathers_and_the_gradients_of_convolutions_keep_their_values():
    rng = np.random.default_rng(0)
    x, kernel = (np.float32(rng.normal(size=n)) for n in [(2, 3, 6, 5), (4, 3, 2, 3)])

    def function(x, kernel):
        convolved = jax.lax.conv(x, kernel, (2, 1), "SAME")
        return jnp.sin(convolved.ravel()[np.arange(5000) % 99]).sum()

    found, text = rewritten(gradients := jax.grad(function, (0, 1)), x, kernel)
    assert "in_usual_layout" in text
    chex.assert_trees_all_close(found, gradients(x, kernel), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_of_images_that_are_smaller_than_its_kernel_keeps_its_values(stride):
    rng = np.random.default_rng(0)
    x, kernel = (np.float32(rng.normal(size=n)) for n in [(2, 2, 2 * stride, 3), (3, 5, 3, 4)])
    layout = "NHWC", "HWIO", "NHWC"

    def function(x, kernel):
        convolved = jax.lax.conv_general_dilated(x, kernel, (1, stride), "SAME", None, None, layout)
        return jnp.sin(convolved).sum()

    assert "in_usual_layout" in rewritten(function, x, kernel)[1]
    found, _ = rewritten(both := jax.value_and_grad(function, (0, 1)), x, kernel)
    chex.assert_trees_all_close(found, both(x, kernel), rtol=1e-4, atol=1e-4)


def with_gradient(lookup):
    return lambda x, places: (lookup(x, places), jax.grad(lambda x: lookup(x**2, places).sum())(x))


LOOKUPS = {
    "along": with_gradient(partial(jnp.take_along_axis, axis=1, mode="clip")),
    "filled": lambda x, places: jnp.take(x, places, axis=1, mode="fill", fill_value=7),
    "pairs": with_gradient(lambda x, places: x[places % 3, places % x.shape[1]]),
    "under vmap": with_gradient(jax.vmap(lambda row, places: row[places % len(row)])),
    "booleans": lambda x, places: (x[0] > 0)[places],
    "counts": lambda x, places: jnp.zeros(x.shape[1], int).at[places].add(1, mode="drop"),
    "set": lambda x, places: jax.vmap(lambda row, place: row.at[place].set(5))(x, places[:, 0]),
}


@pytest.mark.parametrize("size", [5, 300])
def test_a_tpu_looks_nothing_up_along_the_last_axis_and_finds_the_same(size):
    rng = np.random.default_rng(0)
    x, places = np.float32(rng.normal(size=(3, size))), rng.integers(size + 9, size=(3, 40))
    x[1, 2] = np.inf  # A product with a one-hot array would spread this.

    def function(x, places):
        return {name: lookup(x, places) for name, lookup in LOOKUPS.items()}

    def faults(function):
        return along_the_last_axis(jax.jit(function).lower(x, places).as_text())

    assert len(faults(function)) >= len(LOOKUPS)
    assert not faults(for_platform("tpu", function))
    found, _ = rewritten(function, x, places, platform="tpu")
    chex.assert_trees_all_close(found, jax.jit(function)(x, places), rtol=1e-5)
