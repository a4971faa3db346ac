"""An actor of your own: a lookout sees a picture of a reef, and tells a pilot where the gap is.

python examples/lookout.py --seeds=4
"""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import environments, extend

LANES = 6
State = tuple[Array, Array, Array]  # the gap's lane, the reef's distance, and the steps so far


class Strait:
    agents = ("lookout", "pilot")
    max_steps = 2

    def action_space(self, name: str) -> environments.Discrete:
        return environments.Discrete(LANES if name == "pilot" else 1)

    def reset(self, key: Array) -> tuple[dict[str, Array], State]:
        gap, distance = jax.random.randint(key, (2,), 0, LANES)
        state = gap, distance, jnp.int32(0)
        return self.observe(state), state

    def step_env(self, key: Array, state: State, actions: dict[str, Array]) -> tuple[Any, ...]:
        gap, distance, steps = state
        rewards = dict.fromkeys(self.agents, (steps == 1) & (actions["pilot"] == gap))
        later = gap, distance, steps + 1
        return self.observe(later), later, rewards, {"__all__": steps == 1}, {}

    def observe(self, state: State) -> dict[str, Array]:
        gap, distance, steps = state
        picture = jnp.outer(jnp.arange(LANES) == distance, jnp.arange(LANES) != gap)
        return {"lookout": jnp.float32(picture)[..., None], "pilot": steps}


class Lookout(nn.Module):
    """It has no memory, so it needs no `start`. It asks for its `observation` by that name."""

    vocab_size: int
    message_length: int

    @nn.compact
    def __call__(self, memory: None, seen: Array, heard: Array, observation: Array) -> Any:
        features = nn.relu(nn.Conv(8, (3, 3))(observation))  # [n, rows, lanes, channels]
        lanes = nn.LayerNorm()(features.max(axis=1).reshape(len(seen), -1))
        message = nn.DenseGeneral((self.message_length, self.vocab_size))(lanes)
        return memory, jnp.zeros((len(seen), 1)), 4 * message  # It has just one action.


@dataclass(frozen=True, kw_only=True)
class Passage(emjax.Episodes):
    """Steer through the reef."""

    steps = 500

    def make_environment(self) -> Strait:
        return Strait()

    def agents(self) -> dict[str, Any]:
        return super().agents() | {"lookout": Lookout(self.vocab_size, self.message_length)}


if __name__ == "__main__":
    extend.main(Passage)
