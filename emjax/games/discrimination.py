"""The referential game: the listener picks the speaker's object from among candidates."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from emjax import losses
from emjax.checks import check_shape
from emjax.games.data import Data
from emjax.games.rules import Rules
from emjax.games.splits import Pool, below
from emjax.games.views import view
from emjax.interaction import Batch, Interaction, Turn

_MOST_UNROLLED = 32  # Candidates. A loop over them takes an accelerator three kernels a trip.


class Seen(NamedTuple):
    """What each agent sees of some objects."""

    speaker: Array  # [targets, parts, features]
    listener: Array  # [objects, parts, features]
    image: Array  # [targets]: which of its object's images the speaker has, if there are several


@dataclass(frozen=True, eq=False, kw_only=True)
class Discrimination(Rules):
    """The candidates of a round are distinct objects from the target's side of the split.

    Attributes:
        candidates: the objects that the listener chooses from, the target included.
        eval_rounds: the fewest rounds on each side in an evaluation that must be sampled.
        per_round: whether to draw a view for each candidate of each round. Otherwise a batch has
            one view of each object, which gives every round the same distribution for less work.
    """

    candidates: int = 16
    eval_rounds: int = 1500
    per_round: bool = False

    held_out_score = "gen_acc"
    seen_alike: ClassVar[bool] = False  # Whether the listener could take the speaker's view.

    @property
    def fewest(self) -> int:
        return self.candidates

    def see(self, key: Array, data: Data, objects: Array, targets: Array) -> Seen:
        """The listener's view of `objects`, and the speaker's of those at the places `targets`."""
        speaker_key, listener_key = jax.random.split(key)
        return Seen(
            view(self.views, "speaker", speaker_key, data, objects[targets]),
            view(self.views, "listener", listener_key, data, objects),
            jnp.zeros_like(targets),
        )

    def _batch(self, key: Array, data: Data, objects: Array, places: Array) -> Batch:
        shown, table, _ = self.see(key, data, objects, places[:, 0])
        rows = objects[places[:, 0]]
        meanings = jnp.asarray(data.meanings)[rows]
        return Batch(rows, meanings, shown, table, places, jnp.zeros(len(rows), int))

    def example(self, key: Array, data: Data, train: Pool) -> Batch:
        return self._batch(key, data, train.rows[:1], jnp.zeros((1, self.candidates), int))

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """The target is the first candidate of each round."""
        places = draw_candidates(key, pool.size, targets, self.candidates)
        if self.per_round or len(pool.rows) > places.size:
            objects, places = (
                pool.rows[places.ravel()],
                jnp.arange(places.size).reshape(places.shape),
            )
        else:  # The rows that follow a pool's own are of the other side.
            objects = pool.filled()
        return self._batch(jax.random.fold_in(key, 2**31), data, objects, places)

    def hide_targets(self, key: Array, batch: Batch) -> Batch:
        """Moves each target to a random place, so that its place tells the listener nothing."""
        candidates = batch.places.shape[1]
        target = below(key, batch.target.shape, candidates)
        order = (jnp.arange(candidates) + (batch.target - target)[:, None]) % candidates
        places, excluded = jax.tree.map(
            lambda x: jnp.take_along_axis(x, order, 1), (batch.places, batch.excluded)
        )
        return batch.replace(places=places, target=target, excluded=excluded, whole_table=False)

    def listener_inputs(self, batch: Batch) -> tuple[Array, ...]:
        return (batch.candidates,)

    def mark(
        self, key: Array | None, batch: Batch, turns: tuple[Turn, ...], guess: Array
    ) -> Interaction:
        rounds = len(batch.objects)
        candidates = self.candidates if batch.places is None else batch.places.shape[1]
        check_shape(guess, "The listener() must give scores", rounds=rounds, candidates=candidates)
        if batch.excluded is not None:
            guess = jnp.where(batch.excluded, -1e9, guess)
        right = losses.success(guess, batch.target)[:, None]
        return Interaction(batch, turns, guess, right, losses.choice_loss(guess, batch.target))

    def accuracies(self, train: Array, holdout: Pool, right: Array) -> dict[str, Array]:
        return {"train_acc": train, "gen_acc": holdout.mean(right.mean(axis=1))}


def draw_candidates(key: Array, objects: Array | int, targets: Array, candidates: int) -> Array:
    """Places below `objects`, [rounds, candidates]: each of `targets`, then distinct distractors.

    Each slot draws its place among the objects that the earlier slots leave (a Lehmer code), so
    the cost does not grow with `objects`.
    """
    slots = jnp.arange(candidates)[:, None]
    places = jnp.where(slots, below(key, (candidates, len(targets)), objects - slots), targets)

    def make_room(places: Array, slot: Any) -> tuple[Array, None]:
        return places + ((slots > slot) & (places >= places[slot])), None

    if candidates > _MOST_UNROLLED:
        return jax.lax.scan(make_room, places, jnp.arange(candidates - 1), reverse=True)[0].T
    for slot in reversed(range(candidates - 1)):
        places, _ = make_room(places, slot)
    return places.T


def chance_of_success(scores: Array, candidates: int, size: Array | int) -> Array:
    """For each target, [n], the exact accuracy over every set of distractors.

    A target that beats r of the other objects wins when all the distractors come from those r. A
    tie is broken at random.

    Args:
        scores: [n, n], where `scores[i, j]` matches the message for object i with object j.
        candidates: the objects in a round.
        size: how many of the n objects are distinct. The rest repeat them, in order.
    """
    places = jnp.arange(len(scores))
    chex.assert_shape(scores, (len(places), len(places)))
    drawn = jnp.arange(candidates - 1)
    beaten = jnp.minimum(places, size - 1)[:, None]
    wins = jnp.prod(1 - jnp.minimum((size - 1 - beaten) / (size - 1 - drawn), 1), axis=1)

    rivals = (places < size) & (places != places[:, None] % size)
    target = jnp.diagonal(scores)[:, None]
    beats = jnp.sum(rivals & (scores < target), axis=1, keepdims=True)
    ties = jnp.sum(rivals & (scores == target), axis=1, keepdims=True)
    possible = (places >= beats) & (places <= beats + ties)
    chance = jnp.sum(jnp.where(possible, wins, 0), axis=1) / (1 + ties[:, 0])
    return jnp.where(jnp.isnan(target[:, 0]), jnp.nan, chance)
