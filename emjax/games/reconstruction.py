"""The symbolic task of Perkins (2021), §5.1.1: the listener must name every attribute."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.attributes import AttributeSpace


class Pool(NamedTuple):
    """A set whose size differs from run to run, in arrays whose shape does not."""

    rows: Any  # a tree of arrays [capacity, ...], of which the first `size` rows count
    size: Array

    @classmethod
    def of(cls, rows: Any, keep: Array) -> "Pool":
        """The rows where `keep` is true, in their order."""
        order = jnp.argsort(~keep, stable=True)
        return cls(jax.tree.map(lambda x: x[order], rows), keep.sum())

    def draw(self, key: Array, n: int) -> Any:
        """`n` rows, with replacement."""
        index = jax.random.randint(key, (n,), 0, self.size)
        return jax.tree.map(lambda x: x[index], self.rows)

    def first(self, n: int) -> "Pool":
        return Pool(jax.tree.map(lambda x: x[:n], self.rows), jnp.minimum(self.size, n))

    def mean(self, values: Array) -> Array:
        """The mean of `values` [capacity] over the rows that count."""
        return jnp.mean(values, where=jnp.arange(len(values)) < self.size)


class Split(NamedTuple):
    """The numbers of the meanings on each side, in random order."""

    train: Pool
    holdout: Array


@dataclass(frozen=True)
class ReconstructionGame(AttributeSpace):
    holdout: int
    most_shared: int  # attributes that a training meaning may share with a held-out one

    def examples(self, meanings: Array, rows: Array) -> Array:
        """All that a round needs, for speaker and listener."""
        return meanings[rows]

    def split(self, key: Array, meanings: Array) -> Split:
        order = jax.random.permutation(key, len(meanings))
        holdout, rest = order[: self.holdout], order[self.holdout :]
        columns = meanings[rest].T

        def exclude(keep: Array, meaning: Array) -> tuple[Array, None]:
            return keep & (jnp.sum(columns == meaning[:, None], axis=0) <= self.most_shared), None

        keep, _ = jax.lax.scan(exclude, jnp.ones(len(rest), bool), meanings[holdout])
        return Split(Pool.of(rest, keep), holdout)
