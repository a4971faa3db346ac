"""The Fashion-MNIST game of Ri et al. (2023), §3.2: an object is a pair of classes.

`data.arrays["features"]` is [images, objects, patches, channels].
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.forms import Form, Forms
from emjax.games.views import Game, Seen


@dataclass(frozen=True)
class Patches(Game):
    """Shows the patch features of a random image. In a round, the agents never have the same."""

    def speaker_view(  # type: ignore[override]
        self, key: Array, meanings: Array, objects: Array, arrays: Any
    ) -> Array:
        images = jax.random.randint(key, objects.shape, 0, len(arrays["features"]))
        return arrays["features"][images, objects]

    def views_of_round(
        self, key: Array, data: Data, objects: Array, table: Array, found: Array
    ) -> Seen:
        if not self._shows_as(Patches):
            return super().views_of_round(key, data, objects, table, found)
        listener_key, speaker_key = jax.random.split(key)
        count = len(features := data.arrays["features"])
        images = jax.random.randint(listener_key, table.shape, 0, count)
        others = (images[found] + jax.random.randint(speaker_key, found.shape, 1, count)) % count
        shown, candidates = features[others, objects], features[images, table]
        return Seen(jnp.float32(shown), jnp.float32(candidates), others)

    def usual_view(self, data: Data, objects: Array) -> Array | None:
        return jnp.float32(data.arrays["features"][0, objects]) if self._shows_as(Patches) else None

    def forms(self, plain: Forms, data: Data, scalings: Any) -> Forms:
        """An object is a square of patches, as an example of the dataset has it."""
        *_, patches, channels = data.arrays["features"].shape
        side, about = math.isqrt(patches), "the `features` of an example of the dataset"
        square = Form(
            (side, side, channels),
            None,
            lambda x: jnp.float32(x.reshape(-1, patches, channels)),
            about,
        )
        return plain.of_objects(square) if self._shows_as(Patches) else plain

    @property
    def listener_sees_alike(self) -> bool:
        return self._shows_as(Patches)
