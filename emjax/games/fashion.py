"""The Fashion-MNIST game of Ri et al. (2023), §3.2: an object is a pair of classes."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from emjax.datasets.fashion import Data
from emjax.games.referential import ReferentialGame, Views


@dataclass(frozen=True)
class FashionGame(ReferentialGame):
    def labels(self, data: Data) -> Array:
        return data.meanings

    def stimuli(self, data: Data, rows: Array) -> Array:
        """The first image of each type stands for it in the language."""
        return data.features[0, rows]

    def inputs(self, features: Array) -> Array:
        return features.astype(jnp.float32)

    def views(self, key: Array, data: Data, objects: Array, targets: Array) -> Views:
        """The speaker's image of a target is never the listener's."""
        listener_key, speaker_key = jax.random.split(key)
        count = len(data.features)
        images = jax.random.randint(listener_key, objects.shape, 0, count)
        others = (
            images[targets] + jax.random.randint(speaker_key, targets.shape, 1, count)
        ) % count
        return Views(
            data.features[others, objects[targets]], data.features[images, objects], others
        )
