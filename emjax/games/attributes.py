"""The one-hot game of Ri et al. (2023), §3.1: an object is a value for each attribute."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.rounds import Rounds, Split, Survey, draw_candidates, own_rows


@dataclass(frozen=True)
class AttributeSpace:
    sizes: tuple[int, ...]  # the number of values of each attribute

    def labels(self, meanings: Array) -> Array:
        return meanings

    def stimuli(self, meanings: Array, rows: Array) -> Array:
        return meanings[rows]

    def inputs(self, meanings: Array) -> Array:
        """[n, attributes] -> one-hot vectors [n, attributes, the values of all attributes]."""
        offsets = np.cumsum((0, *self.sizes[:-1]))
        return jax.nn.one_hot(meanings + offsets, sum(self.sizes))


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

    def survey(self, key: Array, meanings: Array, objects: Array) -> Survey:
        return Survey(meanings[objects], meanings[objects], jnp.zeros_like(objects))
