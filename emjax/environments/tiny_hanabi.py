"""Tiny Hanabi (Foerster et al., 2019), with the payoffs that OpenSpiel has."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.environments.adapter import Discrete

PAYOFFS = np.array(
    [
        [[[10, 0, 0], [4, 8, 4], [10, 0, 0]], [[0, 0, 10], [4, 8, 4], [0, 0, 10]]],
        [[[0, 0, 10], [4, 8, 4], [0, 0, 0]], [[10, 0, 0], [4, 8, 4], [10, 0, 0]]],
    ],
    np.float32,
)
"""By the first player's card, the second's, the first's action and the second's."""


class Hands(NamedTuple):
    cards: Array  # [players]
    opening: Array  # The first player's action, or -1 before it.


class TinyHanabi:
    """Each player has one of two cards. The second sees the first's action, and then takes its own.

    The optimum is 10, and ignoring the cards gives 8. Only that action can say anything.
    """

    agents = ("first", "second")
    max_steps = 2

    def action_space(self, name: str) -> Discrete:
        return Discrete(3)

    def reset(self, key: Array) -> tuple[dict[str, Array], Hands]:
        hands = Hands(jax.random.randint(key, (2,), 0, 2), jnp.int32(-1))
        return self._seen(hands), hands

    def step_env(self, key: Array, hands: Hands, actions: dict[str, Array]) -> tuple[Any, ...]:
        ends = hands.opening >= 0
        reward = ends * jnp.asarray(PAYOFFS)[*hands.cards, hands.opening, actions["second"]]
        hands = hands._replace(opening=actions["first"])
        return self._seen(hands), hands, dict.fromkeys(self.agents, reward), {"__all__": ends}, {}

    def get_avail_actions(self, hands: Hands) -> dict[str, Array]:
        return {"first": jnp.full(3, hands.opening < 0), "second": jnp.full(3, hands.opening >= 0)}

    def who_hears(self, hands: Hands) -> np.ndarray:
        return np.zeros((2, 2), bool)

    def _seen(self, hands: Hands) -> dict[str, Array]:
        first, second = jax.nn.one_hot(hands.cards, 2)
        return {"first": first, "second": jnp.append(second, jax.nn.one_hot(hands.opening, 3))}
