"""Takes gathers and scatters off the last axis, along which a TPU moves one number at a time.

It moves whole rows of 128 numbers quickly, and compares and sums within a row. So these look up
the row, if there are several, and then mask all but one of its places.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_LANES = 128


class _Lookup(NamedTuple):
    """The parameters of a gather, which takes one place of its operand's last axis."""

    numbers: lax.GatherDimensionNumbers
    sizes: tuple[int, ...]
    clips: bool  # Otherwise, a place that is out of bounds gives `fill`.
    fill: Any


def replacement(equation: Any, then_transposed: bool) -> Callable[..., Array] | None:
    name, params = equation.primitive.name, equation.params
    is_set = name == "scatter" and params["unique_indices"]
    if not (name in ("gather", "scatter-add") or is_set):
        return None
    operand, clips = equation.invars[0].aval, params["mode"] != lax.GatherScatterMode.FILL_OR_DROP
    if name == "gather":
        numbers, sizes = params["dimension_numbers"], tuple(params["slice_sizes"])
        lookup, function = _Lookup(numbers, sizes, clips, params["fill_value"]), _gathered
    else:
        lookup, function = _transposed(equation, clips), _set if is_set else _added  # type: ignore[assignment]
    is_on_last_axis = operand.ndim - 1 in lookup.numbers.start_index_map and lookup.sizes[-1] == 1
    is_plain = not jax.dtypes.issubdtype(operand.dtype, jax.dtypes.extended)
    return jax.jit(partial(function, lookup)) if is_on_last_axis and is_plain else None


def _transposed(scatter: Any, clips: bool) -> _Lookup:
    """The gather that reads just the places to which a scatter writes."""
    own, (operand, _, updates) = scatter.params["dimension_numbers"], scatter.invars
    numbers = lax.GatherDimensionNumbers(*own)  # The two have the same fields, by other names.
    window = (updates.aval.shape[axis] for axis in own.update_window_dims)
    single = *own.inserted_window_dims, *own.operand_batching_dims
    sizes = tuple(1 if axis in single else next(window) for axis in range(operand.aval.ndim))
    return _Lookup(numbers, sizes, clips, 0)


def _gathered(lookup: _Lookup, operand: Array, indices: Array) -> Array:
    numbers, size = lookup.numbers, operand.shape[-1]
    lanes, column = min(size, _LANES), numbers.start_index_map.index(operand.ndim - 1)
    given = indices[..., column].astype(int)
    places = jnp.clip(given, 0, size - 1)
    padded = jnp.pad(operand, [(0, 0)] * (operand.ndim - 1) + [(0, -size % lanes)])
    in_rows = padded.reshape(*operand.shape[:-1], -1, lanes)
    columns = jnp.unstack(indices.astype(int), axis=-1)
    starts = jnp.stack([*columns[:column], places // lanes, *columns[column + 1 :]], axis=-1)
    rows = _rows(lookup, in_rows, starts)
    is_wanted = jnp.expand_dims(places % lanes, numbers.offset_dims)[..., None] == jnp.arange(lanes)
    masked = jnp.where(is_wanted, rows, jnp.zeros((), operand.dtype))
    found = masked.any(axis=-1) if operand.dtype == bool else masked.sum(-1, operand.dtype)
    if lookup.clips:
        return found
    is_within = jnp.expand_dims(given == places, numbers.offset_dims)
    return jnp.where(is_within, found, jnp.asarray(lookup.fill, operand.dtype))


def _rows(lookup: _Lookup, operand: Array, starts: Array) -> Array:
    """The gather, of an operand that has one more axis, which is taken whole."""
    numbers, sizes = lookup.numbers, (*lookup.sizes, operand.shape[-1])
    rank = starts.ndim - 1 + len(numbers.offset_dims)
    numbers = numbers._replace(offset_dims=(*numbers.offset_dims, rank))
    gather = partial(
        lax.gather,
        dimension_numbers=numbers,
        slice_sizes=sizes,
        mode="clip" if lookup.clips else "fill",
        fill_value=lookup.fill,
    )
    batching = numbers.operand_batching_dims
    is_whole = all(sizes[a] == n or a in batching for a, n in enumerate(operand.shape))
    if not is_whole or len(numbers.start_index_map) > 1:
        return gather(operand, starts)
    # There is nothing to look up, so each axis only moves to its place in the result.
    of_indices = [axis for axis in range(rank) if axis not in numbers.offset_dims]
    shared = dict(zip(batching, numbers.start_indices_batching_dims, strict=True))
    kept = [axis for axis in range(operand.ndim) if axis not in numbers.collapsed_slice_dims]
    offsets = iter(numbers.offset_dims)
    places = [of_indices[shared[axis]] if axis in shared else next(offsets) for axis in kept]
    in_order = jnp.squeeze(operand, numbers.collapsed_slice_dims).transpose(
        sorted(range(len(places)), key=places.__getitem__)
    )
    shape = jax.eval_shape(gather, operand, starts).shape
    return lax.broadcast_in_dim(in_order, shape, sorted(places))


def _added(lookup: _Lookup, operand: Array, indices: Array, updates: Array) -> Array:
    spread = jax.linear_transpose(lambda x: _gathered(lookup, x, indices), operand)
    return operand + spread(updates)[0]


def _set(lookup: _Lookup, operand: Array, indices: Array, updates: Array) -> Array:
    """No place is written twice, so each has a sum of one number or of none."""
    dtype = int if operand.dtype == bool else operand.dtype
    add = partial(_added, lookup, jnp.zeros(operand.shape, dtype), indices)
    is_written = add(jnp.ones(updates.shape, dtype)) > 0
    return jnp.where(is_written, add(updates.astype(dtype)).astype(operand.dtype), operand)
