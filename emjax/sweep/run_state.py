"""What the engine holds of one run during a phase."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.learners.protocol import Metrics, State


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


def is_finite(tree: Any) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)], bool).all()


def has_diverged(run: RunState) -> Array:
    """A step sees the damage of the one before in its loss. After the last, look at the state."""
    return run.diverged | ~is_finite(run.learner)
