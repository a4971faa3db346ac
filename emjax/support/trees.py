"""Indexes all the arrays of a pytree at once."""

from typing import Any

import jax


def take(tree: Any, index: Any) -> Any:
    """Indexes the first axis of every array."""
    return jax.tree.map(lambda x: x[index], tree)
