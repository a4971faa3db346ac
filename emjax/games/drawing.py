"""The small functions of a game that are given a key, and might draw with NumPy instead."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from emjax.games.data import Data
from emjax.games.episodes import Episodic
from emjax.games.rules import AnyRules
from emjax.games.views import Game, view

ENVIRONMENT = "The environment"


def drawing_parts(
    rules: AnyRules, key: Any, data: Any
) -> dict[str, tuple[Callable[..., Any], ...]]:
    """Each such function with the shapes of its arguments, by the name that a message gives it."""
    if isinstance(rules, Episodic):
        return {ENVIRONMENT: (partial(_episode, rules.adapter.environment), key)}
    game, found = rules.one_round, dict[str, Any]()
    if callable(game.holdout):
        found["split()"] = game.split, key, data
    if type(game.views).speaker_view is not Game.speaker_view:
        split = jax.eval_shape(game.begin, key, data)
        found[f"A view of {type(game.views).__name__}"] = (
            partial(_views, game.views),
            key,
            split,
            data,
        )
    return found


def _episode(environment: Any, key: jax.Array) -> Any:
    seen, state = environment.reset(key)
    actions = dict.fromkeys(environment.agents, jnp.int32(0))
    return seen, state, environment.step_env(key, state, actions)[:4]


def _views(views: Game, key: jax.Array, split: Any, data: Data) -> Any:
    shown = split.applied_to(data), split.train.rows[:1]
    return [view(views, agent, key, *shown) for agent in ("speaker", "listener")]
