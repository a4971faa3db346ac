"""The order of play in a game of cheap talk: the first speaks, the second answers, and both act."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from emjax.environments.adapter import Discrete


class Talk(NamedTuple):
    step: Array
    deal: Array


class CheapTalk:
    """A subclass has so many `actions`, and says what is dealt, what is seen, and what is paid."""

    agents = ("first", "second")
    max_steps = 3

    @property
    def actions(self) -> int:
        raise NotImplementedError

    def deal(self, key: Array) -> Array:
        raise NotImplementedError

    def seen(self, deal: Array) -> Array:
        """[players, features]"""
        raise NotImplementedError

    def payoffs(self, deal: Array, first: Array, second: Array) -> Array:
        """[players], for their two actions."""
        raise NotImplementedError

    def action_space(self, name: str) -> Discrete:
        return Discrete(self.actions)

    def reset(self, key: Array) -> tuple[dict[str, Array], Talk]:
        deal = self.deal(key)
        return self._by_name(self.seen(deal)), Talk(jnp.int32(0), deal)

    def step_env(self, key: Array, talk: Talk, actions: dict[str, Array]) -> tuple[Any, ...]:
        ends = talk.step == 2
        rewards = ends * self.payoffs(talk.deal, actions["first"], actions["second"])
        seen, later = self._by_name(self.seen(talk.deal)), talk._replace(step=talk.step + 1)
        return seen, later, self._by_name(rewards), {"__all__": ends}, {}

    def get_avail_actions(self, talk: Talk) -> dict[str, Array]:
        return dict.fromkeys(self.agents, jnp.full(self.actions, talk.step == 2))

    def who_hears(self, talk: Talk) -> Array:
        return jnp.array([[False, talk.step == 2], [talk.step == 1, False]])

    def _by_name(self, values: Array) -> dict[str, Array]:
        return dict(zip(self.agents, values, strict=True))
