"""Reconstruction of real vectors, under squared error."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from emjax.checks import check_shape
from emjax.games.data import Data
from emjax.games.features import Features, Scaling
from emjax.games.reconstruction import Reconstruction
from emjax.games.splits import Pool
from emjax.interaction import Batch, Interaction, Turn


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Reconstruction):
    """The listener gives the target's scaled features, which are the batch's `table`.

    Those have a variance of 1. So a round is right by 1 less its mean squared error, and the
    accuracy is the share of the variance that is explained, which may be negative.

    Attributes:
        targets: its listener's view is what must be reconstructed.
    """

    targets: Features

    @property
    def scaling(self) -> Scaling:
        return self.targets.listener or self.targets.speaker

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        batch = super().deal(key, data, pool, targets)
        return batch.replace(
            table=self.targets.listener_view(key, None, batch.objects, data.arrays)
        )

    def mark(
        self, key: Array | None, batch: Batch, turns: tuple[Turn, ...], guess: Array
    ) -> Interaction:
        rounds, parts, features = batch.table.shape
        what = "The listener() must give vectors"
        check_shape(guess, what, rounds=rounds, parts=parts, features=features)
        error = jnp.mean(jnp.square(guess - batch.table), axis=(1, 2))
        return Interaction(batch, turns, guess, 1 - error[:, None], error)

    def accuracies(self, train: Array, holdout: Pool, right: Array) -> dict[str, Array]:
        found = super().accuracies(train, holdout, right)
        return {name: x for name, x in found.items() if name != "holdout_acc_exact"}

    def errors(self, accuracies: dict[str, Array]) -> dict[str, Array]:
        """The mean squared errors that these stand for, in the features' own units."""
        return {
            f"{side}_mse": (1 - accuracies[f"{side}_acc"]) * self.scaling.deviation**2
            for side in ("train", "holdout")
            if f"{side}_acc" in accuracies
        }
