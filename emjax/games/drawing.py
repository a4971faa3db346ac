"""The small functions of a game that are given a key, and might draw with NumPy instead."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from emjax.environments.adapter import Adapter
from emjax.games.data import Data
from emjax.games.episodes import Episodic
from emjax.games.rules import ROLES, AnyRules
from emjax.games.views import Game, view

ENVIRONMENT = "The environment"


def drawing_parts(
    rules: AnyRules, key: Any, data: Any
) -> dict[str, tuple[Callable[..., Any], ...]]:
    """Each such function with the shapes of its arguments, by the name that a message gives it."""
    found: dict[str, Any] = {"split()": (rules.split, key, data)} if callable(rules.holdout) else {}
    if isinstance(rules, Episodic):
        return found | {ENVIRONMENT: (partial(_episode, rules.adapter), key)}
    game = rules.one_round
    if type(game.views).speaker_view is not Game.speaker_view:
        split = jax.eval_shape(game.begin, key, data)
        found[f"A view of {type(game.views).__name__}"] = (
            partial(_views, game.views),
            key,
            split,
            data,
        )
    return found


def _episode(adapter: Adapter, key: jax.Array) -> Any:
    environment, meaning = adapter.environment, adapter.any_meaning
    seen, state = environment.reset(key) if meaning is None else environment.reset(key, meaning)
    actions = dict.fromkeys(environment.agents, jnp.int32(0))
    return seen, state, environment.step_env(key, state, actions)[:4]


def _views(views: Game, key: jax.Array, split: Any, data: Data) -> Any:
    each = [split.applied_to(data, training) for training in (False, True)]
    return [view(views, agent, key, x, split.train.rows[:1]) for agent in ROLES for x in each]
