"""All that the engine knows of learning: learners, phases and languages."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from jax import Array

State = Any
"""A pytree of arrays: everything about a run that changes. Checkpoints hold it."""

Data = Any
"""A pytree of arrays that all runs of a group read and none changes."""

Metrics = dict[str, Array]


class Language(NamedTuple):
    """What a speaker calls each meaning."""

    meanings: Any  # [n, attributes]
    messages: Any  # [n, length]
    holdout: Any  # [n], true where the meaning was not trained on
    trials: Any = None  # named arrays that record some rounds of play, for the report


class Learner(Protocol):
    """Pure functions of one run.

    A learner is a pytree. Its leaves are numbers such as the learning rate, and runs that differ
    only in those share a compilation. Whatever sets a shape is a static field.

    One that trains convolutions says so with an attribute `convolves`, which keeps its step out
    of compiled loops on a CPU.
    """

    def init(self, key: Array, data: Data) -> State: ...

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        """One update. A metric that is not finite marks the run as diverged."""

    def done(self, metrics: Metrics) -> Array | bool:
        """Whether the step that gave these metrics ends the run's phase early."""

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics: ...

    def language(self, state: State, data: Data) -> Language: ...


def afresh(learner: Learner, key: Array, previous: State, data: Data) -> State:
    """The entry into a phase that inherits nothing."""
    return learner.init(key, data)


def carry_on(learner: Learner, key: Array, previous: State, data: Data) -> State:
    """The entry into a phase that changes nothing."""
    return previous


class Phase(NamedTuple):
    """A stretch of training. Plain training is a list of one."""

    learner: Learner
    steps: int
    enter: Callable[[Any, Array, State, Data], State] = afresh
    """(learner, key, the last phase's state or None, data) -> this phase's first state."""
    generation: int | None = None
    """From 1. The last phase of each generation gives a row of results and a language."""
    name: str | None = None
    """Labels the phase's curves, and a result column `{name}_steps` of the steps really taken."""
