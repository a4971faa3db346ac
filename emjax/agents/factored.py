"""Vectors kept as a product of two matrices, so that a layer can work on the smaller one.

A batch of one-hot objects or symbols holds few distinct vectors. And attention needs only its
vectors' products with a query, and their weighted sum, so it need never project each of them.
"""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import Array


class Factored(struct.PyTreeNode):
    """The vectors `parts @ table`, [..., width]. With no table, they are `parts` itself."""

    parts: Array  # [..., rows]
    table: Array | None = None  # [rows, width]

    @classmethod
    def of(cls, parts: Array, table: Array) -> "Factored":
        """A table that is longer than it is wide saves nothing, so is multiplied out."""
        return cls(parts, table) if len(table) <= table.shape[1] else cls(parts @ table)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.parts.shape[:-1], (self.parts if self.table is None else self.table).shape[-1]

    def whole(self) -> Array:
        return self.parts if self.table is None else self.parts @ self.table

    def __getitem__(self, index: Any) -> "Factored":
        """Indexes the leading axes."""
        return self.replace(parts=self.parts[index])

    def __mul__(self, mask: Array) -> "Factored":
        return Factored(self.whole() * mask)

    def plus(self, other: "Factored") -> Array:
        """The sum of two sets of vectors. If both have a table, that is one product."""
        if self.table is None or other.table is None:
            return self.whole() + other.whole()
        leading = jnp.broadcast_shapes(self.shape[:-1], other.shape[:-1])
        parts = [jnp.broadcast_to(x.parts, (*leading, x.parts.shape[-1])) for x in (self, other)]
        return jnp.concatenate(parts, axis=-1) @ jnp.concatenate([self.table, other.table])

    def mean(self) -> "Factored":
        """The mean of [n, vectors, width], as [n, 1, width]."""
        return self.replace(parts=self.parts.mean(axis=1, keepdims=True))

    def weigh(self, weights: Array) -> "Factored":
        """The sum of [n, vectors, width] by `weights` [..., n, vectors]."""
        return self.replace(parts=jnp.sum(weights[..., None] * self.parts, axis=-2))

    def times(self, matrix: Array) -> Array:
        """The table of these vectors' products with `matrix`."""
        return matrix if self.table is None else self.table @ matrix

    def probe(self, queries: Array) -> Array:
        """What has the same products with `parts` as `queries` [..., width] have with the whole."""
        return queries if self.table is None else queries @ self.table.T
