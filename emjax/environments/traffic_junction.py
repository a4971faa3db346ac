"""The traffic junction, by the rules of Sukhbaatar et al. (2016) and Singh et al. (2019)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.environments.adapter import Discrete

Cell = tuple[int, int]  # A row and a column. A direction has this form too.

_BRAKE = 1
_CRASH, _WAIT = 10.0, 0.01
_CHOICES = 2  # After so many junctions, a route goes straight on.


class Traffic(NamedTuple):
    """Each array but the last two has a number for each slot."""

    is_alive: Array
    route: Array
    place: Array  # along the route
    age: Array
    has_braked: Array
    has_crashed: Array  # Whether any two cars have met in this episode.
    step: Array


@dataclass(frozen=True)
class TrafficJunction:
    """Blind cars follow their routes across a junction, and each may go on or brake.

    An agent is a slot, which one car after another fills. The defaults are the easy version.

    Attributes:
        size: the cells on each side of the grid.
        roads: the roads that run each way. With 0 there is one, which has a single lane.
        cars: the slots.
        arrivals: the chance that a car arrives at an entry in a step, if a slot is free.
    """

    size: int = 7
    roads: int = 0
    cars: int = 5
    max_steps: int = 20
    arrivals: float = 0.3

    def __post_init__(self) -> None:
        if self.roads not in (0, 1, 2) or not 3 + 3 * self.roads <= self.size <= 100:
            raise ValueError("roads must be 0, 1 or 2, and size from 3 + 3 * roads to 100")
        if not 0 <= self.arrivals <= 1:
            raise ValueError("arrivals must be from 0 to 1")

    @property
    def agents(self) -> list[str]:
        return [f"car_{number}" for number in range(self.cars)]

    @cached_property
    def routes(self) -> list[list[list[Cell]]]:
        """For each entry, the cells of each route that starts there. Cars keep to the right."""
        middle, third, last = self.size // 2, self.size // 3, self.size - 1
        if not self.roads:
            return [
                [[(x, middle) for x in range(self.size)]],
                [[(middle, x) for x in range(self.size)]],
            ]
        lanes = [middle - 1] if self.roads == 1 else [third - 2, 2 * third]
        crossing = {lane + side for lane in lanes for side in (0, 1)}

        def onwards(cell: Cell, way: Cell, choices: int) -> Iterator[list[Cell]]:
            """The routes from `cell`, which is outside a junction or is the first of one."""
            if not 0 <= min(cell) <= max(cell) <= last:
                yield []
                return
            right, left = (way[1], -way[0]), (-way[1], way[0])
            moves = [[way]]
            if set(cell) <= crossing:
                moves = [[way, way], [right], [way, left, left]][: 3 if choices else 1]
                choices = max(choices - 1, 0)
            for turn in moves:
                *passed, reached = map(tuple, np.cumsum([cell, *turn], axis=0).tolist())
                yield from ([*passed, *rest] for rest in onwards(reached, turn[-1], choices))

        entries = [
            entry
            for x in lanes
            for entry in (
                *(((0, x), (1, 0)), ((last, x + 1), (-1, 0))),
                *(((x + 1, 0), (0, 1)), ((x, last), (0, -1))),
            )
        ]
        return [list(onwards(cell, way, _CHOICES)) for cell, way in entries]

    @cached_property
    def _cells(self) -> list[Cell]:
        return sorted({cell for entry in self.routes for route in entry for cell in route})

    @cached_property
    def _map(self) -> np.ndarray:
        """[routes, places], the number of each cell of each route, and then -1."""
        numbers = {cell: number for number, cell in enumerate(self._cells)}
        routes = [[numbers[cell] for cell in route] for entry in self.routes for route in entry]
        room = 1 + max(map(len, routes))
        return np.array([route + [-1] * (room - len(route)) for route in routes], np.int32)

    def action_space(self, name: str) -> Discrete:
        return Discrete(2)

    def action_names(self, name: str) -> tuple[str, ...]:
        return "go", "brake"

    def reset(self, key: Array) -> tuple[dict[str, Array], Traffic]:
        no, zero = jnp.zeros(self.cars, bool), jnp.zeros(self.cars, jnp.int32)
        traffic = Traffic(no, zero, zero, zero, no, jnp.bool(False), jnp.int32(0))
        return self._seen(traffic, *self._whereabouts(traffic)), traffic

    def who_starts(self, traffic: Traffic) -> Array:
        return traffic.is_alive

    def step_env(self, key: Array, traffic: Traffic, actions: dict[str, Array]) -> tuple[Any, ...]:
        brakes = jnp.stack([actions[name] for name in self.agents]) == _BRAKE
        place = traffic.place + (traffic.is_alive & ~brakes)
        leaves = traffic.is_alive & (jnp.asarray(self._map)[traffic.route, place] < 0)
        stays = traffic.is_alive & ~leaves
        arrives, route = self._arrivals(key, ~traffic.is_alive, leaves)
        later = traffic._replace(
            is_alive=stays | arrives,
            route=jnp.where(arrives, route, traffic.route),
            place=place * stays,
            age=(traffic.age + 1) * stays,
            has_braked=brakes & stays,
            step=traffic.step + 1,
        )
        cells, company = self._whereabouts(later)
        later = later._replace(has_crashed=traffic.has_crashed | (company > 1).any())
        rewards = dict(zip(self.agents, -_WAIT * later.age - _CRASH * (company > 1), strict=True))
        info = {"alive": later.is_alive, "completed": leaves, "success": ~later.has_crashed}
        dones = {"__all__": later.step >= self.max_steps}
        return self._seen(later, cells, company), later, rewards, dones, info

    def _arrivals(self, key: Array, is_free: Array, leaves: Array) -> tuple[Array, Array]:
        """For each slot, whether a car arrives in it, and on which route.

        The entries take their turns in order. A slot that a car has just left is filled last.
        """
        entries, each = len(self.routes), len(self.routes[0])
        coming, chosen = jax.random.uniform(key, (2, entries))
        comes, routes = (
            coming < self.arrivals,
            each * jnp.arange(entries) + jnp.int32(each * chosen),
        )
        turn = jnp.where(is_free, jnp.cumsum(is_free), is_free.sum() + jnp.cumsum(leaves))
        takes = (is_free | leaves)[:, None] & comes & (turn[:, None] == jnp.cumsum(comes))
        return takes.any(axis=1), jnp.sum(takes * routes, axis=1)

    def _whereabouts(self, traffic: Traffic) -> tuple[Array, Array]:
        """Each slot's cell or -1, and the cars that are in that cell."""
        cells = jnp.asarray(self._map)[traffic.route, traffic.place]
        cells = jnp.where(traffic.is_alive, cells, -1)
        return cells, jnp.sum((cells[:, None] == cells) & traffic.is_alive, axis=1)

    def _seen(self, traffic: Traffic, cells: Array, company: Array) -> dict[str, Array]:
        """A car's last action, the cars in its cell, and then its route and its cell, one-hot."""
        routes = len(self._map)
        feature = jnp.arange(2 + routes + len(self._cells))
        is_own = (feature == 2 + traffic.route[:, None]) | (feature == 2 + routes + cells[:, None])
        seen = is_own + (feature == 0) * jnp.float32(traffic.has_braked[:, None])
        seen += (feature == 1) * company[:, None]
        return dict(zip(self.agents, seen * traffic.is_alive[:, None], strict=True))

    def as_grid(self, traffic: Traffic) -> list[list[str]]:
        grid = [["#"] * self.size for _ in range(self.size)]
        for row, column in self._cells:
            grid[row][column] = ""
        for car in np.flatnonzero(traffic.is_alive):
            row, column = self._cells[self._map[traffic.route[car], traffic.place[car]]]
            grid[row][column] = f"{grid[row][column]} {car}".strip()
        return grid

    def describe(self, traffic: Traffic) -> str:
        crash = "There has been a crash" if traffic.has_crashed else "There has been no crash"
        return f"Cars on the road: {np.sum(traffic.is_alive)}. {crash}."
