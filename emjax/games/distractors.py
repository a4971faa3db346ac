"""The ways to choose a round's candidates, which are always from its target's side of the split."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.splits import Pool, below

NEIGHBOURHOOD = 1024
"""Hard distractors are the closest of so many random objects, or of all if there are fewer."""

_MOST_UNROLLED = 32  # Candidates. A loop over them takes an accelerator three kernels a trip.


class Request(NamedTuple):
    """What is wanted of a batch.

    Attributes:
        targets: [rounds], places in the pool.
        sought: [rounds], the row that the listener must find.
        candidates: how many there are in a round, that row included.
        by_meaning: whether an object with its meaning would be as right as that row.
        see: gives the listener's view of some rows, as it is in testing.
    """

    data: Data
    pool: Pool
    targets: Array
    sought: Array
    candidates: int
    by_meaning: bool
    see: Callable[[Array], Array]

    def _array(self, name: str) -> Any:
        return self.data.arrays.get(name) if isinstance(self.data.arrays, Mapping) else None

    def positions(self, rows: Array) -> Array:
        """Vectors [n, size] that say how close objects are: the data's own, or else the views."""
        given = self._array("positions")
        vectors = self.see(rows) if given is None else jnp.asarray(given)[rows]
        return jnp.float32(vectors).reshape(len(rows), -1)

    def alike(self, others: Array) -> Array:
        """[rounds, others], true where finding the other would be as right as finding the sought.

        `data.arrays["copies"]` has the first row that is identical to each, if any are identical.
        """
        copies = self._array("copies")
        a, b = (x if copies is None else jnp.asarray(copies)[x] for x in (self.sought, others))
        alike = a[:, None] == b
        if self.by_meaning:
            meanings = jnp.asarray(self.data.meanings)
            alike |= jnp.all(meanings[self.sought][:, None] == meanings[others], axis=-1)
        return alike


class Candidates(NamedTuple):
    """The candidates of a batch.

    Attributes:
        rows: the objects that the listener is shown, each of which is encoded once.
        places: [rounds, candidates], each round's among `rows`.
        target: [rounds], the place of the sought object in its round.
        excluded: [rounds, candidates], true for a place that does not count, or None.
    """

    rows: Array
    places: Array
    target: Array
    excluded: Array | None = None


def _hidden(key: Array, rows: Array, places: Array, excluded: Array | None = None) -> Candidates:
    """Swaps each round's first candidate with a random one, so that a place tells nothing."""
    target = below(key, places.shape[:1], places.shape[1])
    slots = jnp.arange(places.shape[1])

    def swapped(x: Array) -> Array:
        displaced = jnp.take_along_axis(x, target[:, None], axis=1, mode="clip")
        return jnp.where(slots == target[:, None], x[:, :1], jnp.where(slots == 0, displaced, x))

    return Candidates(
        rows, swapped(places), target, None if excluded is None else swapped(excluded)
    )


@dataclass(frozen=True)
class Uniform:
    """Every set of distractors is equally likely.

    Attributes:
        per_round: whether each candidate of each round has a view of its own. Otherwise a batch
            has one view of each object, which gives a round the same distribution for less work.
    """

    per_round: bool = False

    def __call__(self, key: Array, request: Request) -> Candidates:
        pool, (key, hide_key) = request.pool, jax.random.split(key)
        places = draw_candidates(key, pool.size, request.targets, request.candidates)
        if self.per_round or len(pool.rows) > places.size:
            own = jnp.arange(places.size).reshape(places.shape)
            return _hidden(hide_key, pool.rows[places.ravel()], own)
        return _hidden(hide_key, pool.filled(), places)  # Later rows are of the other side.


@dataclass(frozen=True)
class Shared:
    """A batch draws its distractors from one small set, however many objects there are.

    An object that would be as right as the sought one is left out of that round.

    Attributes:
        hard: whether they are the closest to the sought object: in `data.arrays["positions"]`, or
            without those in the listener's view.
    """

    hard: bool = False

    def __call__(self, key: Array, request: Request) -> Candidates:
        pool, sought, candidates = request.pool, request.sought, request.candidates
        draw_key, lot_key, hide_key = jax.random.split(key, 3)
        count = min(max(4 * candidates, NEIGHBOURHOOD * self.hard), len(pool.rows))
        rows, real = _distinct(draw_key, pool, count)
        if self.hard:
            order = jax.random.permutation(lot_key, count)  # Ties then fall at random.
            rows, real = rows[order], real[order]
            own, others = request.positions(sought), request.positions(rows)
            own, others = own - others[0], others - others[0]  # This keeps the products small.
            merit = 2 * own @ others.T - jnp.sum(others**2, axis=1)
        else:
            merit = jax.random.uniform(lot_key, (len(sought), count))
        merit = jnp.where(real & ~request.alike(rows), merit, -jnp.inf)
        best, places = jax.lax.top_k(merit, candidates - 1)
        if places.size < count:
            rows, places = rows[places.ravel()], jnp.arange(places.size).reshape(places.shape)
        places = jnp.column_stack([jnp.arange(len(sought)), len(sought) + places])
        excluded = jnp.pad(jnp.isneginf(best), ((0, 0), (1, 0)))
        return _hidden(hide_key, jnp.concatenate([sought, rows]), places, excluded)


@dataclass(frozen=True)
class InBatch:
    """Every round has all the sought objects of its batch, in one order, as its candidates."""

    def __call__(self, key: Array, request: Request) -> Candidates:
        sought, rounds = request.sought, jnp.arange(len(request.sought))
        repeated = jnp.tril(sought[:, None] == sought, -1).any(axis=1)
        excluded = (request.alike(sought) | repeated) & (rounds[:, None] != rounds)
        return Candidates(sought, jnp.broadcast_to(rounds, excluded.shape), rounds, excluded)


def draw_candidates(key: Array, objects: Array | int, targets: Array, candidates: int) -> Array:
    """Places below `objects`, [rounds, candidates]: each of `targets`, then distinct distractors.

    Each slot draws its place among the objects that the earlier slots leave (a Lehmer code), so
    the cost does not grow with `objects`.
    """
    slots = jnp.arange(candidates)[:, None]
    places = jnp.where(slots, below(key, (candidates, len(targets)), objects - slots), targets)

    def make_room(places: Array, slot: Any) -> tuple[Array, None]:
        return places + ((slots > slot) & (places >= places[slot])), None

    def in_loop(places: Array, unroll: bool = False) -> Array:
        earlier = jnp.arange(candidates - 1)
        return jax.lax.scan(make_room, places, earlier, reverse=True, unroll=unroll)[0].T

    if candidates > _MOST_UNROLLED:
        return in_loop(places)
    # A CPU would compute a loop that is written out again for each use of its result.
    return jax.lax.platform_dependent(places, cpu=in_loop, default=partial(in_loop, unroll=True))


def _distinct(key: Array, pool: Pool, count: int) -> tuple[Array, Array]:
    """`count` rows of the pool, and which of them are no repeats. If it has enough, none is.

    The pool is in random order. It is cut into `count` stretches, and a row is drawn from each.
    """
    slots = jnp.arange(count)
    width, longer = jnp.divmod(pool.size, count)
    starts, widths = slots * width + jnp.minimum(slots, longer), width + (slots < longer)
    places = starts + below(key, (count,), jnp.maximum(widths, 1))
    return pool.rows[places % pool.size], widths > 0
