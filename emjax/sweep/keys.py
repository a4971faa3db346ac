"""The random keys of a run, which follow from its seed, a purpose and a phase."""

import enum
import functools
from typing import Any

import jax
import numpy as np
from jax import Array


class Purpose(enum.IntEnum):
    """Changing these numbers changes every result."""

    ENTER = 0
    STEP = 1
    EVALUATE = 2


def key_for(seed: Array, purpose: Purpose, phase: Array) -> Array:
    """Every random stream starts here, and so depends on nothing else in the grid."""
    key = jax.random.key(seed, impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(key, int(purpose)), phase)


def entry_key(seed: Array, phase: Any = 0) -> Array:
    """The key with which a run enters a phase. The first phase's decides its split."""
    return jax.random.fold_in(key_for(seed, Purpose.ENTER, phase), 0)


_entry_keys = jax.jit(jax.vmap(entry_key))


def first_keys(seeds: range) -> jax.Array:
    """The key that the run of each seed starts from."""
    return _entry_keys(np.array(seeds, np.uint32))


@functools.cache
def key_shape() -> Any:
    """What stands for any key while a function is traced."""
    return jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))
