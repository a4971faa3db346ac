"""Objects that are real vectors, such as a user's embeddings.

Each run scales them by its own training objects, so that nothing which is held out shapes training.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.forms import Form, Forms
from emjax.games.splits import Pool
from emjax.games.views import Game

_NUMBERS_AT_ONCE = 2**20

Scaling = dict[str, Array]
"""A "mean" [features], and the "deviation" of all numbers from it. Distances keep their order."""


def scaled(features: Any, scaling: Scaling) -> Array:
    return (jnp.float32(features) - scaling["mean"]) / scaling["deviation"]


def unscaled(vectors: Array, scaling: Scaling) -> Array:
    return vectors * scaling["deviation"] + scaling["mean"]


@dataclass(frozen=True)
class Features(Game):
    """Shows `arrays["features"]`, which is [objects, ..., features], by the run's scaling.

    Attributes:
        listeners: the name of the array that the listener has, which may be another.
        shapes: those of the speaker's object and of the listener's, in the user's files.
    """

    listeners: str = "features"
    shapes: tuple[tuple[int, ...], ...] = ()

    def speaker_view(  # type: ignore[override]
        self, key: Any, meanings: Any, objects: Array, arrays: Any
    ) -> Array:
        return _rows("features", objects, arrays)

    def listener_view(  # type: ignore[override]
        self, key: Any, meanings: Any, objects: Array, arrays: Any
    ) -> Array:
        return _rows(self.listeners, objects, arrays)

    def forms(self, plain: Forms, data: Data, scalings: Any) -> Forms:
        """An object is a row of the user's file."""

        def row(name: str, shape: tuple[int, ...]) -> Form:
            kept = data.arrays[name].shape[1:]
            about = "a row of the features that the agents were trained on, in their own units"
            return Form(shape, None, lambda x: scaled(x, scalings[name]).reshape(-1, *kept), about)

        if not (self.shapes and self._shows_as(Features)):
            return plain
        return plain.of_objects(*map(row, ("features", self.listeners), self.shapes))

    @property
    def listener_sees_alike(self) -> bool:
        return self.listeners == "features"


def _rows(name: str, objects: Array, arrays: Any) -> Array:
    return scaled(jnp.asarray(arrays[name])[objects], arrays["scalings"][name])


def scalings_of(names: Sequence[str], data: Data, train: Pool) -> dict[str, Scaling]:
    """For each of these arrays, the scaling that gives `train` mean 0 and variance 1."""
    arrays = {name: jnp.asarray(data.arrays[name]) for name in names}
    return {n: _scaling(x.reshape(len(x), -1, x.shape[-1]), train) for n, x in arrays.items()}


def _scaling(array: Array, train: Pool) -> Scaling:
    # Differences from one object, as shares of the largest, neither overflow nor lose their digits.
    origin, size = jnp.float32(array[train.rows[0], 0]), array[0].size
    rows, counts = train.filled(), jnp.float32(jnp.arange(len(train.rows)) < train.size)

    def largest(rows: Array, weights: Array) -> Array:
        return jnp.abs(jnp.float32(array[rows]) - origin).max()

    unit = _in_blocks(largest, rows, counts, size).max()
    unit = jnp.where(unit > 0, unit, 1)

    def relative(rows: Array) -> Array:
        return (jnp.float32(array[rows]) - origin) / unit

    mean = mean_over(lambda rows: relative(rows).mean(axis=1), rows, counts, size)
    variance = mean_over(lambda x: jnp.square(relative(x) - mean).mean((1, 2)), rows, counts, size)
    deviation = jnp.where(variance > 0, unit * jnp.sqrt(variance), 1)
    return {"mean": origin + unit * mean, "deviation": deviation}


def mean_over(function: Callable[[Array], Array], rows: Array, weights: Array, size: int) -> Array:
    """The weighted mean of `function(rows)`, where each row takes `size` numbers."""

    def total(rows: Array, weights: Array) -> Array:
        return jnp.tensordot(weights, function(rows), 1, precision="highest")

    return _in_blocks(total, rows, weights, size).sum(axis=0) / weights.sum()


def _in_blocks(
    function: Callable[[Array, Array], Any], rows: Array, weights: Array, size: int
) -> Any:
    """`function(rows, weights)` for each block. A row that only fills a block up weighs nothing."""
    blocks = math.ceil(len(rows) * size / _NUMBERS_AT_ONCE)
    shape = blocks, math.ceil(len(rows) / blocks)
    weights = jnp.pad(weights, (0, math.prod(shape) - len(rows))).reshape(shape)
    return jax.lax.map(lambda block: function(*block), (jnp.resize(rows, shape), weights))
