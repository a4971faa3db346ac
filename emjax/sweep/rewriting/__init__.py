"""Replaces some operations of a traced step with equal ones that a platform runs faster.

This works on the trace, after differentiation and `vmap`, so no model has to know of it.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

from emjax.sweep.rewriting import cpu, tpu

Replacement = Callable[[Any, bool], Callable[..., Any] | None]
"""Takes an equation, and whether its result is then transposed. Gives any better function."""

_REPLACEMENTS: dict[str, Replacement] = {"cpu": cpu.replacement, "tpu": tpu.replacement}
_WITH_BODIES = "checkpoint", "closed_call", "cond", "custom_jvp_call", "jit", "scan", "while"


def for_platform(platform: str, function: Callable[..., Any], only: str = "") -> Callable[..., Any]:
    """`function`, with the same results to within rounding. `only` may name the one primitive."""
    if (usual := _REPLACEMENTS.get(platform)) is None:
        return function

    def replacement(equation: Any, then_transposed: bool) -> Callable[..., Any] | None:
        return usual(equation, then_transposed) if only in ("", equation.primitive.name) else None

    @functools.wraps(function, updated=())
    def faster(*arguments: Any) -> Any:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        found = core.jaxpr_as_fun(_within(closed, replacement, {}))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), found)

    return faster


def _within(value: Any, replacement: Replacement, done: dict[int, Any]) -> Any:
    """A parameter of an equation, in which any jaxprs are rewritten.

    JAX lowers a jaxpr once however often it is called, if it stays one object. So a jaxpr that has
    nothing to replace is not copied, and `done` has the new form of each, by its id.
    """
    if type(value) is tuple:
        items = [_within(x, replacement, done) for x in value]
        return value if all(map(operator.is_, items, value)) else tuple(items)
    if isinstance(value, core.Jaxpr) and id(value) not in done:
        transposed = {id(x.invars[0]) for x in value.eqns if x.primitive.name == "transpose"}
        equations = [_rewritten(x, replacement, transposed, done) for x in value.eqns]
        is_same = all(map(operator.is_, equations, value.eqns))
        done[id(value)] = value if is_same else value.replace(eqns=equations)
    elif isinstance(value, core.ClosedJaxpr) and id(value) not in done:
        jaxpr = _within(value.jaxpr, replacement, done)
        done[id(value)] = value if jaxpr is value.jaxpr else core.ClosedJaxpr(jaxpr, value.consts)
    return done.get(id(value), value)


def _rewritten(
    equation: Any, replacement: Replacement, transposed: set[int], done: dict[int, Any]
) -> Any:
    if equation.primitive.name in _WITH_BODIES:
        params = {name: _within(x, replacement, done) for name, x in equation.params.items()}
        is_same = all(map(operator.is_, params.values(), equation.params.values()))
        return equation if is_same else equation.replace(params=params)
    faster = replacement(equation, any(id(x) in transposed for x in equation.outvars))
    if faster is None:
        return equation
    shapes = (jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars)
    (call,) = jax.make_jaxpr(faster)(*shapes).jaxpr.eqns  # Each is one jitted function.
    return call.replace(invars=equation.invars, outvars=equation.outvars)
