"""Trade Comm, by the rules of Sokota et al. (2021)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from emjax.environments.cheap_talk import CheapTalk


@dataclass(frozen=True)
class TradeComm(CheapTalk):
    """Each player has one of some `items`, and names a trade: the item to give, and the one to get.

    That is the action `give * items + get`. Both are paid 1 if both trades are right.
    """

    items: int = 4

    @property
    def actions(self) -> int:
        return self.items**2

    def deal(self, key: Array) -> Array:
        return jax.random.randint(key, (2,), 0, self.items)

    def seen(self, deal: Array) -> Array:
        return jax.nn.one_hot(deal, self.items)

    def payoffs(self, deal: Array, first: Array, second: Array) -> Array:
        are_right = jnp.stack([first, second]) == deal * self.items + deal[::-1]
        return jnp.full(2, are_right.all(), jnp.float32)
