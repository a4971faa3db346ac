"""What the referential games share: the rounds that they deal, and accuracy over all rounds."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Split(NamedTuple):
    """The numbers of the objects on each side, in random order."""

    train: Array
    holdout: Array

    @classmethod
    def draw(cls, key: Array, objects: int, holdout: int) -> "Split":
        order = jax.random.permutation(key, objects)
        return cls(train=order[holdout:], holdout=order[:holdout])


class Rounds(NamedTuple):
    """A batch of rounds. Indices into one table let the listener encode each object once."""

    shown: Array  # [rounds, parts, features]: what the speaker sees
    table: Array  # [rows, parts, features]
    candidates: Array  # [rounds, candidates]: the rows that the listener sees, the target first


class Survey(NamedTuple):
    """Each object of a set once, as the stimuli of each agent, for evaluation."""

    speaker: Array
    listener: Array
    image: Array  # [objects]: which of its object's images the speaker has


def own_rows(objects: Array, candidates: Array) -> tuple[Array, Array]:
    """The same rounds, from a table with a row for each candidate of each round."""
    return objects[candidates.ravel()], jnp.arange(candidates.size).reshape(candidates.shape)


def draw_candidates(key: Array, objects: int, rounds: int, candidates: int) -> Array:
    """Indices below `objects`, [rounds, candidates]: a target, then distinct distractors.

    Each slot draws its place among the objects that the earlier slots leave (a Lehmer code), so
    the cost does not grow with `objects`.
    """
    slots = jnp.arange(candidates)[:, None]
    bits = jax.random.bits(key, (candidates, rounds))
    places = (bits % jnp.uint32(objects - slots)).astype(int)  # uniform to within objects / 2**32

    def make_room(places: Array, slot: Array) -> tuple[Array, None]:
        return places + ((slots > slot) & (places >= places[slot])), None

    return jax.lax.scan(make_room, places, jnp.arange(candidates - 1), reverse=True)[0].T


def chance_of_success(scores: Array, candidates: int) -> Array:
    """For each target, [n], the exact accuracy over every set of distractors.

    `scores[i, j]` is the match of the message for object i with object j. A target that beats r
    of the others wins when all the distractors come from those r. A tie is broken at random.
    """
    n = len(scores)
    chex.assert_shape(scores, (n, n))
    beaten = np.arange(n)[:, None]
    drawn = np.arange(candidates - 1)
    wins = np.prod(np.maximum(beaten - drawn, 0) / (n - 1 - drawn), axis=1)
    cumulative = jnp.asarray(np.append(0, np.cumsum(wins)), jnp.float32)

    target = jnp.diagonal(scores)[:, None]
    below, up_to = jnp.sum(scores < target, axis=1), jnp.sum(scores <= target, axis=1)
    return (cumulative[up_to] - cumulative[below]) / (up_to - below)
