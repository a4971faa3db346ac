"""Layers that speakers and listeners share. Their arithmetic is that of PyTorch's."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from emjax.agents.factored import Factored
from emjax.support.errors import Error
from emjax.support.shapes import parts_and_features

_gelu = partial(nn.gelu, approximate=False)
# With no more than these to attend over, a fused multiply and sum beats many tiny matrix products.
_FEW_NUMBERS = 100


def sigmoid(x: Array) -> Array:
    """The sigmoid, in a form that is cheaper on a CPU than `nn.sigmoid`."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def gated(scores: Array, gate: Any) -> Array:
    """Attention scores times an agent's `attention_gate`. With 0 it reads its vectors' average."""
    return scores if gate is None else gate * scores


def stack(module: nn.Module, name: str, layers: int, make: Callable[[], nn.Module]) -> list[Any]:
    """In `setup`, gives `module` the submodules `name`, `name_2`, `name_3` and so on."""
    names = [name, *(f"{name}_{number}" for number in range(2, layers + 1))]
    for each in names:
        setattr(module, each, make())
    return [getattr(module, each) for each in names]


def sinusoids(length: int, width: int) -> np.ndarray:
    """The positional encodings of Vaswani et al. (2017), [length, width]."""
    column = np.arange(width)
    angle = np.arange(length)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angle), np.sin(angle)).astype(np.float32)


class _QuickParameters(nn.Module):
    """Flax traces a parameter's initialiser at every use, to check its shape. This just compares.

    That saves a third of the time in which a step is traced.
    """

    starts_as_in_pytorch = True  # Its initialisers are only Flax's defaults, which may be redrawn.

    @nn.nowrap
    def param(self, name: str, initialiser: Any, shape: Any, *more: Any, **options: Any) -> Any:  # type: ignore[override]
        found: Any = self.get_variable("params", name)
        if getattr(found, "shape", None) == tuple(shape):
            return found
        return super().param(name, initialiser, shape, *more, **options)


class Dense(_QuickParameters, nn.Dense):
    pass


class LayerNorm(_QuickParameters):
    """Flax's, in the form that a GPU computes in the fewest kernels."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = jnp.square(centred).mean(axis=-1, keepdims=True)
        return centred * lax.rsqrt(variance + 1e-5) * scale + bias


class Linear(_QuickParameters):
    """`nn.Dense` for factored vectors, with weights that a caller can fold into others."""

    inputs: int
    outputs: int
    use_bias: bool = True

    def setup(self) -> None:
        shape = self.inputs, self.outputs
        self.kernel = self.param("kernel", nn.linear.default_kernel_init, shape)
        self.bias = jnp.zeros(self.outputs)
        if self.use_bias:
            self.bias = self.param("bias", nn.initializers.zeros, (self.outputs,))

    def __call__(self, x: Factored) -> Array:
        return x.parts @ x.times(self.kernel) + self.bias


class Embed(_QuickParameters):
    """Embeds messages [rounds, length, vocab].

    With `start`, the all-zero symbol has an embedding too. `positions` adds sinusoids.
    """

    width: int
    start: bool = False
    positions: bool = False

    @nn.compact
    def __call__(self, symbols: Array) -> Factored:
        if self.start:
            symbols = jnp.concatenate([symbols, 1 - symbols.sum(-1, keepdims=True)], axis=-1)
        rounds, length, rows = symbols.shape
        table = self.param("embedding", nn.linear.default_embed_init, (rows, self.width))
        if self.positions:
            places = jnp.broadcast_to(jnp.eye(length), (rounds, length, length))
            symbols = jnp.concatenate([symbols, places], axis=-1)
            table = jnp.concatenate([table, sinusoids(length, self.width)])
        return Factored.of(symbols, table)


class ObjectEncoder(nn.Module):
    """Objects [n, ...] -> the vectors that an agent attends over, [n, vectors, width].

    `pooling` is "none" for a vector a part. An agent without attention gets a single vector: the
    "average" or the "concat" of the parts' vectors, or with "average_first" that of their average.
    Perkins has two without a GELU: "linear" is one layer on the sum of the parts, and "embeddings"
    is the sum of an embedding for each part. They differ only in the bias and the initial values.
    `one_hot` promises that every part is one-hot, so that each value can be encoded once.
    """

    width: int
    pooling: str
    one_hot: bool = False

    @nn.compact
    def __call__(self, objects: Array) -> Factored:
        n, (parts, features) = len(objects), parts_and_features(objects.shape[1:])
        objects = objects.reshape(n, parts, features)
        if self.pooling == "concat" and self.width < parts:
            raise Error(f"To join {parts} parts, an agent needs a width of at least {parts}.")
        if self.pooling == "embeddings":
            return Factored(Embed(self.width, name="embed")(objects.sum(1, keepdims=True)).whole())
        width = self.width // parts if self.pooling == "concat" else self.width
        project = Linear(features, width, name="project")
        if self.pooling == "linear":
            return Factored(project(Factored(objects.sum(axis=1, keepdims=True))))
        if self.pooling == "average_first":
            vectors = Factored(_gelu(project(Factored(objects).mean())))
        elif self.one_hot and features <= width:
            vectors = Factored(objects, _gelu(project.kernel + project.bias))
        else:
            vectors = Factored(_gelu(project(Factored(objects))))
        if self.pooling == "concat":
            joined = vectors.whole().reshape(n, 1, -1)
            return Factored(jnp.pad(joined, ((0, 0), (0, 0), (0, self.width % parts))))
        return vectors.mean() if self.pooling == "average" else vectors


class LSTMCell(nn.Module):
    """(cell, hidden), inputs -> (cell, hidden). One product gives all four gates.

    The inputs must have been `projected`, which is done once for all the places of a message.
    Either part of the state may be NumPy's zeros, which cost nothing. `fed` is a further input, as
    if it were joined to the others.
    """

    width: int
    inputs: int

    def setup(self) -> None:
        self.input = Linear(self.inputs, 4 * self.width)
        self.hidden = Linear(self.width, 4 * self.width)
        self.fed = Dense(4 * self.width, use_bias=False)

    def projected(self, inputs: Factored) -> Factored:
        return Factored(inputs.parts, inputs.times(self.input.kernel))

    def __call__(
        self, state: tuple[Any, Any], inputs: Factored, fed: Array | None = None
    ) -> tuple[Array, Array]:
        cell, hidden = state
        gates = inputs.whole() + (self.input.bias + self.hidden.bias)
        if not _are_zeros(hidden):
            gates = gates + hidden @ self.hidden.kernel
        if fed is not None:
            gates = gates + self.fed(fed)
        enter, forget, update, leave = jnp.split(gates, 4, axis=-1)
        new = sigmoid(enter) * jnp.tanh(update)
        cell = new if _are_zeros(cell) else sigmoid(forget) * cell + new
        return cell, sigmoid(leave) * jnp.tanh(cell)


def _are_zeros(array: Any) -> bool:
    return isinstance(array, np.ndarray) and not array.any()


def _products(probe: Array, vectors: Array) -> Array:
    """Those of `vectors` [..., n, width] with `probe` [..., heads, width], as [..., n, heads]."""
    if math.prod(vectors.shape[-2:]) > _FEW_NUMBERS:
        return jnp.einsum("...hk,...nk->...nh", probe, vectors)
    return jnp.sum(probe[..., None, :, :] * vectors[..., None, :], axis=-1)


def _weighted_sum(weights: Array, vectors: Array) -> Array:
    """That of `vectors` [..., n, width] by `weights` [..., n, heads], as [..., heads, width]."""
    if math.prod(vectors.shape[-2:]) > _FEW_NUMBERS:
        return jnp.einsum("...nh,...nk->...hk", weights, vectors)
    return jnp.sum(weights[..., None] * vectors[..., None, :], axis=-3)


class Attention(nn.Module):
    """Scaled dot-product attention with its residual connection and layer norm.

    No key or value is built: their projections fold into the query's and the output's.
    """

    width: int
    heads: int = 1

    def setup(self) -> None:
        self.query = Linear(self.width, self.width)
        self.key = Linear(self.width, self.width)  # its bias cancels in the softmax
        self.value = Linear(self.width, self.width)
        self.out = Linear(self.width, self.width)
        self.norm = LayerNorm()

    def __call__(
        self, x: Factored, memory: Factored, visible: Any = None, gate: Any = None
    ) -> tuple[Array, Array]:
        """Updates `x` [..., width] from `memory` [..., n, width].

        Also returns the weights [..., n], averaged over the heads. `visible` [..., n] says which
        vectors may be read, and `gate` multiplies the scores.
        """

        def by_head(array: Array) -> Array:
            return array.reshape(*array.shape[:-1], self.heads, -1)

        keys = by_head(memory.times(self.key.kernel))
        query, parts = by_head(x.times(self.query.kernel)), memory.parts
        if memory.shape[-2] == 1:  # nothing to choose from
            weights = jnp.ones((*memory.shape[:-1], self.heads))
        else:
            # einsum takes the cheapest order for these sizes.
            probe = jnp.einsum("...w,whd,khd->...hk", x.parts, query, keys)
            probe += jnp.sum(by_head(self.query.bias) * keys, axis=-1).T
            products = _products(probe, parts)
            scores = gated(products / math.sqrt(self.width // self.heads), gate)
            if visible is not None:
                scores = jnp.where(visible[..., None], scores, -1e30)
            weights = nn.softmax(scores, axis=-2)
        mixed = _weighted_sum(weights, parts)
        values = by_head(memory.times(self.value.kernel))
        out = self.out.kernel.reshape(self.heads, -1, self.width)
        if x.table is None:
            updated = x.parts + jnp.einsum("...hk,khd,hdw->...w", mixed, values, out)
        else:  # One product gives both the residual and what is read.
            table = jnp.einsum("khd,hdw->hkw", values, out).reshape(-1, self.width)
            updated = x.plus(Factored(mixed.reshape(*mixed.shape[:-2], -1), table))
        return self.norm(updated + self.out(Factored(self.value.bias))), weights.mean(axis=-1)


class FeedForward(nn.Module):
    """A Transformer's feed-forward block, twice as wide inside, with residual and layer norm."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]
        inner = nn.relu(Dense(2 * width, name="expand")(x))
        return LayerNorm(name="norm")(x + Dense(width, name="contract")(inner))
