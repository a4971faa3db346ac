"""Layers that speakers and listeners share. Their arithmetic is that of PyTorch's."""

import math
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

LayerNorm = partial(nn.LayerNorm, epsilon=1e-5)


def pytorch_init(key: Array, params: Any) -> Any:
    """Redraws `params`: embeddings from N(0, 1), weights and biases uniform in ±1/√fan-in."""
    flat = traverse_util.flatten_dict(params)
    # One draw for all the arrays compiles many times faster than a draw each.
    sizes = [flat[path].size for path in sorted(flat)]
    noise = jax.random.uniform(key, (sum(sizes),), minval=np.nextafter(np.float32(-1), 0))
    for path, uniform in zip(sorted(flat), jnp.split(noise, np.cumsum(sizes)[:-1]), strict=True):
        uniform = uniform.reshape(flat[path].shape)
        kernel = flat.get((*path[:-1], "kernel"))
        if path[-1] == "embedding":
            flat[path] = math.sqrt(2) * jax.scipy.special.erfinv(uniform)
        elif kernel is not None:
            flat[path] = uniform / math.sqrt(math.prod(kernel.shape[:-1]))
    return traverse_util.unflatten_dict(flat)


def sinusoids(length: int, width: int) -> np.ndarray:
    """The positional encodings of Vaswani et al. (2017), [length, width]."""
    column = np.arange(width)
    angle = np.arange(length)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angle), np.sin(angle)).astype(np.float32)


class Embed(nn.Module):
    """Embeds symbols [..., vocab]. With `start`, the all-zero symbol has an embedding too."""

    width: int
    start: bool = False

    @nn.compact
    def __call__(self, symbols: Array) -> Array:
        if self.start:
            symbols = jnp.concatenate([symbols, 1 - symbols.sum(-1, keepdims=True)], axis=-1)
        shape = (symbols.shape[-1], self.width)
        return symbols @ self.param("embedding", nn.linear.default_embed_init, shape)


class ObjectEncoder(nn.Module):
    """Objects [n, parts, features] -> the vectors that an agent attends over, [n, vectors, width].

    `pooling` is "none" for a vector a part. An agent without attention gets a single vector: the
    "average" or the "concat" of the parts' vectors, or with "average_first" that of their average.
    """

    width: int
    pooling: str

    @nn.compact
    def __call__(self, objects: Array) -> Array:
        n, parts, _ = objects.shape
        if self.pooling == "average_first":
            objects = objects.mean(axis=1, keepdims=True)
        width = self.width // parts if self.pooling == "concat" else self.width
        vectors = nn.gelu(nn.Dense(width, name="project")(objects), approximate=False)
        if self.pooling == "concat":
            return jnp.pad(vectors.reshape(n, 1, -1), ((0, 0), (0, 0), (0, self.width % parts)))
        return vectors.mean(axis=1, keepdims=True) if self.pooling == "average" else vectors


class LSTMCell(nn.Module):
    """(cell, hidden), inputs -> (cell, hidden). One product gives all four gates."""

    width: int

    @nn.compact
    def __call__(self, state: tuple[Array, Array], inputs: Array) -> tuple[Array, Array]:
        cell, hidden = state
        gates = nn.Dense(4 * self.width, name="input")(inputs)
        gates = gates + nn.Dense(4 * self.width, name="hidden")(hidden)
        enter, forget, update, leave = jnp.split(gates, 4, axis=-1)
        cell = nn.sigmoid(forget) * cell + nn.sigmoid(enter) * jnp.tanh(update)
        return cell, nn.sigmoid(leave) * jnp.tanh(cell)


class Attention(nn.Module):
    """Scaled dot-product attention with its residual connection and layer norm.

    Keys and values are projected apart from the query, so that a decoder can keep them.
    """

    width: int
    heads: int = 1

    def setup(self) -> None:
        self.query = nn.Dense(self.width)
        self.key = nn.Dense(self.width)
        self.value = nn.Dense(self.width)
        self.out = nn.Dense(self.width)
        self.norm = LayerNorm()

    def project(self, vectors: Array) -> tuple[Array, Array]:
        """The keys and the values of `vectors` [..., width]."""
        return self.key(vectors), self.value(vectors)

    def __call__(self, x: Array, keys: Array, values: Array) -> tuple[Array, Array]:
        """Updates `x` [..., width] from keys and values [..., n, width].

        Also returns the weights [..., n], averaged over the heads.
        """

        def by_head(vectors: Array) -> Array:
            return vectors.reshape(*vectors.shape[:-1], self.heads, -1)

        query = by_head(self.query(x))[..., None, :, :]
        # With so few keys, a fused multiply and sum beats a batch of tiny matrix products.
        scores = jnp.sum(query * by_head(keys), axis=-1) / math.sqrt(query.shape[-1])
        weights = nn.softmax(scores, axis=-2)
        read = jnp.sum(weights[..., None] * by_head(values), axis=-3)
        read = read.reshape(*read.shape[:-2], self.width)
        return self.norm(x + self.out(read)), weights.mean(axis=-1)


class FeedForward(nn.Module):
    """A Transformer's feed-forward block, twice as wide inside, with residual and layer norm."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]
        inner = nn.relu(nn.Dense(2 * width, name="expand")(x))
        return LayerNorm(name="norm")(x + nn.Dense(width, name="contract")(inner))
