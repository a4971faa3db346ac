"""Digests of what a traced function computes, whatever Python code gave it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from emjax.support.digests import digest
from emjax.support.source_code import digest_of_source

# These say what something is called or where it is computed, and not what it is.
_UNREAD = {"name", "debug_info", "sharding", "out_sharding", "in_shardings", "out_shardings"}
_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}


class Computation(NamedTuple):
    """Some results of a function.

    Attributes:
        digest: of the operations and the constants that they come from.
        numbers: the traced settings that they depend on.
    """

    digest: str
    numbers: tuple[str, ...]

    @classmethod
    def of(
        cls, closed: Any, arguments: Any, results: Any, wanted: Callable[[Any], bool]
    ) -> "Computation":
        """The `results` at whose paths `wanted` is true. The first of `arguments` is the numbers.

        An argument counts by its path, so that one which is not used changes nothing.
        """
        inputs, outputs = (jax.tree.leaves_with_path(tree) for tree in (arguments, results))
        chosen = [wanted(path) for path, _ in outputs]
        jaxpr, used = dce_jaxpr(closed.jaxpr, chosen)
        paths = [path for (path, _), is_used in zip(inputs, used, strict=True) if is_used]
        values = _values(jaxpr, closed.consts, list(map(jax.tree_util.keystr, paths)))
        names = [jax.tree_util.keystr(path) for path, _ in outputs if wanted(path)]
        numbers = tuple(path[1].key for path in paths if path[0].idx == 0)
        return cls(digest([names, values]), numbers)


def digest_of_trace(function: Callable[..., Any], *shapes: Any) -> str:
    """A digest of all that `function` computes. It is traced anew, even if it was before."""
    closed = jax.make_jaxpr(lambda *arguments: function(*arguments))(*shapes)
    return digest(_option(closed))


def _values(jaxpr: Any, constants: Sequence[Any], inputs: Sequence[str]) -> list[str]:
    """A digest for each output, from those of the `inputs`. The order of work does not count."""
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= dict(zip(jaxpr.constvars, map(_constant, constants), strict=False))

    def read(atom: Any) -> str:
        return _constant(atom.val) if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, list(map(read, equation.invars))
        if name in _CALLS:
            results = _values(*_opened(equation.params[_CALLS[name]]), operands)
        else:
            options = {
                key: digest_of_source(x) if key == "callback" else _option(x)
                for key, x in equation.params.items()
                if key not in _UNREAD
            }
            whole = digest(repr([name, sorted(options.items()), operands]))
            results = [
                f"{whole} {index} {x.aval.str_short()}" for index, x in enumerate(equation.outvars)
            ]
        known |= dict(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def _constant(value: Any) -> str:
    if jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    return digest(np.asarray(value))


def _option(value: Any) -> Any:
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        jaxpr, constants = _opened(value)
        return _values(jaxpr, constants, list(map(str, range(len(jaxpr.invars)))))
    if isinstance(value, tuple | list):
        return list(map(_option, value))
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, np.ndarray):
        return digest(value)
    text = str(value)
    # A function, or an object that prints as its address, is a rule for a later transformation.
    return type(value).__name__ if callable(value) or " at 0x" in text else text
