"""The Fashion-MNIST game of Ri et al. (2023), §3.2: an object is a pair of classes.

`data.arrays["features"]` is [images, objects, patches, channels].
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.discrimination import Discrimination, Seen
from emjax.games.views import Game


@dataclass(frozen=True)
class Patches(Game):
    """Shows the patch features of a random image of each object."""

    def speaker_view(  # type: ignore[override]
        self, key: Array, meanings: Array, objects: Array, arrays: Any
    ) -> Array:
        images = jax.random.randint(key, objects.shape, 0, len(arrays["features"]))
        return arrays["features"][images, objects]


class DistinctImages(Discrimination):
    """Discrimination on `Patches`, where the speaker's image is never the listener's."""

    seen_alike = True

    def fixed_view(self, data: Data, objects: Array) -> Array:
        return jnp.float32(data.arrays["features"][0, objects])

    def see(self, key: Array, data: Data, objects: Array, targets: Array) -> Seen:
        listener_key, speaker_key = jax.random.split(key)
        features = data.arrays["features"]
        count = len(features)
        images = jax.random.randint(listener_key, objects.shape, 0, count)
        others = images[targets] + jax.random.randint(speaker_key, targets.shape, 1, count)
        others %= count
        shown, table = features[others, objects[targets]], features[images, objects]
        return Seen(jnp.float32(shown), jnp.float32(table), others)
