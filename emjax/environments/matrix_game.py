"""The matrix communication game, by the rules of Lowe et al. (2019)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from emjax.environments.cheap_talk import CheapTalk


@dataclass(frozen=True)
class MatrixGame(CheapTalk):
    """Each player has a random matrix of payoffs, of `size` actions each way. Both see both."""

    size: int = 2

    @property
    def actions(self) -> int:
        return self.size

    def deal(self, key: Array) -> Array:
        return 3 * jax.random.normal(key, (2, self.size, self.size))

    def seen(self, deal: Array) -> Array:
        return jnp.stack([deal.ravel()] * 2)

    def payoffs(self, deal: Array, first: Array, second: Array) -> Array:
        return deal[:, first, second]
