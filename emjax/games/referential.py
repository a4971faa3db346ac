"""What the referential games share: the rounds that they deal, and accuracy over all rounds."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.splits import Pool, Split, below


class Rounds(NamedTuple):
    """A batch of rounds. Indices into one table let the listener encode each object once."""

    shown: Array  # [rounds, parts, features]: what the speaker sees
    table: Array  # [rows, parts, features]
    candidates: Array  # [rounds, candidates]: the rows that the listener sees, the target first


class Views(NamedTuple):
    """The stimuli of each agent."""

    speaker: Array  # for each target
    listener: Array  # for each object
    image: Array  # [targets]: which of its object's images the speaker has


@dataclass(frozen=True, kw_only=True)
class ReferentialGame:
    """A subclass gives the `views`, and what every game has."""

    holdout: int
    candidates: int
    eval_rounds: int = 1  # on each side, at least. One a target is exact if views never change
    per_round: bool = False  # a view for each candidate of each round, not for each object

    seen_alike: ClassVar[bool] = True  # whether the listener could take the speaker's stimuli

    def labels(self, data: Any) -> Array:
        raise NotImplementedError

    def inputs(self, stimuli: Array) -> Array:
        raise NotImplementedError

    def views(self, key: Array, data: Any, objects: Array, targets: Array) -> Views:
        """Of `objects`, and of those at the places `targets`."""
        raise NotImplementedError

    def split(self, key: Array, data: Any) -> Split:
        order = jax.random.permutation(key, len(self.labels(data)))
        return Split(Pool.whole(order[self.holdout :]), order[: self.holdout])

    def sample(self, key: Array, data: Any, objects: Array, targets: Array) -> Rounds:
        """A round for each of `targets`, which are places in `objects`.

        A round's candidates are distinct, so with one view of each object its views are still
        independent. Only the rounds of a batch become correlated.
        """
        candidates = draw_candidates(key, len(objects), targets, self.candidates)
        if self.per_round or len(objects) > candidates.size:
            objects = objects[candidates.ravel()]
            candidates = jnp.arange(candidates.size).reshape(candidates.shape)
        views = self.views(jax.random.fold_in(key, 2**31), data, objects, candidates[:, 0])
        return Rounds(self.inputs(views.speaker), self.inputs(views.listener), candidates)


def draw_candidates(key: Array, objects: int, targets: Array, candidates: int) -> Array:
    """Indices below `objects`, [rounds, candidates]: each of `targets`, then distinct distractors.

    Each slot draws its place among the objects that the earlier slots leave (a Lehmer code), so
    the cost does not grow with `objects`.
    """
    slots = jnp.arange(candidates)[:, None]
    places = jnp.where(slots, below(key, (candidates, len(targets)), objects - slots), targets)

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
    beats, up_to = jnp.sum(scores < target, axis=1), jnp.sum(scores <= target, axis=1)
    return (cumulative[up_to] - cumulative[beats]) / (up_to - beats)
