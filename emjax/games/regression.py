"""Reconstruction of real vectors, under squared error."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.evaluation.reconstruction import RegressionEvaluation
from emjax.games.evaluation.surveys import Players
from emjax.games.features import Features, Scaling, unscaled
from emjax.games.forms import Forms
from emjax.games.reconstruction import Reconstruction
from emjax.games.rules import Marks
from emjax.games.splits import Pool
from emjax.interaction import Batch
from emjax.support.checks import describe
from emjax.support.errors import Error


@dataclass(frozen=True)
class _VectorForms(Forms):
    """The listener takes no candidates, and gives an object in the features' own units."""

    scaling: Scaling

    @property
    def chooses(self) -> bool:
        return False

    def guess(self, agents: Any, message: Array, candidates: Any) -> Array:
        vectors = unscaled(agents.apply("listener", message), self.scaling)
        return vectors.reshape(-1, *self.heard.shape) if self.heard else vectors

    def answer(self, guess: Array) -> Array:
        return guess


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Reconstruction):
    """The listener gives the target's scaled features, which are the batch's `table`.

    A round is right by 1 less its mean squared error, and an accuracy is R².

    Attributes:
        targets: its listener's view is what must be reconstructed.
    """

    targets: Features

    @property
    def evaluation(self) -> RegressionEvaluation:
        return RegressionEvaluation(self)

    def forms(self, plain: Forms, data: Data, scalings: Any) -> Forms:
        usual = super().forms(plain, data, scalings)
        return _VectorForms(usual.spoken, usual.heard, scalings[self.targets.listeners])

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        batch = super().deal(key, data, pool, targets)
        return batch.replace(table=self.wanted(data, batch.objects))

    def wanted(self, data: Data, objects: Array) -> Array:
        """The vectors that the listener must give for these rows."""
        return self.targets.listener_view(None, None, objects, data.arrays)

    def table_axes(self, batch: Batch) -> int:
        return 1

    def perceive(self, batch: Batch, agents: Players) -> Batch:
        """The listener must give the features themselves."""
        return batch.replace(shown=agents.perceived(batch.shown))

    def mark(self, key: Array | None, batch: Batch, guess: Array) -> Marks:
        if getattr(guess, "shape", None) != batch.table.shape:
            raise Error(
                "The listener() must give vectors [rounds, parts, features], or in the shape of "
                f"the objects, here {list(batch.table.shape)}. It gave {describe(guess)}."
            )
        error = jnp.square(guess - batch.table).reshape(len(guess), -1).mean(axis=1)
        return Marks(1 - error[:, None], error)
