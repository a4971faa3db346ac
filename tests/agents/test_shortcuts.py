"""Each faster order of evaluation gives the values and gradients of the plain one."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from emjax.agents import convolution, layers
from emjax.agents.factored import Factored
from emjax.agents.initial import pytorch_init
from emjax.agents.normalization import moments_of

KEY = jax.random.key(0)


def normal(*shape):
    return np.float32(np.random.default_rng(shape).normal(size=shape))


def assert_same(shortcut, plain, *arguments, atol=1e-5):
    def both(function):
        result, pull_back = jax.vjp(function, *arguments)
        return result, pull_back(jnp.cos(jnp.arange(result.size)).reshape(result.shape))

    chex.assert_trees_all_close(*jax.jit(lambda: (both(shortcut), both(plain)))(), atol=atol)


@pytest.mark.parametrize(("heads", "vectors"), [(1, 3), (4, 3), (2, 1)])
@pytest.mark.parametrize("factored", [True, False])
def test_folded_attention_equals_flaxs_on_projected_keys_and_values(heads, vectors, factored):
    x, parts, table = normal(5, 4), normal(5, vectors, 4), normal(4, 8)
    module = layers.Attention(8, heads)
    params = jax.jit(
        lambda: pytorch_init(KEY, module.init(KEY, Factored(x, table), Factored(parts, table)))
    )()

    def folded(params, x, parts, table):
        both = (Factored(y, table) if factored else Factored(y @ table) for y in (x, parts))
        return module.apply(params, *both)[0]

    def plain(params, x, parts, table):
        def dense(name, inputs):
            return nn.Dense(8).apply({"params": params["params"][name]}, inputs)

        x = x @ table
        inputs = {"query": x[:, None], "key": parts @ table, "value": parts @ table}
        read = nn.dot_product_attention(
            *(dense(name, y).reshape(5, -1, heads, 8 // heads) for name, y in inputs.items())
        )
        norm = {"params": params["params"]["norm"]}
        return nn.LayerNorm(1e-5).apply(norm, x + dense("out", read.reshape(5, 8)))

    assert_same(folded, plain, params, x, parts, table / 2)


@pytest.mark.parametrize("pooling", ["none", "average", "concat"])
def test_encoding_each_value_once_equals_encoding_each_object(pooling):
    objects = np.eye(4, dtype=np.float32)[np.random.default_rng(0).integers(4, size=(5, 2))]
    once, each = (layers.ObjectEncoder(8, pooling, one_hot) for one_hot in (True, False))
    params = {"params": {"project": {"kernel": normal(4, 4 if pooling == "concat" else 8)}}}
    params["params"]["project"]["bias"] = params["params"]["project"]["kernel"][0]
    assert_same(*(lambda p, m=m: m.apply(p, objects).whole() for m in (once, each)), params)


@pytest.mark.parametrize(
    ("images", "outputs", "pooled", "in_groups"),
    [
        ((2, 7, 8, 3), 8, False, False),
        ((2, 3, 2, 8), 4, True, False),
        ((6, 7, 5, 4), 40, True, True),
    ],
)
def test_the_cpus_convolutional_layer_equals_flaxs(images, outputs, pooled, in_groups, monkeypatch):
    def plain(x, weights):
        variables = {"params": {"kernel": weights.kernel, "bias": weights.bias}}
        x = nn.relu(nn.Conv(outputs, (3, 3)).apply(variables, x * weights.scale + weights.shift))
        return nn.max_pool(x, (2, 2), (2, 2)) if pooled else x

    if in_groups:
        monkeypatch.setattr(convolution, "_CACHED", 0)
    kernel, bias = normal(3, 3, images[-1], outputs), normal(outputs)
    weights = convolution.Weights(*normal(2, images[-1]), kernel, bias)
    assert_same(
        lambda *x: convolution.layer(*x, pooled), plain, normal(*images), weights, atol=1e-3
    )


def test_the_cpus_moments_are_the_mean_and_the_variance():
    def plain(x):
        return jnp.stack([x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))])

    assert_same(moments_of, plain, 3 + normal(6, 4, 5, 6))
