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


class Table(NamedTuple):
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

    def reset(self, key: Array) -> tuple[dict[str, Array], Table]:
        table = Table(jax.random.randint(key, (2,), 0, 2), jnp.int32(-1))
        return self._seen(table), table

    def step_env(self, key: Array, table: Table, actions: dict[str, Array]) -> tuple[Any, ...]:
        ends = table.opening >= 0
        reward = ends * jnp.asarray(PAYOFFS)[*table.cards, table.opening, actions["second"]]
        table = table._replace(opening=actions["first"])
        return self._seen(table), table, dict.fromkeys(self.agents, reward), {"__all__": ends}, {}

    def get_avail_actions(self, table: Table) -> dict[str, Array]:
        return {"first": jnp.full(3, table.opening < 0), "second": jnp.full(3, table.opening >= 0)}

    def who_hears(self, table: Table) -> np.ndarray:
        return np.zeros((2, 2), bool)

    def _seen(self, table: Table) -> dict[str, Array]:
        first, second = jax.nn.one_hot(table.cards, 2)
        return {"first": first, "second": jnp.append(second, jax.nn.one_hot(table.opening, 3))}
