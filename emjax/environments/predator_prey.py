"""Predator and prey, by the rules of Singh et al. (2019)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.environments.adapter import Discrete

_MOVES = {"stay": (0, 0), "up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
_HUNGER = 0.05


class Hunt(NamedTuple):
    predators: Array  # [predators, 2], a row and a column for each
    prey: Array
    step: Array

    @property
    def have_arrived(self) -> Array:
        return (self.predators == self.prey).all(axis=1)


@dataclass(frozen=True)
class PredatorPrey:
    """Predators seek a prey that keeps still. Each pays for every step until it is there.

    One that has arrived stays, and can still talk. The defaults are the easy version.

    Attributes:
        size: the cells on each side of the grid.
        vision: how many cells around it a predator sees.
    """

    size: int = 5
    predators: int = 3
    vision: int = 0
    max_steps: int = 20

    def __post_init__(self) -> None:
        if not (0 <= self.vision < self.size <= 100 and self.predators < self.size**2):
            raise ValueError("size must be up to 100, above vision, and give everyone a cell")

    @property
    def agents(self) -> list[str]:
        return [f"predator_{number}" for number in range(self.predators)]

    def action_space(self, name: str) -> Discrete:
        return Discrete(len(_MOVES))

    def action_names(self, name: str) -> list[str]:
        return list(_MOVES)

    def reset(self, key: Array) -> tuple[dict[str, Array], Hunt]:
        cells = jax.random.choice(key, self.size**2, (1 + self.predators,), replace=False)
        places = jnp.stack(jnp.divmod(cells, self.size), axis=1)
        hunt = Hunt(places[1:], places[0], jnp.int32(0))
        return self._seen(hunt), hunt

    def get_avail_actions(self, hunt: Hunt) -> dict[str, Array]:
        allowed = ~hunt.have_arrived[:, None] | (jnp.arange(len(_MOVES)) == 0)
        return dict(zip(self.agents, allowed, strict=True))

    def step_env(self, key: Array, hunt: Hunt, actions: dict[str, Array]) -> tuple[Any, ...]:
        moves = jnp.array(list(_MOVES.values()))[jnp.stack([actions[x] for x in self.agents])]
        moved = jnp.clip(hunt.predators + moves * ~hunt.have_arrived[:, None], 0, self.size - 1)
        hunt = Hunt(moved, hunt.prey, hunt.step + 1)
        rewards = dict(zip(self.agents, -_HUNGER * ~hunt.have_arrived, strict=True))
        success = hunt.have_arrived.all()
        dones = {"__all__": success | (hunt.step >= self.max_steps)}
        return self._seen(hunt), hunt, rewards, dones, {"success": success, "duration": hunt.step}

    def _seen(self, hunt: Hunt) -> dict[str, Array]:
        """A predator's row, column and cell, one-hot, and the prey and the predators around it."""
        side = 2 * self.vision + 1
        row, column = hunt.predators.T

        def around(others: Array) -> Array:
            apart = others - hunt.predators[:, None] + self.vision
            is_near = ((apart >= 0) & (apart < side)).all(axis=-1)
            cells = jnp.where(is_near, apart[..., 0] * side + apart[..., 1], -1)
            return jax.nn.one_hot(cells, side**2).sum(axis=1)

        own = [jax.nn.one_hot(x, self.size) for x in (row, column)]
        own.append(jax.nn.one_hot(row * self.size + column, self.size**2))
        seen = jnp.hstack([*own, around(hunt.prey[None]), around(hunt.predators)])
        return dict(zip(self.agents, seen, strict=True))

    def as_grid(self, hunt: Hunt) -> list[list[str]]:
        grid = [[""] * self.size for _ in range(self.size)]
        for label, (row, column) in [("×", hunt.prey), *enumerate(hunt.predators)]:  # noqa: RUF001
            grid[row][column] += str(label)
        return grid

    def describe(self, hunt: Hunt) -> str:
        row, column = np.add(hunt.prey, 1)
        arrived = np.sum(hunt.have_arrived)
        return f"The prey is in row {row}, column {column}. Predators there: {arrived}."
