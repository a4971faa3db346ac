"""The one-hot game of Ri et al. (2023), §3.1: an object is a value for each attribute."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.rounds import Rounds, Split, draw_candidates, own_rows


@dataclass(frozen=True)
class AttributeSpace:
    attributes: int
    values: int

    def meanings(self) -> np.ndarray:
        """Every object, [objects, attributes]: the data that all runs share."""
        shape = (self.values,) * self.attributes
        return np.indices(shape, dtype=np.int32).reshape(self.attributes, -1).T

    def labels(self, meanings: Array) -> Array:
        return meanings

    def stimuli(self, meanings: Array, rows: Array) -> Array:
        return meanings[rows]

    def inputs(self, meanings: Array) -> Array:
        """[n, attributes] -> one-hot vectors [n, attributes, attributes * values]."""
        offsets = self.values * jnp.arange(self.attributes)
        return jax.nn.one_hot(meanings + offsets, self.attributes * self.values)


@dataclass(frozen=True)
class AttributeGame(AttributeSpace):
    holdout: int
    candidates: int

    def split(self, key: Array, meanings: Array) -> Split:
        return Split.draw(key, len(meanings), self.holdout)

    def sample(self, key: Array, meanings: Array, objects: Array, rounds: int) -> Rounds:
        """Deals rounds from `objects`, one side of a split."""
        candidates = draw_candidates(key, len(objects), rounds, self.candidates)
        if len(objects) > candidates.size:
            objects, candidates = own_rows(objects, candidates)
        table = self.inputs(meanings[objects])
        return Rounds(table[candidates[:, 0]], table, candidates)

    def surveys(self, objects: int) -> int:
        """An object always looks the same, so one survey is exact."""
        return 1

    def survey(self, key: Array, meanings: Array, objects: Array) -> tuple[Array, Array]:
        """The speaker's and the listener's stimuli for each of `objects`, for evaluation."""
        return meanings[objects], meanings[objects]
