"""What emjax reads in the `info` that an environment's step gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.support.checks import describe
from emjax.support.errors import Error

PRESENCE = ("alive", "completed")
"""The entries by which agents come and go."""


def _as_array(value: Any, agents: Sequence[str]) -> Array | None:
    """One number, or one for each agent, from an array, a list or a dict. Anything else is None."""
    if isinstance(value, Mapping) and set(value) >= set(agents):
        value = [value[name] for name in agents]
    if isinstance(value, list | tuple):
        each = [_as_array(x, ()) for x in value]
        numbers = [x for x in each if x is not None]
        return jnp.stack(numbers) if len(numbers) == len(each) == len(agents) > 0 else None
    if not isinstance(value, int | float | np.generic | np.ndarray | jax.Array):
        return None
    is_real = getattr(getattr(value, "dtype", np.dtype(float)), "kind", "key") in "biuf"
    return jnp.float32(value) if is_real and np.shape(value) in ((), (len(agents),)) else None


def for_each_agent(value: Any, agents: Sequence[str], what: str) -> Array:
    """A bool for each agent. `what` names the `value` in a refusal."""
    if (found := _as_array(value, agents)) is None or not found.ndim:
        raise Error(
            f"{what} needs a bool for each of the {len(agents)} agents, as an array or as a dict "
            f"by their names. It is {describe(value)}."
        )
    return found != 0


def read(info: Any, agents: Sequence[str], origin: str) -> tuple[dict[str, Array], ...]:
    """The entries of `PRESENCE` that `info` has, and its other numbers as means over the agents."""
    entries = info if isinstance(info, Mapping) else {}
    presence = {
        name: for_each_agent(entries[name], agents, f'In {origin}, info["{name}"]')
        for name in PRESENCE
        if name in entries
    }
    names = (x for x in entries if isinstance(x, str) and x.isidentifier() and x not in PRESENCE)
    arrays = {name: _as_array(entries[name], agents) for name in names}
    return presence, {name: x.mean() for name, x in arrays.items() if x is not None}
