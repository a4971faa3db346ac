"""Reconstruction of real vectors, under squared error."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from emjax.checks import check_shape
from emjax.games.data import Data
from emjax.games.features import Features, Scaling, mean_over, scalings_of
from emjax.games.reconstruction import Reconstruction
from emjax.games.splits import Pool
from emjax.interaction import Batch, Interaction, Turn


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Reconstruction):
    """The listener gives the target's scaled features, which are the batch's `table`.

    A round is right by 1 less its mean squared error. `explained` makes an accuracy of that.

    Attributes:
        targets: its listener's view is what must be reconstructed.
    """

    targets: Features

    def scalings(self, data: Data, train: Pool) -> dict[str, Scaling]:
        return scalings_of(data, train)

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

    def errors(self, rights: dict[str, Array], data: Data) -> dict[str, Array]:
        """The mean squared errors, in the features' own units, given how right each side was."""
        deviation = data.arrays["scalings"][self.targets.listeners]["deviation"]
        return {
            f"{side}_mse": (1 - rights[f"{side}_acc"]) * deviation**2
            for side in ("train", "holdout")
            if f"{side}_acc" in rights
        }

    def explained(self, right: Array, data: Data, pool: Pool, weights: Any = None) -> Array:
        """R², given how `right` the rounds about `pool` were. It is NaN if they do not vary.

        The variance is that of these objects themselves, so no constant answer scores above 0.
        """

        def seen(rows: Array) -> Array:
            return self.targets.listener_view(None, None, rows, data.arrays)

        first = seen(pool.rows[:1])
        mean = mean_over(lambda rows: seen(rows) - first, pool, first.size, weights)
        variance = mean_over(
            lambda rows: jnp.square(seen(rows) - first - mean).mean((1, 2)),
            pool,
            first.size,
            weights,
        )
        return jnp.where(variance > 0, 1 - (1 - right) / variance, jnp.nan)
