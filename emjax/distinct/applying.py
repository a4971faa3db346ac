"""Plans one operation on tables, with as few rows as its operands' keys allow."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
from jax import Array, lax

from emjax.distinct.later import Later
from emjax.distinct.operations import Operation, shape_of
from emjax.distinct.tables import (
    Joint,
    Key,
    Keys,
    Pieces,
    Placed,
    Table,
    axes_of,
    count_of,
    in_order,
    resized,
)

Value = Table | Pieces

MOST_PIECES = 8
_MOST_ROWS = 0.8  # A table with more than this share of its array's rows is not worth its lookups.
# One large matrix product is faster than a small one for each round, until most of it is unused.
_MOST_PAIRS = 16


def is_worth_a_table(count: int, rows: int) -> bool:
    return count <= _MOST_ROWS * rows


def applied(operation: Operation, operands: Sequence[Value]) -> Sequence[Value]:
    """The results of `operation`."""
    if all(isinstance(x, Table) and x.is_whole for x in operands):
        return _on_tables(operation, operands)  # type: ignore[arg-type]
    for way in (_sliced, _stacked, _regrouped):
        if (found := way(operation, operands)) is not None:
            return [found]
    if (axis := _axis_of_pieces(operation, operands)) is not None and (
        pieces := _piece_by_piece(operation, operands, axis)
    ):
        return pieces
    tables = [_ready(x, own) for x, own in zip(operands, operation.axes[1], strict=True)]
    return _on_tables(operation, tables)


# Operations on whole tables.


def _on_tables(operation: Operation, operands: Sequence[Table]) -> list[Table]:
    """The axes of the operands' keys are all among those that the operation carries."""
    free, carried = operation.axes
    pairs = list(zip(operands, carried, strict=True))
    own_keys = [tuple(placed.moved(own) for placed in x.keys) for x, own in pairs]
    keys = in_order([placed for own in own_keys for placed in own])
    axes = axes_of(keys)
    varying = {to for x, own in pairs for axis, to in own.items() if x.varies_freely(axis)}
    rows = math.prod(operation.shape[axis] for axis in axes)
    # A product would pair up the rows of two tables, unless both have an axis to lay them along.
    shared = [to for to in axes if all(to in own.values() for x, own in pairs if x.keys)]
    fits = shared and varying.isdisjoint(axes) and is_worth_a_table(count_of(keys), rows)
    are_apart = len(keys) == sum(map(len, own_keys))
    if keys and (are_apart or not fits) and (products := _of_all_pairs(operation, operands)):
        return products
    if keys and not fits:
        return _on_tables(operation, [x.without_keys for x in operands])
    usual = (own[x.along] for x, own in pairs if x.keys)
    along = next((to for to in usual if to in shared), shared[0]) if keys else 0
    sizes = dict.fromkeys(free - varying, 1) | ({along: count_of(keys)} if keys else {})
    smaller, arrays = operation.resized(sizes), []
    for (table, own), placed, shape in zip(pairs, own_keys, smaller.operands, strict=True):
        if placed:
            table = table.with_keys(keys, placed, next(a for a in own if own[a] == along))
        arrays.append(table.spread_to(shape))
    results = Later(smaller, *arrays, work=smaller.work)
    whole = {axis: operation.shape[axis] for axis in free}
    return [
        Table(Later(itemgetter(place), results), resized(x, sizes), resized(x, whole), keys, along)
        for place, x in enumerate(map(shape_of, operation.equation.outvars))
    ]


def _of_all_pairs(operation: Operation, operands: Sequence[Table]) -> list[Table]:
    """A product between two tables, such as a message's with its candidates, for all their rows.

    Each place then looks up its pair. A whole array counts as a table with a row for each round.
    """
    if operation.name != "dot_general":
        return []
    carried = operation.axes[1]
    batch = set(carried[0].values()) & set(carried[1].values())
    keyed = {own[a] for x, own in zip(operands, carried, strict=True) for a in axes_of(x.keys)}
    tables = [
        _keyed_along(x, [axis for axis, to in own.items() if to in keyed & batch])
        for x, own in zip(operands, carried, strict=True)
    ]
    if not (keyed & batch and tables[0] and tables[1]):
        return []
    left, right = tables[0], tables[1]
    keys = tuple(
        x.moved(own) for t, own in zip((left, right), carried, strict=True) for x in t.keys
    )
    axes = axes_of(keys)
    if count_of(keys) > _MOST_PAIRS * math.prod(operation.shape[axis] for axis in axes):
        return []
    one = operation.resized(dict.fromkeys(axes, 1))

    def products(*held: Array) -> Array:
        rows = (
            jnp.broadcast_to(
                jnp.expand_dims(jnp.moveaxis(x, table.along, 0), table.along + 1),
                (count_of(table.keys), *shape),
            )
            for x, table, shape in zip(held, (left, right), one.operands, strict=True)
        )
        (found,) = jax.vmap(jax.vmap(one, (None, 0)), (0, None))(*rows)
        found = found.reshape(-1, *one.shape)
        return jnp.squeeze(found.swapaxes(0, axes[0] + 1), 0)

    shape = resized(one.shape, {axes[0]: count_of(keys)})
    work = math.prod(one.shape) * count_of(keys) * one.work_of_an_element
    held = Later(products, left.held, right.held, work=work)
    return [Table(held, shape, operation.shape, keys, axes[0]).without_keys]


def _keyed_along(table: Table, axes: list[int]) -> Table | None:
    """`table` with a key on all of `axes` along which it varies, if that needs no copy."""
    varying = [axis for axis in axes if table.varies_freely(axis)]
    if table.keys or len(varying) != 1:
        return table if table.keys and not varying else None
    count = table.shape[varying[0]]
    key = Key(Later(partial(jnp.arange, count)), (count,), count)
    return replace(table, keys=(Placed(key, (varying[0],)),), along=varying[0])


def _regrouped(operation: Operation, operands: Sequence[Value]) -> Table | None:
    """A reshape that joins or parts the leading axes, as from [rounds, candidates] to one axis."""
    table, shape = operands[0], operation.shape
    if operation.name != "reshape" or not isinstance(table, Table) or not table.keys:
        return None
    axes = axes_of(table.keys)
    if set(axes) <= operation.axes[1][0].keys() or operation.params["dimensions"] is not None:
        return None
    rows = math.prod(table.shape[axis] for axis in axes)
    leading = next((n for n in range(1, len(shape) + 1) if math.prod(shape[:n]) == rows), 0)
    is_spread = table.held_shape[axes[-1] + 1 :] == table.shape[axes[-1] + 1 :]
    if not (leading and is_spread and math.prod(table.shape[: axes[-1] + 1]) == rows):
        return None
    new_axes = tuple(axis for axis in range(leading) if shape[axis] > 1)
    key = Joint.of(table.keys).reshaped(tuple(shape[axis] for axis in new_axes))
    held_shape = resized(shape, dict.fromkeys(new_axes, 1) | {new_axes[0]: key.count})
    held = Later(partial(lax.reshape, new_sizes=held_shape), table.held)
    return Table(held, held_shape, shape, (Placed(key, new_axes),), new_axes[0])


# Operations on pieces.


def _is_divisible(value: Value, axis: int) -> bool:
    """Whether the slices along `axis` are few, and have different keys."""
    if isinstance(value, Pieces):
        return value.axis == axis
    axes = axes_of(value.keys)
    return axis in axes and len(axes) > 1 and value.shape[axis] <= MOST_PIECES


def _slices(value: Value, axis: int) -> list[Table]:
    if isinstance(value, Pieces) and value.axis == axis:
        return list(value.slices)
    table = _merged(value)
    return [table.at(axis, place) for place in range(value.shape[axis])]


def _of_slices(axis: int, slices: Sequence[Table]) -> Value:
    """Slices that have the same keys are cheaper as one table."""
    if len(slices) == 1:
        return slices[0]
    pieces = Pieces(axis, tuple(slices))
    return _merged(pieces) if len({x.keys for x in slices}) == 1 else pieces


def _merged(value: Value) -> Table:
    if isinstance(value, Table):
        return value
    keys: Keys = in_order([placed for piece in value.slices for placed in piece.keys])
    axes = axes_of(keys)
    varies = any(piece.varies_freely(axis) for piece in value.slices for axis in axes)
    rows = math.prod(value.shape[axis] for axis in axes)
    if varies or not is_worth_a_table(count_of(keys), rows):
        return value.without_keys
    sizes = dict.fromkeys(axes, 1) | {axes[0]: count_of(keys)}
    slices = (x.with_keys(keys, x.keys, axes[0]) if x.keys else x for x in value.slices)
    arrays = [piece.spread_to(resized(piece.shape, sizes)) for piece in slices]
    shape = resized(value.shape, sizes)
    held = Later(lambda *x: lax.concatenate(x, value.axis), *arrays, work=math.prod(shape))
    return Table(held, shape, value.shape, keys, axes[0])


def _ready(value: Value, carried: dict[int, int]) -> Table:
    """One table, with no key along an axis that an operation mixes."""
    table = _merged(value)
    for axis in axes_of(table.keys):
        if axis not in carried and _is_divisible(table, axis):
            table = _merged(Pieces(axis, tuple(_slices(table, axis))))
    return table if set(axes_of(table.keys)) <= carried.keys() else table.without_keys


def _sliced(operation: Operation, operands: Sequence[Value]) -> Value | None:
    """Some places of a message, which have only their own symbols as keys."""
    if operation.name not in ("slice", "rev"):
        return None
    touched = set(range(len(operation.shape))) - operation.axes[0]
    if len(touched) != 1 or not _is_divisible(operands[0], axis := touched.pop()):
        return None
    params, chosen = operation.params, slice(None, None, -1)
    if operation.name == "slice":
        step = params["strides"] and params["strides"][axis]
        chosen = slice(params["start_indices"][axis], params["limit_indices"][axis], step)
    slices = _slices(operands[0], axis)[chosen]
    return _of_slices(axis, slices) if slices else None


def _stacked(operation: Operation, operands: Sequence[Value]) -> Value | None:
    """A message that is put together from its places."""
    if operation.name != "concatenate":
        return None
    axis = operation.params["dimension"]
    are_places = all(x.shape[axis] == 1 or _is_divisible(x, axis) for x in operands)
    if not are_places or operation.shape[axis] > MOST_PIECES:
        return None
    return _of_slices(axis, [piece for x in operands for piece in _slices(x, axis)])


def _axis_of_pieces(operation: Operation, operands: Sequence[Value]) -> int | None:
    """An axis of the result whose places are best computed one by one, if there is one."""
    pairs = list(zip(operands, operation.axes[1], strict=True))
    for value, own in pairs:
        if isinstance(value, Pieces) and value.axis in own:
            return own[value.axis]
    tables = [(x, own) for x, own in pairs if isinstance(x, Table)]
    varying = {to for x, own in tables for axis, to in own.items() if x.varies_freely(axis)}
    divisible = {to for x, own in tables for axis, to in own.items() if _is_divisible(x, axis)}
    return min(varying & divisible, default=None)


def _piece_by_piece(operation: Operation, operands: Sequence[Value], axis: int) -> list[Value]:
    """The results, or none if too few of their pieces are tables."""
    one, count, each = operation.resized({axis: 1}), operation.shape[axis], []
    for value, carried in zip(operands, operation.axes[1], strict=True):
        own = next((a for a, to in carried.items() if to == axis), None)
        each.append([_merged(value)] * count if own is None else _slices(value, own))
    pieces = [
        _on_tables(one, list(map(_ready, slices, one.axes[1])))
        for slices in zip(*each, strict=True)
    ]
    held = sum(math.prod(results[0].held_shape) for results in pieces)
    if not is_worth_a_table(held, math.prod(operation.shape)):
        return []
    return [_of_slices(axis, slices) for slices in zip(*pieces, strict=True)]
