"""Along which axes each of JAX's operations treats its rows alike and apart.

An operation that is not listed here has no such axis, and is given whole arrays.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from emjax.distinct.tables import Shape, resized

Carried = dict[int, int]
"""For some axes of an operand, the axis of the result that each becomes."""

_PRODUCTS_AN_ELEMENT = 20  # A matrix product does so many in the time that others write one number.

ELEMENTWISE = frozenset(
    {
        *("abs", "add", "add_any", "and", "atan2", "cbrt", "ceil", "clamp", "copy", "cos", "cosh"),
        *("convert_element_type", "div", "eq", "erf", "erf_inv", "erfc", "exp", "exp2", "expm1"),
        *("floor", "ge", "gt", "integer_pow", "is_finite", "le", "log", "log1p", "logistic", "lt"),
        *("max", "min", "mul", "ne", "neg", "not", "or", "pow", "rem", "round", "rsqrt"),
        *("select_n", "sign", "sin", "sinh", "sqrt", "square", "stop_gradient", "sub", "tan"),
        *("tanh", "xor"),
    }
)
_REDUCTIONS = ("argmax", "argmin", "reduce_and", "reduce_max", "reduce_min", "reduce_or")
_REDUCTIONS += ("reduce_prod", "reduce_sum")  # type: ignore[assignment]
_RUNNING = "cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum"
# The parameters that have a size for each axis of the result.
_SIZES = {"broadcast_in_dim": "shape", "reshape": "new_sizes", "slice": "limit_indices"}
_FREE = "broadcast_in_dim", "reshape", "squeeze", "stop_gradient"  # These copy nothing.


@dataclass(frozen=True)
class Operation:
    """One equation of a trace, or the same on arrays with fewer rows.

    Attributes:
        operands: the shape of each.
        shape: that of its first result.
    """

    equation: Any
    operands: tuple[Shape, ...]
    shape: Shape
    params: Mapping[str, Any]

    @classmethod
    def of(cls, equation: Any) -> "Operation":
        operands = tuple(shape_of(x) for x in equation.invars)
        shape = shape_of(equation.outvars[0]) if equation.outvars else ()
        return cls(equation, operands, shape, equation.params)

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)

    @cached_property
    def axes(self) -> tuple[frozenset[int], list[Carried]]:
        """The axes of the result along which it works alike and apart, and each operand's.

        An operand that has no axis for one of those is the same all along it.
        """
        free, carried = _axes(self)
        kept = (
            {a: to for a, to in own.items() if to in free and shape[a] == self.shape[to] > 1}
            for own, shape in zip(carried, self.operands, strict=True)
        )
        return frozenset(free), list(kept)

    def resized(self, sizes: Mapping[int, int]) -> "Operation":
        """The operation with other `sizes` along some of those axes of its result."""
        own = [{a: sizes[to] for a, to in x.items() if to in sizes} for x in self.axes[1]]
        params = dict(self.params)
        if name := _SIZES.get(self.name):
            params[name] = resized(params[name], sizes)
        if self.name == "gather":
            taken = {a: n for a, n in own[0].items() if params["slice_sizes"][a] > 1}
            params["slice_sizes"] = resized(params["slice_sizes"], taken)
            params |= {"indices_are_sorted": False, "unique_indices": False}
        operands = tuple(map(resized, self.operands, own))
        return replace(self, operands=operands, shape=resized(self.shape, sizes), params=params)

    @property
    def work(self) -> float:
        """As in `Later`."""
        if self.name in _FREE:
            return 0
        reads_more = self.name in _REDUCTIONS
        return math.prod(self.operands[0] if reads_more else self.shape) * self.work_of_an_element

    @property
    def work_of_an_element(self) -> float:
        terms = 0
        if self.name == "dot_general":
            terms = math.prod(self.operands[0][a] for a in self.params["dimension_numbers"][0][0])
            if any(self.operands[0][a] > 1 for a in self.params["dimension_numbers"][1][0]):
                return terms  # A batch of small products is no faster than other operations.
        if self.name == "conv_general_dilated":
            outputs = self.operands[1][self.params["dimension_numbers"].rhs_spec[0]]
            terms = math.prod(self.operands[1]) // max(outputs, 1)
        return 1 + terms / _PRODUCTS_AN_ELEMENT

    def __call__(self, *operands: Any) -> list[Any]:
        if self.name == "custom_jvp_call" and self.operands != Operation.of(self.equation).operands:
            return _with_own_derivative(self.equation)(*operands)  # type: ignore[misc]
        primitive = self.equation.primitive
        with self.equation.ctx.manager:
            found = primitive.bind(*operands, **primitive.get_bind_params(dict(self.params)))
        return list(found) if primitive.multiple_results else [found]


def shape_of(variable: Any) -> Shape:
    return tuple(getattr(variable.aval, "shape", ()))


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """A jaxpr and its constants, whether or not it is closed."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def _axes(operation: Operation) -> tuple[Collection[int], Sequence[Carried]]:
    name, params, shape = operation.name, operation.params, operation.shape
    operands, everything = operation.operands, range(len(shape))
    if name in _OF_PRODUCTS_AND_LOOKUPS:
        return _OF_PRODUCTS_AND_LOOKUPS[name](operation)
    if name == "broadcast_in_dim" and len(operands) == 1:
        return everything, [dict(enumerate(params["broadcast_dimensions"]))]
    if name == "transpose":
        return everything, [{a: to for to, a in enumerate(params["permutation"])}]
    if name in (*_REDUCTIONS, "squeeze"):
        gone = params["dimensions" if name == "squeeze" else "axes"]
        kept = (axis for axis in range(len(operands[0])) if axis not in gone)
        return everything, [{axis: to for to, axis in enumerate(kept)}]
    if name == "reshape" and params["dimensions"] is None and len(operands) == 1:
        before, after = (_by_extent(x) for x in (operands[0], shape))
        carried = {before[x]: after[x] for x in before.keys() & after.keys()}
        return carried.values(), [carried]
    touched = _touched(operation)
    free = [] if touched is None else [axis for axis in everything if axis not in touched]
    return free, [{axis: axis for axis in range(len(x))} for x in operands]


def _by_extent(shape: Shape) -> dict[tuple[int, int], int]:
    """A reshape keeps an axis if it has one of that size, with as many elements before it."""
    return {(math.prod(shape[:axis]), size): axis for axis, size in enumerate(shape) if size > 1}


def _touched(operation: Operation) -> Collection[int] | None:
    """For an operation that keeps its axes in place, those along which it mixes or moves values."""
    name, params = operation.name, operation.params
    if name in ELEMENTWISE:
        return ()
    if name == "custom_jvp_call":
        return () if _with_own_derivative(operation.equation) else None
    if name in _RUNNING or name == "split":
        return [params["axis"]]
    if name == "concatenate":
        return [params["dimension"]]
    if name == "rev":
        return list(params["dimensions"])
    if name == "pad":
        return [axis for axis, widths in enumerate(params["padding_config"]) if any(widths)]
    if name == "slice":
        return [axis for axis, n in enumerate(operation.operands[0]) if operation.shape[axis] != n]
    if name in ("reduce_window_max", "reduce_window_sum"):
        names = "window_dimensions", "window_strides", "base_dilation", "padding"
        each = zip(*(params[x] for x in names), strict=True)
        return [axis for axis, own in enumerate(each) if own != (1, 1, 1, (0, 0))]
    return None


def _of_product(operation: Operation) -> tuple[Collection[int], Sequence[Carried]]:
    summed, batch = operation.params["dimension_numbers"]
    carried, count = [], len(batch[0])
    for shape, gone, shared in zip(operation.operands, summed, batch, strict=True):
        own = [axis for axis in range(len(shape)) if axis not in (*gone, *shared)]
        carried.append({a: to for to, a in (*enumerate(shared), *enumerate(own, count))})
        count += len(own)
    return range(count), carried


def _of_convolution(operation: Operation) -> tuple[Collection[int], Sequence[Carried]]:
    numbers = operation.params["dimension_numbers"]
    free = [numbers.out_spec[0]] if operation.params["batch_group_count"] == 1 else []
    return free, [{numbers.lhs_spec[0]: numbers.out_spec[0]}, {}]


def _of_gather(operation: Operation) -> tuple[Collection[int], Sequence[Carried]]:
    numbers, (source, _) = operation.params["dimension_numbers"], operation.operands
    places = (axis for axis in range(len(operation.shape)) if axis not in numbers.offset_dims)
    of_indices = dict(enumerate(places))
    shared = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    of_source = {axis: of_indices[other] for axis, other in shared}
    gone = *numbers.collapsed_slice_dims, *numbers.operand_batching_dims
    sliced = (axis for axis in range(len(source)) if axis not in gone)
    for axis, to in zip(sliced, numbers.offset_dims, strict=True):
        if axis not in numbers.start_index_map and operation.shape[to] == source[axis]:
            of_source[axis] = to
    return {*of_indices.values(), *of_source.values()}, [of_source, of_indices]


_OF_PRODUCTS_AND_LOOKUPS = {
    "dot_general": _of_product,
    "conv_general_dilated": _of_convolution,
    "gather": _of_gather,
}


def _with_own_derivative(equation: Any) -> Callable[..., list[Any]] | None:
    """A function such as the ReLU, for arrays of any size, if it works element by element."""
    shapes = [jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars]
    alike = len({shape_of(x) for x in (*equation.invars, *equation.outvars)}) == 1
    if not alike or not all(jnp.issubdtype(x.dtype, jnp.floating) for x in shapes):
        return None
    if not _is_elementwise(equation.params["call_jaxpr"]):
        return None
    derivative = jax.make_jaxpr(lambda *x: jax.jvp(Operation.of(equation), *x))(shapes, shapes)
    if not _is_elementwise(derivative):
        return None

    def with_tangents(values: Any, tangents: Any) -> tuple[list[Any], list[Any]]:
        found = _at_any_size(derivative, *values, *tangents)
        return found[: len(found) // 2], found[len(found) // 2 :]

    function = jax.custom_jvp(lambda *x: _at_any_size(equation.params["call_jaxpr"], *x))
    function.defjvp(with_tangents)
    return function


def _is_elementwise(closed: Any) -> bool:
    def allows(equation: Any) -> bool:
        if equation.primitive.name in ("jit", "custom_jvp_call"):
            return all(map(_is_elementwise, core.jaxprs_in_params(equation.params)))
        if equation.primitive.name == "broadcast_in_dim":
            return shape_of(equation.invars[0]) == ()
        return equation.primitive.name in ELEMENTWISE

    jaxpr, _ = opened(closed)
    return not jaxpr.constvars and all(map(allows, jaxpr.eqns))


def _at_any_size(closed: Any, *arguments: Any) -> list[Any]:
    """Evaluates a jaxpr that `_is_elementwise`, on arguments that all have one shape."""
    jaxpr, shape = opened(closed)[0], max(map(jnp.shape, arguments), key=len, default=())
    known = dict(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        if equation.primitive.name == "jit":
            results = _at_any_size(equation.params["jaxpr"], *operands)
        elif equation.primitive.name == "broadcast_in_dim":
            results = operands
        else:
            sized = zip(operands, map(shape_of, equation.invars), strict=True)
            operands = [jnp.broadcast_to(x, shape) if own else x for x, own in sized]
            results = replace(Operation.of(equation), operands=tuple(map(jnp.shape, operands)))(
                *operands
            )
        known |= dict(zip(equation.outvars, results, strict=True))
    return [jnp.broadcast_to(read(x), shape) if shape_of(x) else read(x) for x in jaxpr.outvars]
