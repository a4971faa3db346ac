"""A population on a graph: weights [members, members] say which listeners a speaker meets."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from emjax.support.errors import Error


def ring(members: int) -> np.ndarray:
    """Each member plays with itself and with its two neighbours."""
    apart = np.abs(np.subtract.outer(np.arange(members), np.arange(members)))
    return (np.minimum(apart, members - apart) <= 1).astype(np.float32)


def communities(members: int, count: int) -> np.ndarray:
    """All play within `count` communities. The last of each also meets the next one's first."""
    if members < count:
        raise Error(f"--communities={count} is more than the {members} members.")
    own = np.arange(members) * count // members
    apart = np.abs(np.subtract.outer(np.arange(members), np.arange(members)))
    return ((own[:, None] == own) | (apart == 1)).astype(np.float32)


def check(graph: Any, speakers: int, listeners: int) -> None:
    weights = np.asarray(graph)
    if speakers != listeners:
        raise Error(
            f"--graph needs as many --speakers as --listeners, not {speakers} and {listeners}."
        )
    if weights.shape != (speakers, listeners):
        raise Error(
            f"--graph has the shape {weights.shape}, for {speakers} speakers and listeners."
        )
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise Error("--graph needs weights of 0 or more.")
    for axis, role in ((1, "speaker"), (0, "listener")):
        if len(alone := np.flatnonzero(weights.sum(axis=axis) == 0)):
            raise Error(f"--graph leaves {role} {alone[0]} with nobody to play with.")


def shares(graph: Any) -> np.ndarray:
    """The share of all rounds that each speaker plays with each listener."""
    weights = np.asarray(graph, float)
    return weights / weights.sum(axis=1, keepdims=True) / len(weights)


def pairs(graph: Any, roles: Sequence[str], key: Array, sizes: dict[str, int]) -> dict[str, Array]:
    """A matching in which each speaker draws a neighbour for each of the game's other `roles`.

    Any other agent is drawn uniformly.
    """
    keys, count = dict(zip(sizes, jax.random.split(key, len(sizes)), strict=True)), len(graph)
    others = {role: jax.random.randint(keys[role], (count,), 0, x) for role, x in sizes.items()}
    odds = jnp.log(jnp.float32(graph))
    neighbours = {role: jax.random.categorical(keys[role], odds) for role in roles[1:]}
    return others | neighbours | {roles[0]: jnp.arange(count)}


def at_each_distance(graph: Any) -> dict[int, np.ndarray]:
    """For each number of edges, which pairs [members, members] have no shorter path."""
    edges = np.ascontiguousarray(np.asarray(graph) > 0, float)
    distances = scipy.sparse.csgraph.shortest_path(edges, directed=False, unweighted=True)
    return {int(x): distances == x for x in np.unique(distances) if np.isfinite(x)}
