"""An environment of your own: one agent sees a vault's digit, and later another must enter it.

python examples/vault.py --link=gumbel,none --seeds=4
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import environments, extend

State = tuple[Array, Array]  # the digit, and the steps so far


class Vault:
    agents = ("scout", "thief")
    max_steps = 3

    def action_space(self, name: str) -> environments.Discrete:
        return environments.Discrete(10 if name == "thief" else 1)

    def reset(self, key: Array) -> tuple[dict[str, Array], State]:
        state = jax.random.randint(key, (), 0, 10), jnp.int32(0)
        return self.observe(state), state

    def step_env(self, key: Array, state: State, actions: dict[str, Array]) -> tuple[Any, ...]:
        digit, steps = state[0], state[1] + 1
        ends = steps == self.max_steps
        rewards = dict.fromkeys(self.agents, ends & (actions["thief"] == digit))
        return self.observe((digit, steps)), (digit, steps), rewards, {"__all__": ends}, {}

    def observe(self, state: State) -> dict[str, Array]:
        """The scout sees the digit only at first. The thief sees when it is at the door."""
        digit, steps = state
        at_the_door = steps == self.max_steps - 1
        return {"scout": jax.nn.one_hot(digit, 10) * (steps == 0), "thief": at_the_door}


@dataclass(frozen=True, kw_only=True)
class Heist(emjax.Episodes):
    """Open the vault."""

    def make_environment(self) -> Vault:
        return Vault()


if __name__ == "__main__":
    extend.main(Heist)
