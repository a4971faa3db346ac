"""Which objects a run trains on, and which it holds out."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.support.checks import describe
from emjax.support.errors import Error

USUAL_SHARE = 0.25
"""The share of the objects that is held out where nothing says otherwise."""

_LOTS = 2**30  # Whole numbers sum exactly, where float32 would lose the rarest objects.


class Peers(NamedTuple):
    """Groups of objects, from which to draw another member of an object's own group.

    Attributes:
        order: [objects], all the rows, a group after another.
        place, start, size: for each row, its place in `order`, and its group's first and count.
    """

    order: Array
    place: Array
    start: Array
    size: Array

    @classmethod
    def of(cls, keys: Array) -> "Peers":
        """The groups of equal rows of `keys` [objects, columns]."""
        order = jnp.lexsort(keys.T)
        places = jnp.arange(len(order))
        new = jnp.append(True, jnp.any(keys[order[1:]] != keys[order[:-1]], axis=1))
        starts, place = jax.lax.cummax(places * new), places.at[order].set(places)
        return cls(
            order, place, starts[place], jnp.bincount(starts, length=len(order))[starts[place]]
        )

    def draw(self, key: Array, rows: Array) -> Array:
        """Another row of the group of each of `rows`, or the row itself if it is alone."""
        start, size = self.start[rows], self.size[rows]
        onwards = 1 + below(key, rows.shape, jnp.maximum(size - 1, 1))
        return self.order[start + (self.place[rows] - start + onwards) % size]


class Pool(NamedTuple):
    """A set whose size may differ from run to run, kept in arrays whose shape does not.

    Attributes:
        rows: an array [capacity, ...], or a tree of them.
        size: how many rows, from the first, belong to the set.
        lots: [capacity], the running total of the rows' odds, if they are not drawn equally often.
        peers: in a game that needs them, the `Peers` of all objects.
        scalings: in a game on features, how the run scales each array of them. Only its training
            objects decide that, and so only their pool has it.
        set_aside: in the training pool, the pool of any objects that were taken out to validate on.
    """

    rows: Any
    size: Array
    lots: Any = None
    peers: Any = None
    scalings: Any = None
    set_aside: Any = None

    @classmethod
    def of(cls, rows: Any, keep: Array) -> "Pool":
        """The rows where `keep` is true, in their order."""
        order = jnp.argsort(~keep, stable=True)
        return cls(jax.tree.map(lambda x: x[order], rows), keep.sum())

    @classmethod
    def whole(cls, rows: Array) -> "Pool":
        return cls(rows, jnp.int32(len(rows)))

    def draw(self, key: Array, n: int) -> Array:
        """The places of `n` random rows, drawn with replacement."""
        if self.lots is None:
            return below(key, (n,), self.size)
        return jnp.searchsorted(self.lots, jax.random.randint(key, (n,), 0, self.lots[-1]), "right")

    def weighted(self, frequencies: Any) -> "Pool":
        """This set of objects, drawn by the `frequencies` of all objects."""
        own = jnp.asarray(frequencies)[self.rows] * (jnp.arange(len(self.rows)) < self.size)
        return self._replace(lots=jnp.cumsum(jnp.int32(jnp.round(own / own.sum() * _LOTS))))

    def first(self, n: int) -> "Pool":
        rows = jax.tree.map(lambda x: x[:n], self.rows)
        return Pool(rows, jnp.minimum(self.size, n), peers=self.peers)

    def cycle(self) -> Array:
        """Places that fill the capacity by going through the set again and again."""
        return jnp.arange(len(self.rows)) % self.size

    def filled(self) -> Array:
        """The rows at those places, so that every row belongs to the set."""
        return self.rows[self.cycle()]

    def followed_by(self, other: "Pool") -> "Pool":
        """The rows of this set, and then those of `other`."""
        rows = jnp.concatenate([self.rows, other.rows])
        places = jnp.arange(len(rows))
        places += jnp.where(places < self.size, 0, len(self.rows) - self.size)
        return Pool(rows.at[places].get(mode="clip"), self.size + other.size, peers=self.peers)

    def mean(self, values: Array) -> Array:
        """The mean of `values` [capacity] over the rows that belong to the set."""
        return jnp.mean(values, where=jnp.arange(len(values)) < self.size)

    def mask(self, objects: int) -> Array:
        """For each of so many objects, whether it is in the set."""
        return jnp.zeros(objects, bool).at[self.filled()].set(self.size > 0)


class Split(NamedTuple):
    """The rows of the meanings that are on each side, in random order."""

    train: Pool
    holdout: Pool

    @property
    def validation(self) -> Pool | None:
        return self.train.set_aside

    def applied_to(self, data: Data, training: bool = False) -> Data:
        """`data` as the views of this run read it, in testing or in `training`."""
        data = data._replace(training=training or None)
        if self.train.scalings is None:
            return data
        return data._replace(arrays=data.arrays | {"scalings": self.train.scalings})


class Combinations(NamedTuple):
    """A number of objects to hold out, each of whose values some training object must have."""

    objects: int


class Last(NamedTuple):
    """A number of objects at the end of the data, which every run holds out."""

    objects: int


Holdout = int | float | Combinations | Last | Callable[[Array], Any]
"""What is held out: a number or a share of random objects, one of those, or a user's function."""


def of(holdout: Holdout | None, key: Array, data: Data, fewest: int) -> Split:
    """The split that `holdout` describes. Only a function comes before the data's `held_out`."""
    objects, holdout = len(data.meanings), USUAL_SHARE if holdout is None else holdout
    if callable(holdout):
        return _named(key, data, holdout(key))
    if data.held_out is not None:
        return _named(key, data, {"holdout": data.held_out, "validation": data.validation})
    if isinstance(holdout, Combinations):
        return _of_combinations(key, data, holdout.objects)
    if isinstance(holdout, Last):
        first, last = jnp.split(jnp.arange(objects), [objects - holdout.objects])
        return Split(Pool.whole(first), Pool.whole(last)) if len(last) else _whole(first)
    count = round(holdout * objects) if isinstance(holdout, float) else holdout
    held = count if data.kinds is None or not count else objects  # Whole kinds may be more.
    if objects - count < fewest or (holdout and held < fewest):
        raise Error(
            f"holdout={holdout} holds out {count} of {objects} objects, and the game needs "
            f"{fewest} on each side."
        )
    return _random(key, data, count)


def _whole(rows: Array) -> Split:
    """Holds out nothing. That side has room for a row, since a checkpoint has no empty array."""
    return Split(Pool.whole(rows), Pool(rows[:1], jnp.int32(0)))


def _random(key: Array, data: Data, count: int) -> Split:
    """Holds out `count` random objects, and any others with the same meanings."""
    order = jax.random.permutation(key, len(data.meanings))
    if not count:
        return _whole(order)
    if data.kinds is None:
        return Split(Pool.whole(order[count:]), Pool.whole(order[:count]))
    ranks = order[data.kinds]
    return _sides(jax.random.fold_in(key, 1), ranks <= jnp.sort(ranks)[count - 1])


def _of_combinations(key: Array, data: Data, count: int) -> Split:
    """Like `_random`, except that the last kind to be drawn with each value stays."""
    everything = jnp.ones(len(data.meanings), bool)
    return _sides(jax.random.fold_in(key, 1), _drawn(key, data, everything, count, True))


def _drawn(key: Array, data: Data, among: Array, count: Any, spares_values: bool) -> Array:
    """True for `count` random objects `among` some, and for any others of their kinds.

    With `spares_values`, each value is left with one of those objects.
    """
    objects = len(data.meanings)
    ranks = jax.random.permutation(key, objects)
    ranks = ranks if data.kinds is None else ranks[data.kinds]
    stays = jnp.zeros(objects, bool)  # by rank
    for values in jnp.asarray(data.meanings).T if spares_values else ():
        last = jax.ops.segment_max(jnp.where(among, ranks, -1), values, objects)[values]
        stays = stays.at[jnp.where(among, last, objects)].set(True, mode="drop")
    ranks = jnp.where(stays[ranks] | ~among, objects, ranks)
    return ranks <= jnp.minimum(jnp.sort(ranks)[count - 1], objects - 1)


def with_validation(key: Array, data: Data, split: Split, share: float, like: Any) -> Split:
    """Sets aside a `share` of the training objects, drawn as those of the holdout `like` are."""
    if split.validation is not None:
        raise Error("--validation_fraction cannot apply: the split names its validation objects.")
    among, count = split.train.mask(len(data.meanings)), jnp.round(share * split.train.size)
    drawn = _drawn(key, data, among, jnp.int32(count), isinstance(like, Combinations))
    return _setting_aside(split, drawn & (count > 0))


def with_unseen_values(key: Array, data: Data, split: Split, share: float, values: int) -> Split:
    """Sets aside every training object that has some random values, until that makes a `share`.

    `values` is the most that any attribute has.
    """
    meanings = jnp.asarray(data.meanings)
    objects, attributes = meanings.shape
    order = jax.random.permutation(key, attributes * values).reshape(attributes, values)
    ranks = order[jnp.arange(attributes), meanings].min(axis=1)
    ranks = jnp.where(split.train.mask(objects), ranks, order.size)
    count = jnp.int32(jnp.round(share * split.train.size))
    return _setting_aside(split, (ranks <= jnp.sort(ranks)[count - 1]) & (count > 0))


def _setting_aside(split: Split, chosen: Array) -> Split:
    rows = split.train.rows
    is_member, is_chosen = jnp.arange(len(rows)) < split.train.size, chosen[rows]
    validation = Pool.of(rows, is_member & is_chosen)
    return split._replace(
        train=Pool.of(rows, is_member & ~is_chosen)._replace(set_aside=validation)
    )


def _named(key: Array, data: Data, sides: Any) -> Split:
    """The split that a user has chosen: the held-out objects, or a dict of two sides' objects."""
    sides = sides if isinstance(sides, Mapping) else {"holdout": sides}
    if set(sides) | {"validation"} != {"holdout", "validation"}:
        raise Error(f'A dict from split() needs "holdout" and "validation". It has {list(sides)}.')
    split = _sides(jax.random.fold_in(key, 1), _chosen(data, sides["holdout"]))
    if sides.get("validation") is None:
        return split
    return _setting_aside(split, _chosen(data, sides["validation"]))


def _chosen(data: Data, chosen: Any) -> Array:
    """True for the objects that a user has `chosen`, and for any others with the same meanings."""
    objects = len(data.meanings)
    held = jnp.asarray(chosen) if isinstance(chosen, list | range) else chosen
    kind = getattr(getattr(held, "dtype", None), "kind", "")
    shape: tuple[int, ...] = getattr(held, "shape", ())
    if kind in ("i", "u") and len(shape) == 1 and shape[0] < objects:
        in_range = jnp.all((held >= -objects) & (held < objects))
        # JAX would drop a row that is out of range in silence. An empty side is refused.
        held = jnp.zeros(objects, bool).at[held].set(in_range)
    elif (kind, shape) != ("b", (objects,)):
        raise Error(
            f"split() must give a bool for each object, [{objects}], that is true if it is held "
            f"out, or else the rows of the held-out objects. It gave {describe(chosen)}."
        )
    if data.kinds is not None:
        held = jnp.zeros(objects, bool).at[data.kinds].max(held)[data.kinds]
    return jnp.asarray(held)


def _sides(key: Array, held: Array) -> Split:
    """The order of the training objects does not depend on where the others stand among them."""
    rows = jnp.argsort(held, stable=True)
    order = rows[jnp.argsort(jax.random.bits(key, held.shape))]
    return Split(Pool.of(order, ~held[order]), Pool.of(order, held[order]))


def below(key: Array, shape: tuple[int, ...], limit: Any) -> Array:
    """Random integers from 0 to below `limit`.

    They are uniform to within `limit` / 2**32, and take a third of the hashing that `randint` does.
    """
    return (jax.random.bits(key, shape, jnp.uint32) % jnp.uint32(limit)).astype(int)
