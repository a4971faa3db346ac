"""An environment's own words for its actions and states. These run on NumPy arrays, not in jit."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from emjax.environments.adapter import Adapter
from emjax.support.checks import describe, takes
from emjax.support.errors import Error


def _method(adapter: Adapter, name: str) -> Any:
    method = getattr(adapter.environment, name, None)
    return method if takes(method, 1) else None


def tells_of_states(adapter: Adapter) -> bool:
    return bool(_method(adapter, "describe") or _method(adapter, "as_grid"))


def action_names(adapter: Adapter, agent: int) -> list[str]:
    """Those of the agent with this number. An environment that has none numbers its actions."""
    name, count = adapter.agents[agent], adapter.actions[agent]
    if not (method := _method(adapter, "action_names")):
        return list(map(str, range(count)))
    if np.shape(found := method(name)) != (count,):
        raise Error(
            f"{type(adapter.environment).__name__}.action_names({name!r}) must list a name for "
            f"each of its {count} actions. It gave {describe(found)}."
        )
    return list(map(str, found))


def actions_of(adapter: Adapter, agents: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The name of each of `actions`, which the `agents` with these numbers took."""
    names = {x: action_names(adapter, x) for x in np.unique(agents).tolist()}
    return np.vectorize(lambda agent, action: names[agent][action], [str])(agents, actions)


def actions_among(adapter: Adapter, agents: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The same, each after its agent's name if the `agents` differ in what they can do."""
    found = actions_of(adapter, agents, actions)
    if len({tuple(action_names(adapter, x)) for x in np.unique(agents).tolist()}) == 1:
        return found
    return np.char.add(np.array([f"{name}: " for name in adapter.agents])[agents], found)


def of_states(adapter: Adapter, states: Sequence[Any]) -> dict[str, np.ndarray]:
    """Any "descriptions" [states] and "grids" [states, rows, columns], as arrays of text."""
    found, name = {}, type(adapter.environment).__name__
    if method := _method(adapter, "describe"):
        found["descriptions"] = np.array([str(method(state)) for state in states])
    if method := _method(adapter, "as_grid"):
        grids = np.array([[list(row) for row in method(state)] for state in states], object)
        if grids.ndim != 3:
            raise Error(f"{name}.as_grid() must give rows of one length, with a text in each cell.")
        found["grids"] = grids.astype(str)
    return found


def check(adapter: Adapter) -> None:
    """Calls each of these methods once."""
    for agent in range(len(adapter.agents)) if _method(adapter, "action_names") else ():
        action_names(adapter, agent)
    if tells_of_states(adapter):
        state, _ = jax.jit(adapter.reset)(jax.random.key(0), adapter.any_meaning)
        of_states(adapter, [jax.device_get(state)])
