"""Indexes all the arrays of a pytree at once."""

from typing import Any

import jax


def take(tree: Any, index: Any) -> Any:
    """Indexes the first axis of every array."""
    return jax.tree.map(lambda x: x[index], tree)


def where_rows(chosen: jax.Array, new: Any, old: Any) -> Any:
    """For every array, the rows of `new` that are `chosen`, and else those of `old`."""
    return jax.tree.map(lambda x, y: jax.vmap(jax.numpy.where)(chosen, x, y), new, old)
