"""Small environments with meanings, as users might write them. None has settings of its own."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

import emjax
from emjax import extend
from emjax.environments import Discrete


class Lock:
    """A reader sees two digits, and a typist is paid for each that it enters in its own step."""

    agents = ("reader", "typist")
    max_steps, sizes = 3, (4, 4)

    def action_space(self, name):
        return Discrete(4 if name == "typist" else 1)

    def _seen(self, digits):
        return {"reader": jax.nn.one_hot(digits, 4), "typist": 0.0}

    def reset(self, key, meaning):
        return self._seen(meaning), (meaning, 0, 0)

    def step_env(self, key, state, actions):
        digits, step, right = state
        hit = (step > 0) & (actions["typist"] == digits[step - 1])
        later, info = (digits, step + 1, right + hit), {"success": right + hit == 2}
        rewards = dict.fromkeys(self.agents, hit / 2)
        return self._seen(digits), later, rewards, {"__all__": step == 2}, info


class Field:
    """A blind walker starts anywhere. A guide sees it and the goal, where the episode ends."""

    agents = ("guide", "walker")
    max_steps, sizes = 10, (5, 5)

    def action_space(self, name):
        return Discrete(4 if name == "walker" else 1)

    def action_names(self, name):
        return ["up", "down", "left", "right"] if name == "walker" else ["wait"]

    def _seen(self, goal, cell):
        return {"guide": jax.nn.one_hot(jnp.append(goal, cell), 5), "walker": 0.0}

    def reset(self, key, meaning):
        cell = jax.random.randint(key, (2,), 0, 5)
        return self._seen(meaning, cell), (meaning, cell)

    def step_env(self, key, state, actions):
        goal, cell = state
        cell = jnp.clip(
            cell + jnp.array([[-1, 0], [1, 0], [0, -1], [0, 1]])[actions["walker"]], 0, 4
        )
        there = (cell == goal).all()
        rewards = dict.fromkeys(self.agents, there)
        return self._seen(goal, cell), (goal, cell), rewards, {"__all__": there}, {"success": there}


class Kitchen:
    """One waiter knows the dish and another the size, and the cook must make just that."""

    agents = ("first waiter", "second waiter", "cook")
    max_steps, sizes = 2, (4, 3)

    def action_space(self, name):
        return Discrete(12 if name == "cook" else 1)

    def _seen(self, order):
        return dict(zip(self.agents, [*jax.nn.one_hot(order, 4), 0.0], strict=True))

    def reset(self, key, meaning):
        return self._seen(meaning), (meaning, 0)

    def step_env(self, key, state, actions):
        order, step = state
        served = (step == 1) & (actions["cook"] == 3 * order[0] + order[1])
        rewards, info = dict.fromkeys(self.agents, served), {"success": served}
        return self._seen(order), (order, step + 1), rewards, {"__all__": step == 1}, info


WORLDS = {"lock": Lock, "field": Field, "kitchen": Kitchen}


@dataclass(frozen=True, kw_only=True)
class Meaningful(emjax.Episodes):
    world: str = extend.choice(list(WORLDS), "Which environment.")

    def meanings(self):
        return np.array(list(np.ndindex(WORLDS[self.world].sizes)))

    def make_environment(self):
        return WORLDS[self.world]()
