"""An array as a table of its distinct rows, and the keys by which each row is looked up."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from emjax.distinct.later import Later

Shape = tuple[int, ...]

LOOKUP_WORK = 1.5
"""The work of looking up an element. Its gradient is a scatter, which is slower than most."""


@dataclass(eq=False)
class Key:
    """Whole numbers from 0 to below `count`, such as each round's object or its first symbol."""

    values: Later
    shape: Shape
    count: int
    # Arrays share a table only if they have the very same keys, so each of these is made once.
    _slices: dict[tuple[int, int], "Key"] = field(default_factory=dict)
    _joints: dict[Any, "Joint"] = field(default_factory=dict)

    def at(self, axis: int, place: int) -> "Key":
        """The key at one `place` of an `axis`, which it then lacks."""
        if (axis, place) not in self._slices:
            take = partial(lax.index_in_dim, index=place, axis=axis, keepdims=False)
            shape = self.shape[:axis] + self.shape[axis + 1 :]
            self._slices[axis, place] = Key(Later(take, self.values), shape, self.count)
        return self._slices[axis, place]


class Placed(NamedTuple):
    """A key, and the axis of some array that each of its own axes lies along."""

    key: Key
    axes: tuple[int, ...]

    def moved(self, to: Mapping[int, int]) -> "Placed":
        return Placed(self.key, tuple(to[axis] for axis in self.axes))


Keys = tuple[Placed, ...]


def in_order(keys: Collection[Placed]) -> Keys:
    return tuple(sorted(set(keys), key=lambda x: (x.key.values.number, x.axes)))


def axes_of(keys: Keys) -> list[int]:
    return sorted({axis for placed in keys for axis in placed.axes})


def count_of(keys: Keys) -> int:
    return math.prod(placed.key.count for placed in keys)


@dataclass(eq=False)
class Joint:
    """Some keys as one, whose digits they are. They lie along the axes 0, 1 and so on."""

    keys: Keys
    _reshaped: dict[Shape, Key] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: Keys) -> "Joint":
        ranks = {axis: rank for rank, axis in enumerate(axes_of(keys))}
        own = tuple(placed.moved(ranks) for placed in keys)
        return keys[0].key._joints.setdefault(own, cls(own))

    @cached_property
    def rows(self) -> Later:
        """The row of the table that each place looks up."""
        rank = len(axes_of(self.keys))

        def joined(*values: Array) -> Array:
            order = (sorted(range(len(x.axes)), key=x.axes.__getitem__) for x in self.keys)
            absent = ([a for a in range(rank) if a not in x.axes] for x in self.keys)
            digits = map(jnp.expand_dims, map(jnp.transpose, values, order), absent)
            return _number(list(digits), self.keys)

        return Later(joined, *(placed.key.values for placed in self.keys))

    @cached_property
    def digits(self) -> Later:
        """For each key, its value in each row of the table.

        A row that no place looks up gets the values of one that is looked up. So nothing is
        computed that the batch does not have, where a NaN could spoil the gradients.
        """

        def of_rows(rows: Array) -> list[Array]:
            count, counts = count_of(self.keys), [placed.key.count for placed in self.keys]
            uses = jnp.zeros(count, int).at[rows].add(1, mode="promise_in_bounds")
            used = jnp.where(uses > 0, jnp.arange(count), rows.ravel()[0])
            units = [math.prod(counts[place + 1 :]) for place in range(len(counts))]
            return [lax.rem(lax.div(used, x), n) for x, n in zip(units, counts, strict=True)]

        return Later(of_rows, self.rows)

    def reshaped(self, shape: Shape) -> Key:
        if shape not in self._reshaped:
            values = Later(lambda rows: rows.reshape(shape), self.rows)
            self._reshaped[shape] = Key(values, shape, count_of(self.keys))
        return self._reshaped[shape]


def _number(digits: Sequence[Array], keys: Keys) -> Array:
    number = digits[0]
    for digit, placed in zip(digits[1:], keys[1:], strict=True):
        number = number * placed.key.count + digit
    return number


@dataclass(frozen=True, eq=False)
class Table:
    """An array of this `shape`, of which only the distinct rows are held.

    What is held has as many axes as the array. It has one entry along each axis of a key, and
    along any other on which the array does not vary. But along the axis `along` it has a row for
    each combination of the keys' values. An array that is held whole is a table without keys.
    """

    held: Later
    held_shape: Shape
    shape: Shape
    keys: Keys = ()
    along: int = 0

    @classmethod
    def whole(cls, array: Later, shape: Shape) -> "Table":
        return cls(array, shape, shape)

    @classmethod
    def of_key(cls, key: Key, shape: Shape, dtype: Any) -> "Table":
        """The key's own values, as an array whose `shape` may have further axes of size 1."""
        keys = (Placed(key, tuple(axis for axis, size in enumerate(shape) if size > 1)),)
        along = keys[0].axes[0]
        held_shape = resized((1,) * len(shape), {along: key.count})
        held = Later(lambda x: x[0].astype(dtype).reshape(held_shape), Joint.of(keys).digits)
        return cls(held, held_shape, shape, keys, along)

    @property
    def is_whole(self) -> bool:
        return not self.keys and self.held_shape == self.shape

    def varies_freely(self, axis: int) -> bool:
        """Whether its entries along `axis` may differ, other than through its keys."""
        return self.held_shape[axis] > 1 and not (self.keys and axis == self.along)

    @cached_property
    def without_keys(self) -> "Table":
        """The array with every row looked up."""
        if not self.keys:
            return self
        axes = axes_of(self.keys)
        shape = resized(self.held_shape, {axis: self.shape[axis] for axis in axes})

        def look_up(held: Array, rows: Array) -> Array:
            table = jnp.squeeze(held, [axis for axis in axes if axis != self.along])
            table = jnp.moveaxis(table, self.along - axes.index(self.along), 0)
            return jnp.moveaxis(_rows_of(table, rows), range(len(axes)), axes)

        rows, work = Joint.of(self.keys).rows, LOOKUP_WORK * math.prod(shape)
        return Table(Later(look_up, self.held, rows, work=work), shape, self.shape)

    @cached_property
    def array(self) -> Later:
        return self.without_keys.spread_to(self.shape)

    def spread_to(self, shape: Shape) -> Later:
        """What is held, repeated along the axes on which it has one entry."""
        if shape == self.held_shape:
            return self.held
        return Later(partial(jnp.broadcast_to, shape=shape), self.held)

    def with_keys(self, keys: Keys, own: Keys, along: int) -> "Table":
        """This array as a table with some `keys`, and with its rows `along` one of its axes.

        `own` has the one of those keys that stands for each of its present ones.
        """
        shape = resized(self.held_shape, {self.along: 1} | {along: count_of(keys)})

        def arranged(held: Array, digits: list[Array]) -> Array:
            rows = _number([digits[keys.index(placed)] for placed in own], own)
            found = _rows_of(jnp.moveaxis(held, self.along, 0), rows)
            return jnp.moveaxis(found, 0, self.along).swapaxes(self.along, along)

        if own != keys or [x.key for x in keys] != [x.key for x in self.keys]:
            digits, work = Joint.of(keys).digits, LOOKUP_WORK * math.prod(shape)
            held = Later(arranged, self.held, digits, work=work)
        elif along != self.along:
            held = Later(lambda held: held.swapaxes(self.along, along), self.held)
        else:
            held = self.held
        return Table(held, shape, self.shape, keys, along)

    def at(self, axis: int, place: int) -> "Table":
        """The slice at one `place` of an `axis`, which then has the size 1."""
        shape = resized(self.shape, {axis: 1})
        if self.varies_freely(axis):
            take = partial(lax.index_in_dim, index=place, axis=axis)
            held_shape = resized(self.held_shape, {axis: 1})
            return Table(Later(take, self.held), held_shape, shape, self.keys, self.along)
        if axis not in axes_of(self.keys):
            return replace(self, shape=shape)
        if any(placed.axes == (axis,) for placed in self.keys):
            return self.without_keys.at(axis, place)
        own = tuple(
            Placed(key.at(axes.index(axis), place), tuple(x for x in axes if x != axis))
            if axis in axes
            else Placed(key, axes)
            for key, axes in self.keys
        )
        keys = in_order(own)
        return replace(self.with_keys(keys, own, axes_of(keys)[0]), shape=shape)


@dataclass(frozen=True, eq=False)
class Pieces:
    """An array whose slices along a short `axis` are tables with keys of their own.

    A message is one: each of its symbols has few values, and so may a prefix where the whole has
    too many.
    """

    axis: int
    slices: tuple[Table, ...]

    @property
    def shape(self) -> Shape:
        return resized(self.slices[0].shape, {self.axis: len(self.slices)})

    @cached_property
    def without_keys(self) -> Table:
        def joined(*slices: Array) -> Array:
            return lax.concatenate(slices, self.axis)

        arrays = (piece.array for piece in self.slices)
        return Table.whole(Later(joined, *arrays, work=math.prod(self.shape)), self.shape)


def resized(shape: Shape, sizes: Mapping[int, int]) -> Shape:
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def _rows_of(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
