"""Who plays whom in a step of a population."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from jax import Array

from emjax.support.checks import check_shape, describe
from emjax.support.errors import Error

Matching = Callable[[Array, dict[str, int]], Mapping[str, Array]]
"""Takes a key, and the members that each role can draw on. Gives each role's members, [pairs]."""


def random_pairs(key: Array, sizes: dict[str, int]) -> dict[str, Array]:
    """The usual matching. Everyone plays, and those of a smaller stack more than once."""
    keys, pairs = jax.random.split(key, (len(sizes), 2)), max(sizes.values())
    return {
        role: jax.random.permutation(who, size)[jax.random.permutation(where, pairs) % size]
        for (role, size), (who, where) in zip(sizes.items(), keys, strict=True)
    }


def checked_pairs(match: Matching, key: Array, sizes: dict[str, int]) -> dict[str, Array]:
    """What `match` gives, if that is a member for each seat of each pair."""
    if not isinstance(pairs := match(key, sizes), Mapping) or set(pairs) != set(sizes):
        roles = ", ".join(sizes)
        raise Error(f"A matching must give a dict for {roles}. It gave {describe(pairs)}.")
    for seat, members in pairs.items():
        what = f"A matching must give the {seat}'s members as"
        check_shape(members, what, pairs=jnp.size(pairs[next(iter(sizes))]))
    return {seat: jnp.asarray(members) % sizes[seat] for seat, members in pairs.items()}
