"""A user's own referential game."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.referential import ReferentialGame, Views


@dataclass(frozen=True)
class Game:
    """How each agent sees a meaning. Subclasses are frozen dataclasses, and their methods pure."""

    def speaker_view(self, key: Array, meanings: Array) -> Array:
        """[n, attributes] -> floats [n, parts, features]. An agent attends over the parts."""
        raise NotImplementedError

    def listener_view(self, key: Array, meanings: Array) -> Array:
        """The same for a candidate, in any number of parts and features."""
        return self.speaker_view(key, meanings)


@dataclass(frozen=True)
class CustomGame(ReferentialGame):
    game: Game
    digest: int  # of the meanings, so that runs with different ones never train as a group

    seen_alike = False

    def labels(self, meanings: Array) -> Array:
        return meanings

    def stimuli(self, meanings: Array, rows: Array) -> Array:
        """One fixed view of each object stands for it in the language."""
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), rows)
        return jax.vmap(self.game.speaker_view)(keys, meanings[rows, None])[:, 0]

    def inputs(self, views: Array) -> Array:
        return views.astype(jnp.float32)

    def views(self, key: Array, meanings: Array, objects: Array, targets: Array) -> Views:
        speaker_key, listener_key = jax.random.split(key)
        return Views(
            self.game.speaker_view(speaker_key, meanings[objects[targets]]),
            self.game.listener_view(listener_key, meanings[objects]),
            jnp.zeros_like(targets),
        )
