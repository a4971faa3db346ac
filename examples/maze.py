"""A guide names a goal, and a blind walker must go there. Do generations make the names regular?

python examples/maze.py --generations=6 --method=ilm,equal_steps --seeds=8
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import emjax
from emjax import environments, extend

SIDE = 5
MOVES = {"stay": (0, 0), "up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
State = tuple[Array, Array, Array]  # the goal, the walker's cell, and the steps so far


class Gridworld:
    agents = ("guide", "walker")
    max_steps = 5

    def action_space(self, name: str) -> environments.Discrete:
        return environments.Discrete(len(self.action_names(name)))

    def action_names(self, name: str) -> list[str]:
        return list(MOVES) if name == "walker" else ["wait"]

    def reset(self, key: Array, meaning: Array) -> tuple[dict[str, Array], State]:
        state = meaning, jnp.full(2, SIDE // 2), jnp.int32(0)
        return self.observe(state), state

    def observe(self, state: State) -> dict[str, Array]:
        """The guide sees the goal's row and column, and the walker only its own."""
        return {name: jax.nn.one_hot(state[at], SIDE) for at, name in enumerate(self.agents)}

    def who_hears(self, state: State) -> Array:
        return jnp.array([[False, False], [state[2] == 0, False]])  # One message, at the start.

    def step_env(self, key: Array, state: State, actions: dict[str, Array]) -> tuple[Any, ...]:
        goal, cell, steps = state
        moved = jnp.clip(cell + jnp.array(list(MOVES.values()))[actions["walker"]], 0, SIDE - 1)
        nearer = jnp.abs(goal - cell).sum() - jnp.abs(goal - moved).sum()
        ends, success = steps + 1 == self.max_steps, (moved == goal).all()
        rewards = dict.fromkeys(self.agents, 0.1 * nearer + (ends & success))
        later = goal, moved, steps + 1
        return self.observe(later), later, rewards, {"__all__": ends}, {"success": success}

    def understood(self, state: State) -> Array:
        """The dictionary takes the walker's last cell for what it made of the message."""
        return state[1]

    def describe(self, state: State) -> str:
        return f"The walker is at {state[1].tolist()}, and the goal at {state[0].tolist()}."

    def as_grid(self, state: State) -> np.ndarray:
        grid = np.full((SIDE, SIDE), "", object)
        grid[*state[0]] += "G"
        grid[*state[1]] += "W"
        return grid


@dataclass(frozen=True, kw_only=True)
class Maze(emjax.Episodes):
    """Walk to a goal that only the guide can see."""

    delay = 0
    message_length = 2
    vocab_size = 8
    holdout = "combinations"
    lesson_fraction = 0.6
    steps = 250
    eval_episodes = 500  # Only the goal differs from one episode to the next.

    def meanings(self) -> np.ndarray:
        return np.array(list(np.ndindex(SIDE, SIDE)))

    def make_environment(self) -> Gridworld:
        return Gridworld()


if __name__ == "__main__":
    extend.main(Maze)
