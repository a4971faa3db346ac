"""Objects that are real vectors, such as a user's embeddings.

Each run scales them by its own training objects, so that nothing which is held out shapes training.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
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
    """Shows `arrays["features"]`, which is [objects, parts, features], by the run's scaling.

    Attributes:
        listeners: the name of the array that the listener has, which may be another.
    """

    listeners: str = "features"

    def speaker_view(  # type: ignore[override]
        self, key: Any, meanings: Any, objects: Array, arrays: Any
    ) -> Array:
        return _rows("features", objects, arrays)

    def listener_view(  # type: ignore[override]
        self, key: Any, meanings: Any, objects: Array, arrays: Any
    ) -> Array:
        return _rows(self.listeners, objects, arrays)


def _rows(name: str, objects: Array, arrays: Any) -> Array:
    return scaled(jnp.asarray(arrays[name])[objects], arrays["scalings"][name])


def scalings_of(data: Data, train: Pool) -> dict[str, Scaling]:
    """For each array of features, the scaling that gives `train` mean 0 and variance 1."""
    names = (name for name in ("features", "listener_features") if name in data.arrays)
    return {name: _scaling(jnp.asarray(data.arrays[name]), train) for name in names}


def _scaling(array: Array, train: Pool) -> Scaling:
    # Differences from one object, as shares of the largest, neither overflow nor lose their digits.
    origin, size = jnp.float32(array[train.rows[0], 0]), array[0].size

    def largest(rows: Array, counts: Array) -> Array:
        return jnp.abs(jnp.float32(array[rows]) - origin).max()

    unit = _in_blocks(largest, train, size).max()
    unit = jnp.where(unit > 0, unit, 1)

    def relative(rows: Array) -> Array:
        return (jnp.float32(array[rows]) - origin) / unit

    mean = mean_over(lambda rows: relative(rows).mean(axis=1), train, size)
    variance = mean_over(lambda rows: jnp.square(relative(rows) - mean).mean((1, 2)), train, size)
    deviation = jnp.where(variance > 0, unit * jnp.sqrt(variance), 1)
    return {"mean": origin + unit * mean, "deviation": deviation}


def mean_over(
    function: Callable[[Array], Array], pool: Pool, size: int, weights: Any = None
) -> Array:
    """The mean of `function(rows)` over a pool's rows, each of which takes `size` numbers.

    `weights` [objects] are by default equal.
    """

    def totals(rows: Array, counts: Array) -> tuple[Array, Array]:
        shares = counts if weights is None else counts * jnp.asarray(weights)[rows]
        return jnp.tensordot(shares, function(rows), 1, precision="highest"), shares.sum()

    total, weight = _in_blocks(totals, pool, size)
    return total.sum(axis=0) / weight.sum()


def _in_blocks(function: Callable[[Array, Array], Any], pool: Pool, size: int) -> Any:
    """`function(rows, counts)` for each block. A row that only fills a block up counts 0."""
    blocks = math.ceil(len(pool.rows) * size / _NUMBERS_AT_ONCE)
    places = jnp.arange(blocks * math.ceil(len(pool.rows) / blocks)).reshape(blocks, -1)
    rows, counts = pool.rows[places % pool.size], jnp.float32(places < pool.size)
    return jax.lax.map(lambda block: function(*block), (rows, counts))
