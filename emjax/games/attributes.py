"""The one-hot game of Ri et al. (2023), §3.1: an object is a value for each attribute."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.rounds import Rounds, draw_candidates


class Split(NamedTuple):
    """The numbers of the objects on each side, in random order."""

    train: Array
    holdout: Array


@dataclass(frozen=True)
class AttributeSpace:
    attributes: int
    values: int

    def meanings(self) -> np.ndarray:
        """Every object, [objects, attributes]: the data that all runs share."""
        shape = (self.values,) * self.attributes
        return np.indices(shape, dtype=np.int32).reshape(self.attributes, -1).T

    def inputs(self, meanings: Array) -> Array:
        """[n, attributes] -> one-hot vectors [n, attributes, attributes * values]."""
        offsets = self.values * jnp.arange(self.attributes)
        return jax.nn.one_hot(meanings + offsets, self.attributes * self.values)


@dataclass(frozen=True)
class AttributeGame(AttributeSpace):
    holdout: int
    candidates: int

    def split(self, key: Array, meanings: Array) -> Split:
        order = jax.random.permutation(key, len(meanings))
        return Split(train=order[self.holdout :], holdout=order[: self.holdout])

    def sample(self, key: Array, meanings: Array, objects: Array, rounds: int) -> Rounds:
        """Deals rounds from `objects`, one side of a split."""
        candidates = draw_candidates(key, len(objects), rounds, self.candidates)
        if len(objects) > candidates.size:
            objects = objects[candidates.ravel()]
            candidates = jnp.arange(candidates.size).reshape(candidates.shape)
        return Rounds(self.inputs(meanings[objects]), candidates[:, 0], candidates)
