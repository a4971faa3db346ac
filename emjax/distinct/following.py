"""Follows tables through a traced function, and uses them if that saves enough work."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core
from jax.typing import ArrayLike

from emjax.distinct.applying import MOST_PIECES, Value, applied, is_worth_a_table
from emjax.distinct.later import Later, computed, work_for
from emjax.distinct.operations import Operation, opened, shape_of
from emjax.distinct.tables import Key, Table

Result = TypeVar("Result")

_MOST_WORK = 0.85  # Tables that save less than this leaves are not worth their further kernels.


def each_row_once(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, with the same values and gradients but for rounding.

    A table starts wherever many places look up few rows, as in `objects[targets]`, or choose among
    few values, as in `argmax`. It lasts while operations treat its rows alike and apart. Anything
    else, such as dropout or batch norm, is given the whole array. So this holds for any code.

    Call it inside a gradient, and not around one: rows that are alike have different gradients.
    """
    config: Any = jax.config
    if config.jax_disable_jit:  # Its user wants to see each value as it is computed.
        return function(*arguments)
    results: list[Any] = []

    def arrays_of_result() -> list[Array]:
        results.append(function(*arguments))
        return [x for x in jax.tree.leaves(results[0]) if isinstance(x, Array)]

    with jax.softmax_custom_jvp(False):  # No table could be followed through that rule.
        closed, plan = jax.make_jaxpr(arrays_of_result)(), _Plan()
    planned = [value.without_keys.array for value in plan.follow(closed, [])]
    is_cheaper = not closed.effects and work_for(planned) <= _MOST_WORK * plan.plain_work
    arrays = iter(computed(planned) if is_cheaper else core.jaxpr_as_fun(closed)())
    return jax.tree.map(lambda x: next(arrays) if isinstance(x, Array) else x, results[0])


def known_below(count: int, values: ArrayLike) -> Array:
    """`values`, which are from 0 to below `count`, in a form that shows `each_row_once` so."""
    return jnp.arange(count)[values]


def _known(array: Any) -> Table:
    return Table.whole(Later.known(array), jnp.shape(array))


class _Plan:
    """Plans the equations of a trace one after another.

    Attributes:
        plain_work: what those would take without tables.
    """

    def __init__(self) -> None:
        self.plain_work = 0.0

    def follow(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr, constants = opened(closed)
        known: dict[Any, Value] = dict(zip(jaxpr.constvars, map(_known, constants), strict=True))
        known |= dict(zip(jaxpr.invars, arguments, strict=True))

        def read(atom: Any) -> Value:
            return _known(atom.val) if isinstance(atom, core.Literal) else known[atom]

        for equation in jaxpr.eqns:
            results = self._results(equation, list(map(read, equation.invars)))
            known |= dict(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _results(self, equation: Any, operands: list[Value]) -> Sequence[Value]:
        if equation.primitive.name == "jit":
            return self.follow(equation.params["jaxpr"], operands)
        has_tables = not all(isinstance(x, Table) and x.is_whole for x in operands)
        if has_tables and (simpler := _in_simpler_operations(equation)):
            shapes = (
                jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype, weak_type=x.aval.weak_type)
                for x in equation.invars
            )
            return self.follow(jax.make_jaxpr(simpler)(*shapes), operands)
        operation = Operation.of(equation)
        self.plain_work += operation.work
        if operation.name == "gather":
            operands[1] = _of_lookup(operation, operands[1])
        results = applied(operation, operands)
        if operation.name in ("argmax", "argmin"):
            count = operation.operands[0][operation.params["axes"][0]]
            return [_of_few_values(results[0], count, equation.outvars[0].aval.dtype)]
        return results


def _of_lookup(gather: Operation, indices: Value) -> Value:
    """The indices of `x[indices]`, as a table if `x` has few rows."""
    numbers, sizes = gather.params["dimension_numbers"], gather.params["slice_sizes"]
    clips = gather.params["mode"].name in ("CLIP", "PROMISE_IN_BOUNDS")
    if not clips or len(numbers.start_index_map) != 1 or numbers.operand_batching_dims:
        return indices
    (axis,) = numbers.start_index_map
    count = gather.operands[0][axis] - sizes[axis] + 1
    return _of_few_values(indices, count, gather.equation.invars[1].aval.dtype)


def _of_few_values(value: Value, count: int, dtype: Any) -> Value:
    """Whole numbers, which may be clipped to below `count`, as a table whose key they are."""
    is_whole = isinstance(value, Table) and value.is_whole
    if not (is_whole and count > 1 and is_worth_a_table(count, math.prod(value.shape))):
        return value
    shape = tuple(size for size in value.shape if size > 1)

    def within(array: Array) -> Array:
        return jnp.clip(array.astype(int), 0, count - 1).reshape(shape)

    key = Key(Later(within, value.without_keys.array), shape, count)
    return Table.of_key(key, value.shape, dtype)


def _in_simpler_operations(equation: Any) -> Callable[..., Any] | None:
    """A function with the equation's results, if tables can be followed through that instead."""
    name, params = equation.primitive.name, equation.params
    if name == "stack":
        return lambda *arrays: jnp.concatenate(
            [jnp.expand_dims(x, params["axis"]) for x in arrays], params["axis"]
        )
    if name == "unstack" and len(equation.outvars) <= MOST_PIECES:
        places = range(len(equation.outvars))
        return lambda x: [lax.index_in_dim(x, place, params["axis"], False) for place in places]
    if name == "scan" and 0 < params["length"] <= MOST_PIECES:
        return partial(_written_out, equation)
    return None


def _written_out(scan: Any, *operands: Array) -> list[Array]:
    """The results of a `scan`, from a Python loop."""
    params, (inner, _) = scan.params, opened(scan.params["jaxpr"])
    body, length = core.jaxpr_as_fun(params["jaxpr"]), params["length"]

    def unsliced(outside: Sequence[Any], inside: Sequence[Any]) -> int:
        return sum(shape_of(x) == shape_of(y) for x, y in zip(outside, inside, strict=True))

    carried = unsliced(scan.invars, inner.invars)
    fixed = carried - unsliced(scan.outvars, inner.outvars)
    carry, outputs = operands[fixed:carried], {}
    for place in range(length)[:: -1 if params["reverse"] else 1]:
        items = (lax.index_in_dim(x, place, keepdims=False) for x in operands[carried:])
        results = body(*operands[:fixed], *carry, *items)
        carry, outputs[place] = results[: len(carry)], results[len(carry) :]
    return [*carry, *map(jnp.stack, zip(*map(outputs.get, range(length)), strict=True))]
