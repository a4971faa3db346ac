"""Arrays with a first axis for the members of a population, and their step of descent."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax.learners.optimizers import Optimizers
from emjax.support.trees import where_rows


def descended(
    optimizers: Optimizers,
    name: str,
    size: int,
    old: tuple[Any, Any],
    seats: Sequence[tuple[Array, Any, Any]],
    updating: Array | None,
) -> tuple[Any, Any]:
    """The variables and the optimiser states of one agent's `size` members, after a step.

    A member's gradients in its several seats add up. One that has not played stays as it was.

    Args:
        old: the variables and the optimiser states before the step.
        seats: for each seat of the agent, the member in each pair, its gradients there, and its
            running statistics.
        updating: whether each member takes its update, or None if all do.
    """
    each = (by_member(grads, members, size) for members, grads, _ in seats)
    members = jnp.concatenate([members for members, _, _ in seats])
    statistics = jax.tree.map(lambda *x: jnp.concatenate(x), *(x for _, _, x in seats))
    new = *old, _total(*each), by_member(statistics, members, size)
    descend = jax.vmap(optimizers.descend, axis_size=size)
    stepped = tuple(x[name] for x in descend(*({name: x} for x in new)))
    if updating is not None:
        stepped = where_rows(updating, stepped, old)
    return where_played(members, size, stepped, old)


def _total(first: Any, *others: Any) -> Any:
    return optax.tree.add(first, *others) if others else first


def by_member(tree: Any, members: Array, size: int) -> Any:
    """For arrays [pairs, ...], each of `size` members' mean over the pairs that it was in."""
    shares = jax.nn.one_hot(members, size, axis=0)
    shares /= jnp.maximum(shares.sum(axis=1, keepdims=True), 1)

    def mean(x: Array) -> Array:
        found = jnp.tensordot(shares, x, 1, precision="highest")
        return (found if jnp.issubdtype(x.dtype, jnp.floating) else found.round()).astype(x.dtype)

    return jax.tree.map(mean, tree)


def where_played(members: Array, size: int, new: Any, old: Any) -> Any:
    """`new` for the `members` that have played, and `old` for the others."""
    return where_rows(jnp.isin(jnp.arange(size), members), new, old)
