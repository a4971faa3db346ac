"""Converts between two layouts of a run's state: one has vectors where the other has trees.

A vector holds its tree's arrays in order, as `optax.flatten` joins them. In a population both have
an axis of agents in front.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def separated(flat: Any, like: Any) -> Any:
    """The state `flat`, in the layout of the shapes `like`."""

    def split(vector: Array, shapes: Any) -> Any:
        if isinstance(shapes, jax.ShapeDtypeStruct):
            return vector
        leaves, structure = jax.tree.flatten(shapes)
        ends = np.cumsum([math.prod(x.shape[vector.ndim - 1 :]) for x in leaves])
        parts = zip(jnp.split(vector, ends[:-1], axis=-1), leaves, strict=True)
        return jax.tree.unflatten(structure, [part.reshape(x.shape) for part, x in parts])

    return jax.tree.map(split, flat, like)


def joined(state: Any, like: Any) -> Any:
    """The inverse of `separated`, given the shapes of the flat layout."""

    def join(shape: jax.ShapeDtypeStruct, tree: Any) -> Array:
        if isinstance(tree, Array):
            return tree
        parts = [x.reshape(*shape.shape[:-1], -1) for x in jax.tree.leaves(tree)]
        return jnp.concatenate(parts, axis=-1)

    return jax.tree.map(join, like, state)
