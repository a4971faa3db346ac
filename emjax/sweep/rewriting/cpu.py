"""Operations that XLA's CPU backend runs slowly, each with an equal one that is faster."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_LONG = 32  # XLA splits a sum of more terms than this into two slow kernels.
_VECTOR = 16  # The numbers in the widest of registers.
_SHORT = 4  # The most values whose comparisons are written out.
# XLA would compute a gather's operands inside it, again for each use and one number at a time.
_LARGE_GATHER = 4096
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)

_apart = jax.lax.optimization_barrier

Faster = Callable[..., Array] | None


def replacement(equation: Any, then_transposed: bool) -> Faster:
    name, params = equation.primitive.name, equation.params
    if name == "gather" and equation.outvars[0].aval.size >= _LARGE_GATHER:
        return jax.jit(lambda *x: equation.primitive.bind(*_apart(x), **params))
    if name == "conv_general_dilated":
        is_usual = params["dimension_numbers"] == _usual_layout(equation)
        is_fast = is_usual and not _has_small_images(equation)
        return None if is_fast else jax.jit(partial(_in_usual_layout, equation))
    if name == "random_bits":
        return _for_random_bits(equation.invars[0].aval, params)
    if name == "argmax" and params["index_dtype"] == np.int32:
        return _for_argmax(equation.invars[0].aval, *params["axes"])
    if name not in ("dot_general", "reduce_sum"):
        return None
    if any(x.aval.dtype != np.float32 for x in (*equation.invars, *equation.outvars)):
        return None
    if name == "dot_general":
        return _for_product(equation, then_transposed)
    return _for_sum(equation.invars[0].aval, sorted(params["axes"]))


def _for_random_bits(keys: Any, params: Any) -> Faster:
    threefry = str(keys.dtype) == "key<fry>" and jax.config.jax_threefry_partitionable  # type: ignore[attr-defined]
    usual = threefry and params["bit_width"] == 32 and math.prod(params["shape"]) < 2**31
    return partial(_threefry_bits, shape=params["shape"]) if usual else None


def _for_argmax(x: Any, axis: int) -> Faster:
    if x.dtype != np.float32:
        return partial(_first_true, axis=axis) if x.dtype == bool else None
    is_short = axis == x.ndim - 1 and x.shape[-1] <= _SHORT
    return _argmax_of_few if is_short else partial(_argmax_of_many, axis=axis)


def _for_product(equation: Any, then_transposed: bool) -> Faster:
    (left, right), batch = equation.params["dimension_numbers"]
    (x, y), precision = (operand.aval for operand in equation.invars), equation.params["precision"]
    if batch[0]:
        return None
    over_rows = tuple(left) == tuple(right) == tuple(range(len(left)))
    if over_rows and x.ndim == y.ndim == len(left) + 1 and then_transposed:
        return partial(_product_over_rows, precision=precision)
    with_transpose = x.ndim > 1 and y.ndim == 2 and (*left, *right) == (x.ndim - 1, 1)
    if with_transpose and y.shape[0] > _VECTOR and y.shape[0] % _VECTOR:
        return partial(_product_with_transpose, precision=precision)
    return None


def _for_sum(x: Any, axes: list[int]) -> Faster:
    if math.prod(x.shape[axis] for axis in axes) >= _LONG and x.size > _LONG**2:
        if axes == list(range(len(axes))):
            return partial(_sum_of_first_axes, axes=len(axes))
        if axes == list(range(x.ndim - len(axes), x.ndim)):
            return partial(_sum_of_last_axes, axes=len(axes))
    return None


def _usual_layout(convolution: Any) -> jax.lax.ConvDimensionNumbers:
    """Channels last, as in NHWC and HWIO."""
    last = convolution.outvars[0].aval.ndim - 1
    images = 0, last, *range(1, last)
    return jax.lax.ConvDimensionNumbers(images, (last, last - 1, *range(last - 1)), images)


def _has_small_images(convolution: Any) -> bool:
    """Whether they are smaller than the kernel. XLA then swaps the two, and is 20 times as slow."""
    layouts = convolution.params["dimension_numbers"][:2]
    images, kernel = (
        math.prod(x.aval.shape[axis] for axis in layout[2:])
        for x, layout in zip(convolution.invars, layouts, strict=True)
    )
    return images < kernel


def _in_usual_layout(convolution: Any, images: Array, kernel: Array) -> Array:
    """Inside a loop, XLA has a fast kernel for no other layout, such as those of the gradients."""

    def moved(x: Array, source: Any, destination: Any) -> Array:
        return _apart(jnp.moveaxis(_apart(x), source, destination))

    own, usual = convolution.params["dimension_numbers"], _usual_layout(convolution)
    images, kernel = map(moved, (images, kernel), own, usual)
    params = convolution.params | {"dimension_numbers": usual}
    if _has_small_images(convolution):  # With their padding, they are no smaller.
        sides = zip(params["padding"], params["lhs_dilation"], strict=True)
        padding = [(0, 0, 0), *((*ends, gap - 1) for ends, gap in sides), (0, 0, 0)]
        images, axes = _apart(jax.lax.pad(images, images.dtype.type(0), padding)), images.ndim - 2
        params |= {"padding": ((0, 0),) * axes, "lhs_dilation": (1,) * axes}
    found = convolution.primitive.bind(images, kernel, **params)
    return moved(found, usual.out_spec, own.out_spec)


@partial(jax.jit, static_argnames="precision")
def _product_over_rows(left: Array, right: Array, precision: Any) -> Array:
    """The gradient of a weight matrix. JAX computes its transpose, which costs XLA a large copy."""
    left, right = (x.reshape(math.prod(x.shape[:-1]), x.shape[-1]) for x in (left, right))
    return jnp.dot(right.T, left, precision=precision).T


@partial(jax.jit, static_argnames="precision")
def _product_with_transpose(x: Array, matrix: Array, precision: Any) -> Array:
    """The gradient of a layer's inputs. It is faster if they fill whole registers."""
    padded = jnp.pad(matrix, [(0, -len(matrix) % _VECTOR), (0, 0)])
    return jnp.dot(x, padded.T, precision=precision)[..., : len(matrix)]


@partial(jax.jit, static_argnames="axes")
def _sum_of_first_axes(x: Array, axes: int) -> Array:
    """XLA uses vector instructions in a product with ones, and none in a sum."""
    terms = math.prod(x.shape[:axes])
    return jnp.dot(jnp.ones(terms, x.dtype), x.reshape(terms, -1)).reshape(x.shape[axes:])


@partial(jax.jit, static_argnames="axes")
def _sum_of_last_axes(x: Array, axes: int) -> Array:
    terms = math.prod(x.shape[-axes:])
    return jnp.dot(x.reshape(-1, terms), jnp.ones(terms, x.dtype)).reshape(x.shape[:-axes])


@partial(jax.jit, static_argnames="axis")
def _first_true(x: Array, axis: int) -> Array:
    """The `argmax` of booleans, as a minimum, for which XLA has vector instructions."""
    size = x.shape[axis]
    first = jnp.where(x, jax.lax.broadcasted_iota(np.int32, x.shape, axis), size).min(axis)
    return jnp.where(first == size, 0, first)


@partial(jax.jit, static_argnames="axis")
def _argmax_of_many(x: Array, axis: int) -> Array:
    x = _apart(x)  # If XLA computed it twice, rounding might leave no value equal to the maximum.
    has_nan = jnp.isnan(x).any(axis, keepdims=True)  # The first NaN wins, as in JAX.
    return _first_true(jnp.where(has_nan, jnp.isnan(x), x == x.max(axis, keepdims=True)), axis)


@jax.jit
def _argmax_of_few(x: Array) -> Array:
    """XLA's own has no vector instructions, and nor has what it fuses in, such as random draws."""
    best, place = x[..., 0], jnp.zeros(x.shape[:-1], np.int32)
    for index in range(1, x.shape[-1]):
        is_better = ~(x[..., index] <= best) & ~jnp.isnan(best)  # The first NaN wins, as in JAX.
        best, place = jnp.where(is_better, x[..., index], best), jnp.where(is_better, index, place)
    return place


@partial(jax.jit, static_argnames="shape")
def _threefry_bits(keys: Array, shape: tuple[int, ...]) -> Array:
    """Threefry-2x32 (Salmon et al., 2011) of each place's number, as `jax.random.bits` has it.

    This is one kernel. On a CPU, JAX's own is a loop around several.
    """
    words = jax.random.key_data(keys).reshape(*keys.shape, *[1] * len(shape), 2)
    schedule = words[..., 0], words[..., 1], words[..., 0] ^ words[..., 1] ^ np.uint32(0x1BD11BDA)
    x, y = schedule[0], schedule[1] + jnp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            x += y
            y = (y << bits | y >> (32 - bits)) ^ x
        x, y = x + schedule[group % 3], y + schedule[(group + 1) % 3] + group
    return x ^ y
