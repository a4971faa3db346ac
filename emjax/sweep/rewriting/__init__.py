"""Replaces some operations of a traced step with equal ones that a platform runs faster.

This works on the trace, after differentiation and `vmap`, so no model has to know of it.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

from emjax.sweep.rewriting import cpu, tpu

Replacement = Callable[[Any, bool], Callable[..., Any] | None]
"""Takes an equation, and whether its result is then transposed. Gives any better function."""

_REPLACEMENTS: dict[str, Replacement] = {"cpu": cpu.replacement, "tpu": tpu.replacement}
_WITH_BODIES = "checkpoint", "closed_call", "cond", "custom_jvp_call", "jit", "scan", "while"


def for_platform(platform: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with the same results to within rounding."""
    if (replacement := _REPLACEMENTS.get(platform)) is None:
        return function

    def faster(*arguments: Any) -> Any:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        found = core.jaxpr_as_fun(_within(closed, replacement))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), found)

    return faster


def _within(value: Any, replacement: Replacement) -> Any:
    """A parameter of an equation, in which any jaxprs are rewritten."""
    if type(value) is tuple:
        return tuple(_within(x, replacement) for x in value)
    if isinstance(value, core.Jaxpr):
        transposed = {id(x.invars[0]) for x in value.eqns if x.primitive.name == "transpose"}
        return value.replace(eqns=[_rewritten(x, replacement, transposed) for x in value.eqns])
    if isinstance(value, core.ClosedJaxpr):
        return core.ClosedJaxpr(_within(value.jaxpr, replacement), value.consts)
    return value


def _rewritten(equation: Any, replacement: Replacement, transposed: set[int]) -> Any:
    if equation.primitive.name in _WITH_BODIES:
        params = {name: _within(x, replacement) for name, x in equation.params.items()}
        return equation.replace(params=params)
    faster = replacement(equation, any(id(x) in transposed for x in equation.outvars))
    if faster is None:
        return equation
    shapes = (jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars)
    (call,) = jax.make_jaxpr(faster)(*shapes).jaxpr.eqns  # Each is one jitted function.
    return call.replace(invars=equation.invars, outvars=equation.outvars)
