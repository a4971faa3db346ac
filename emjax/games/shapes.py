"""The referential task on rendered scenes (Perkins, 2021, §5.2). The dataset deals the rounds."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from emjax.datasets.shapes import Data
from emjax.games.splits import Pool, Split


@dataclass(frozen=True)
class ShapesGame:
    holdout: int

    def split(self, key: Array, data: Data) -> Split:
        """The dataset's own, which is the same for every run."""
        rows, size = jnp.arange(len(data.meanings)), len(data.meanings) - self.holdout
        return Split(Pool.whole(rows[:size]), holdout=rows[size:])

    def labels(self, data: Data) -> Array:
        return data.meanings

    def stimuli(self, data: Data, rows: Array) -> Array:
        """The speaker's image alone, [n, 1, size, size, 3]."""
        return data.images[rows, :1]

    def examples(self, data: Data, rows: Array) -> Array:
        """The speaker's image, the target and the distractors, [n, 6, size, size, 3]."""
        return data.images[rows]

    def inputs(self, images: Array) -> Array:
        return images.astype(jnp.float32) / 255
