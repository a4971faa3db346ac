"""The symbolic task of Perkins (2021), §5.1.1: the listener must name every attribute."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.attributes import AttributeSpace
from emjax.games.splits import Pool, Split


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
