"""Loops over the places of a message, whose compile time does not grow with its length."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

MOST_UNROLLED = 8
"""Up to this many places a loop is written out, which runs faster and takes longer to compile."""

Step = Callable[[Any, Any], tuple[Any, Any]]


def unrolled(step: Step, carry: Any, inputs: Any, reverse: bool = False) -> Any:
    """What `jax.lax.scan` would give, from a Python loop. The carry may be anything."""
    outputs = []
    for item in reversed(list(inputs)) if reverse else inputs:
        carry, output = step(carry, item)
        outputs.append(output)
    in_order = outputs[::-1] if reverse else outputs
    return carry, jax.tree.map(lambda *xs: jnp.stack(xs), *in_order)


def over_places(step: Step, carry: Any, inputs: Any, reverse: bool = False) -> Any:
    """`jax.lax.scan` over the array `inputs`, or `unrolled` if that is short.

    An array in the first carry may have one row where all the rounds start alike.
    """
    if len(inputs) <= MOST_UNROLLED:
        return unrolled(step, carry, inputs, reverse)
    step = jax.jit(step)  # It is traced again only for other shapes.
    while True:
        shapes, _ = jax.eval_shape(step, carry, inputs[0])
        if jax.tree.map(jnp.shape, carry) == jax.tree.map(jnp.shape, shapes):
            break
        carry = jax.tree.map(lambda x, like: jnp.broadcast_to(x, like.shape), carry, shapes)
    return jax.lax.scan(step, carry, inputs, reverse=reverse)


def states_of(
    cell: nn.Module,
    state: Any,
    inputs: Any,
    prepare: Callable[[Any], Any] = lambda item: item,
    reverse: bool = False,
) -> Any:
    """A recurrent cell's state after each of `inputs` [length, ...], which `prepare` makes ready.

    `cell` is a submodule of the caller, and `cell(state, input)` gives its next state.
    """
    if cell.is_initializing():  # Flax cannot create parameters inside a compiled loop.
        cell(state, prepare(inputs[0]))
    module, variables = cell.unbind()

    def step(state: Any, item: Any) -> tuple[Any, Any]:
        return (module.apply(variables, state, prepare(item)),) * 2

    return over_places(step, state, inputs, reverse)[1]
