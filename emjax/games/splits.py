"""Which objects a run trains on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Pool(NamedTuple):
    """A set whose size may differ from run to run, in arrays whose shape does not."""

    rows: Any  # a tree of arrays [capacity, ...], of which the first `size` rows count
    size: Array

    @classmethod
    def of(cls, rows: Any, keep: Array) -> "Pool":
        """The rows where `keep` is true, in their order."""
        order = jnp.argsort(~keep, stable=True)
        return cls(jax.tree.map(lambda x: x[order], rows), keep.sum())

    @classmethod
    def whole(cls, rows: Array) -> "Pool":
        return cls(rows, jnp.int32(len(rows)))

    def draw(self, key: Array, n: int) -> Array:
        """The places of `n` rows, with replacement."""
        return below(key, (n,), self.size)

    def first(self, n: int) -> "Pool":
        return Pool(jax.tree.map(lambda x: x[:n], self.rows), jnp.minimum(self.size, n))

    def mean(self, values: Array) -> Array:
        """The mean of `values` [capacity] over the rows that count."""
        return jnp.mean(values, where=jnp.arange(len(values)) < self.size)


class Split(NamedTuple):
    """The numbers of the objects on each side, in random order."""

    train: Pool
    holdout: Array


def below(key: Array, shape: tuple[int, ...], limit: Any) -> Array:
    """Integers that are uniform to within `limit` / 2**32, from a third of `randint`'s hashing."""
    return (jax.random.bits(key, shape, jnp.uint32) % jnp.uint32(limit)).astype(int)
