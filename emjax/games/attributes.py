"""The one-hot game of Ri et al. (2023), §3.1: an object is a value for each attribute."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.referential import ReferentialGame, Views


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
class AttributeGame(AttributeSpace, ReferentialGame):
    def views(self, key: Array, meanings: Array, objects: Array, targets: Array) -> Views:
        return Views(meanings[objects[targets]], meanings[objects], jnp.zeros_like(targets))
