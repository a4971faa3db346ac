"""The rules that games had before emjax 0.4.0 mended them."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.environments import jaxmarl
from emjax.games.episodes import Episodic
from emjax.games.reconstruction import Reconstruction
from emjax.games.rules import AnyRules
from emjax.games.scenes import Scenes

_EPISODES = 256  # in which to look for an agent that ends early


def former_rule(game: AnyRules) -> str | None:
    """How 0.3.0 played this game otherwise, in words, or None if it did not."""
    if isinstance(game, Episodic):
        environment = game.adapter.environment
        if hasattr(environment, "get_legal_moves"):
            return "illegal moves were allowed"
        if game.adapter.has_turnover:
            return "agents did not come and go"
        if not jaxmarl.pays_the_fallen(environment) and _has_early_ends(game):
            return "an agent whose part had ended still acted and was paid"
    elif isinstance(game, Reconstruction) and game.validation:
        is_filtered = game.most_shared is not None and game.most_shared < len(game.sizes) - 1
        if is_filtered or (isinstance(game, Scenes) and len(game.sizes) > 1):
            return "the validation side was easier than the test"
    return None


def _has_early_ends(game: Episodic) -> bool:
    """Whether, in random play, any agent's part ends while others go on."""

    def step(carry: Any, key: Array) -> tuple[Any, Array]:
        (state, moment), (acting, stepping) = carry, jax.random.split(key)
        actions = jax.random.categorical(acting, jnp.where(moment.allowed, 0.0, -jnp.inf))
        state, moment, _, _ = game.adapter.step(stepping, state, moment, actions)
        return (state, moment), moment.is_playing.any() & ~moment.is_playing.all()

    def episode(key: Array) -> Array:
        keys = jax.random.split(key, game.horizon)
        return jax.lax.scan(step, game.adapter.reset(keys[0]), keys[1:])[1].any()

    return bool(jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), _EPISODES)).any())
