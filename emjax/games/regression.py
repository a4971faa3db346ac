"""Reconstruction of real vectors, under squared error."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from emjax.checks import check_shape
from emjax.games.data import Data
from emjax.games.features import Features, mean_over
from emjax.games.reconstruction import Reconstruction
from emjax.games.rules import Marks, Metrics
from emjax.games.splits import Pool
from emjax.games.surveys import Players, Record, Survey
from emjax.interaction import Batch, Interaction, Language


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Reconstruction):
    """The listener gives the target's scaled features, which are the batch's `table`.

    A round is right by 1 less its mean squared error, and an accuracy is R².

    Attributes:
        targets: its listener's view is what must be reconstructed.
    """

    targets: Features

    # R² is undefined for objects that do not vary.
    undefined_scores = (
        *("train_acc", "val_acc", "holdout_acc", "holdout_acc_discrete", "weighted_acc"),
    )

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        batch = super().deal(key, data, pool, targets)
        return batch.replace(table=self._wanted(data, batch.objects))

    def _wanted(self, data: Data, objects: Array) -> Array:
        return self.targets.listener_view(None, None, objects, data.arrays)

    def mark(self, key: Array | None, batch: Batch, guess: Array) -> Marks:
        rounds, parts, features = batch.table.shape
        what = "The listener() must give vectors"
        check_shape(guess, what, rounds=rounds, parts=parts, features=features)
        error = jnp.mean(jnp.square(guess - batch.table), axis=(1, 2))
        return Marks(1 - error[:, None], error)

    def record(self, rounds: Interaction) -> Record:
        """Rounds that a play has marked by its own idea of success have no "error"."""
        error = {"error": 1 - rounds.right[:, 0]} if rounds.is_marked_by_game else {}
        return super().record(rounds) | error

    def accuracy(self, data: Data, survey: Survey) -> Array:
        """The variance is that of the survey's objects, so no constant answer scores above 0."""
        if "error" not in survey.record:
            return super().accuracy(data, survey)
        objects, weights = survey.record["object"], survey.weights
        first = self._wanted(data, objects[:1])

        def apart(rows: Array) -> Array:
            return self._wanted(data, rows) - first

        def squares(rows: Array) -> Array:
            return jnp.square(apart(rows) - mean).mean(axis=(1, 2))

        mean = mean_over(apart, objects, weights, first.size)
        variance = mean_over(squares, objects, weights, first.size)
        return jnp.where(variance > 0, 1 - survey.mean(survey.record["error"]) / variance, jnp.nan)

    def scores(self, data: Data, train: Survey, holdout: Survey | None = None) -> Metrics:
        """The mean squared errors are in the features' own units."""
        found = super().scores(data, train, holdout)
        found.pop("holdout_acc_exact", None)
        unit = data.arrays["scalings"][self.targets.listeners]["deviation"] ** 2
        sides = {"train_mse": train, "holdout_mse": holdout}.items()
        errors = {
            n: unit * x.mean(x.record["error"]) for n, x in sides if x and "error" in x.record
        }
        return found | errors

    def details(self, rounds: Interaction) -> Record:
        return {}

    def _probe(self, agents: Players, language: Language) -> Record:
        return {}
