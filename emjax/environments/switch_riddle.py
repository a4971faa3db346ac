"""The switch riddle, by the rules of Foerster et al. (2016)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.environments.adapter import Discrete


class Room(NamedTuple):
    day: Array
    visitor: Array
    last_visitor: Array  # -1 on the first day
    have_visited: Array  # [players], today's visitor included


@dataclass(frozen=True)
class SwitchRiddle:
    """Each day a random player visits a room, and hears what its last visitor said.

    The visitor passes (0), or announces (1) that everyone has been there. That ends the episode,
    and pays 1 if it is true and -1 if not. Running out of days pays 0.
    """

    players: int = 3
    hears_anonymously = True  # A visitor would learn much from knowing who was there before.

    @property
    def agents(self) -> list[str]:
        return [f"player_{number}" for number in range(self.players)]

    @property
    def max_steps(self) -> int:
        return 4 * self.players - 6

    def action_space(self, name: str) -> Discrete:
        return Discrete(2)

    def reset(self, key: Array) -> tuple[dict[str, Array], Room]:
        nobody = jnp.int32(-1)
        return self._next_day(key, Room(nobody, nobody, nobody, jnp.zeros(self.players, bool)))

    def step_env(self, key: Array, room: Room, actions: dict[str, Array]) -> tuple[Any, ...]:
        announces = jnp.stack([actions[name] for name in self.agents])[room.visitor] == 1
        reward = announces * jnp.where(room.have_visited.all(), 1.0, -1.0)
        dones = {"__all__": announces | (room.day + 1 >= self.max_steps)}
        return *self._next_day(key, room), dict.fromkeys(self.agents, reward), dones, {}

    def get_avail_actions(self, room: Room) -> dict[str, Array]:
        return {x: jnp.array([True, room.visitor == at]) for at, x in enumerate(self.agents)}

    def who_hears(self, room: Room) -> Array:
        players = jnp.arange(self.players)
        return (players[:, None] == room.visitor) & (players == room.last_visitor)

    def _next_day(self, key: Array, room: Room) -> tuple[dict[str, Array], Room]:
        visitor = jax.random.randint(key, (), 0, self.players)
        is_inside = jnp.arange(self.players) == visitor
        seen = dict(zip(self.agents, is_inside[:, None], strict=True))
        return seen, Room(room.day + 1, visitor, room.visitor, room.have_visited | is_inside)
