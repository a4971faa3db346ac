"""What the engine holds of one run during a phase."""

from collections.abc import Hashable, Iterable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.learners.protocol import Metrics, Phase, State
from emjax.sweep.keys import key_shape


class Context(NamedTuple):
    """What is fixed for a run during a phase."""

    numbers: dict[str, Any]  # The settings that are traced, by name.
    seed: Any
    phase: Any
    eval_every: Any


class RunState(NamedTuple):
    learner: State
    steps: Array  # taken in this phase
    done: Array  # with this phase, before its budget
    diverged: Array
    totals: Metrics  # of the steps since the last point of the learning curve


class Scores(NamedTuple):
    steps: Array
    halted: Array  # done or diverged
    diverged: Array
    training: Metrics  # means since the last point of the learning curve
    scores: Metrics
    has_goal: Array
    arrived: Array  # at its goal, by a step's metrics or by these scores


def is_finite(tree: Any, library: ModuleType = jnp) -> Array:
    leaves = jax.tree.leaves(tree)
    return library.array([library.isfinite(leaf).all() for leaf in leaves], bool).all()


def has_diverged(run: RunState, library: ModuleType = jnp) -> Array:
    """A step sees the damage of the one before in its loss. After the last, look at the state.

    For a stored state the `library` is NumPy, since JAX would compile anew for each shape.
    """
    return run.diverged | ~is_finite(run.learner, library)


def fresh_run(state: State, metrics: Iterable[str]) -> RunState:
    """A run that has just entered a phase, whose steps record the `metrics` with these names."""
    totals = {name: jnp.float32(0) for name in metrics}
    return RunState(state, jnp.int32(0), jnp.bool_(False), jnp.bool_(False), totals)


def shape_of_run(phases: Sequence[Phase], data: Any) -> RunState:
    """The shapes of a run's state in the last of `phases`. `data` has shapes too.

    It has no totals, whose names only a trace of the whole step would give.
    """
    key, state, entered = key_shape(), None, dict[Hashable, State]()
    for phase in phases:
        if (way_in := entrance(phase, state)) not in entered:
            entered[way_in] = plain_shapes(jax.eval_shape(phase.begin, key, state, data))
        state = entered[way_in]
    return jax.eval_shape(lambda state: fresh_run(state, metrics=()), state)


def entrance(phase: Phase, previous: Any) -> Hashable:
    """Phases with equal entrances trace alike, as the generations of a chain do."""
    shapes, structure = jax.tree.flatten(previous)
    return id(phase.learner), phase.enter, structure, *shapes


def plain_shapes(tree: Any) -> Any:
    """A tree's shapes without JAX's weak types, which an array loses in a checkpoint."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), tree)
