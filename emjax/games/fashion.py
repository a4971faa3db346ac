"""The Fashion-MNIST game of Ri et al. (2023), §3.2: an object is a pair of classes."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from emjax.datasets.fashion import Data
from emjax.games.rounds import Rounds, Split, Survey, draw_candidates, own_rows


@dataclass(frozen=True)
class FashionGame:
    holdout: int
    candidates: int
    per_round: bool  # a listener image for each candidate of each round, not for each type
    eval_rounds: int

    def split(self, key: Array, data: Data) -> Split:
        return Split.draw(key, len(data.meanings), self.holdout)

    def labels(self, data: Data) -> Array:
        return data.meanings

    def stimuli(self, data: Data, rows: Array) -> Array:
        """The first image of each type stands for it in the language."""
        return data.features[0, rows]

    def inputs(self, features: Array) -> Array:
        return features.astype(jnp.float32)

    def sample(self, key: Array, data: Data, types: Array, rounds: int) -> Rounds:
        """Deals rounds from `types`, one side of a split.

        A round's candidates are of distinct types, so with an image for each type its images are
        still independent and uniform. Only the rounds of a batch become correlated.
        """
        types_key, images_key = jax.random.split(key)
        candidates = draw_candidates(types_key, len(types), rounds, self.candidates)
        if self.per_round:
            types, candidates = own_rows(types, candidates)
        shown, table, _ = _pictures(images_key, data, types, candidates[:, 0])
        return Rounds(self.inputs(shown), self.inputs(table), candidates)

    def surveys(self, types: int) -> int:
        return math.ceil(self.eval_rounds / types)

    def survey(self, key: Array, data: Data, types: Array) -> Survey:
        return _pictures(key, data, types, jnp.arange(len(types)))


def _pictures(key: Array, data: Data, types: Array, targets: Array) -> Survey:
    """The listener gets an image of each of `types`, and the speaker another for each target."""
    listener_key, speaker_key = jax.random.split(key)
    count = len(data.features)
    images = jax.random.randint(listener_key, types.shape, 0, count)
    others = (images[targets] + jax.random.randint(speaker_key, targets.shape, 1, count)) % count
    return Survey(data.features[others, types[targets]], data.features[images, types], others)
