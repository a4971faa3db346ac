"""Objects that are real vectors, such as a user's embeddings."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from emjax.games.views import Game


class Scaling(NamedTuple):
    """Centres features, and gives them a variance of 1 on average. Distances keep their order.

    Attributes:
        mean: [features], over all objects and parts.
        deviation: the root of the mean squared difference from that.
    """

    mean: Any
    deviation: float

    def __call__(self, features: Any) -> Array:
        return (jnp.float32(features) - self.mean) / self.deviation

    def undo(self, scaled: Array) -> Array:
        return scaled * self.deviation + self.mean


@dataclass(frozen=True, eq=False)
class Features(Game):
    """Shows `arrays["features"]`, which is [objects, parts, features].

    Attributes:
        speaker: its scaling.
        listener: if the listener has `arrays["listener_features"]` instead, their scaling.
    """

    speaker: Scaling
    listener: Scaling | None = None

    def speaker_view(  # type: ignore[override]
        self, key: Any, meanings: Any, objects: Array, arrays: Any
    ) -> Array:
        return self.speaker(jnp.asarray(arrays["features"])[objects])

    def listener_view(  # type: ignore[override]
        self, key: Any, meanings: Any, objects: Array, arrays: Any
    ) -> Array:
        if self.listener is None:
            return self.speaker_view(key, meanings, objects, arrays)
        return self.listener(jnp.asarray(arrays["listener_features"])[objects])
