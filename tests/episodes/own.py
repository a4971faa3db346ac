"""Small environments as users might write them, with rewards of several scales."""

from dataclasses import dataclass
from types import SimpleNamespace

import jax
import jax.numpy as jnp

import emjax
from emjax import extend


class Keypad:
    """The digit is a bare number. The typist may enter it at any step, which ends the episode."""

    agents = ["spy", "typist"]  # noqa: RUF012
    best, blind = 1000, 1000 / 6

    def action_space(self, name):
        return SimpleNamespace(n=7 if name == "typist" else 2)

    def reset(self, key):
        digit = jax.random.randint(key, (), 0, 6)
        return {"spy": digit + 1, "typist": jnp.zeros((2, 2))}, {"digit": digit, "waited": 0}

    def step_env(self, key, state, actions):
        reward = 1000 * (actions["typist"] == state["digit"])
        seen = {"spy": 0, "typist": jnp.ones((2, 2))}
        dones = dict.fromkeys([*self.agents, "__all__"], actions["typist"] < 6)
        later = state | {"waited": state["waited"] + 0.5}
        return seen, later, dict.fromkeys(self.agents, reward), dones, {}


class Parity:
    """Two agents see a bit each, and a third is fined a cent unless it gives their sum."""

    agents = ("left", "right", "judge of both")
    max_steps = 2
    best, blind = 0, -0.005

    def action_space(self, name):
        return SimpleNamespace(n=3)

    def _seen(self, bits, step):
        own = [{"bit": bits[0], "step": step}, {"bit": bits[1], "step": step}, step]
        return dict(zip(self.agents, own, strict=True))

    def reset(self, key):
        bits = jax.random.bernoulli(key, shape=(2,))
        return self._seen(bits, 0), (bits, 0)

    def step_env(self, key, state, actions):
        bits, step = state
        fine = -0.01 * (step == 1) * (actions["judge of both"] != bits.sum())
        rewards = dict.fromkeys(self.agents, fine)
        return self._seen(bits, step + 1), (bits, step + 1), rewards, {"__all__": False}, {}


class Whisper:
    """One message gets through, at once. Its hearer must keep it for three steps."""

    agents = ("sender", "hearer")
    max_steps = 5
    best, blind = 55, 51

    def action_space(self, name):
        return SimpleNamespace(n=5)

    def reset(self, key):
        digit = jax.random.randint(key, (), 0, 5)
        return {"sender": jax.nn.one_hot(digit, 5), "hearer": 0.0}, (digit, 0)

    def step_env(self, key, state, actions):
        digit, step = state
        reward = 10 + 5 * (step == 4) * (actions["hearer"] == digit)
        seen = {"sender": jnp.zeros(5), "hearer": 0.0}
        return seen, (digit, step + 1), dict.fromkeys(self.agents, reward), {"__all__": False}, {}

    def who_hears(self, state):
        return jnp.array([[False, False], [state[1] == 1, False]])


WORLDS = {"keypad": Keypad, "parity": Parity, "whisper": Whisper}


@dataclass(frozen=True, kw_only=True)
class Own(emjax.Episodes):
    world: str = extend.choice(list(WORLDS), "Which environment.")

    def make_environment(self):
        return WORLDS[self.world]()
