"""All that the engine knows of learning: learners and phases."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from emjax.interaction import Language

State = Any
"""A pytree of arrays with everything about a run that changes. Checkpoints hold it."""

Metrics = dict[str, Array]


class AnyLearner(Protocol):
    """Pure functions of one run. `data` is a pytree of arrays that all runs read.

    Five attributes are optional. `losses` names the metrics that mark a run as diverged if they are
    not finite; by default they all do. `observed` names the scores that never do. `unflattened()`
    gives the same learner with separate arrays where its `opt_state` joins them in one vector, for
    use on an accelerator. `only_measures` says that it leaves the agents of the phase before as
    they were. `goals` is a dict from a metric or a score to the value at which a run's phase ends,
    where 0 stands for none.
    """

    def init(self, key: Array, data: Any) -> State: ...

    def step(self, key: Array, state: State, data: Any) -> tuple[State, Metrics]:
        """One update, and the numbers to record for it."""

    def done(self, metrics: Metrics) -> Array | bool:
        """Whether the step that gave these metrics ends the run's phase early."""

    def evaluate(self, key: Array, state: State, data: Any) -> Metrics: ...

    def language(self, state: State, data: Any) -> Language: ...


def reaches(numbers: Metrics, goals: Mapping[str, Any]) -> Array:
    """Whether any of a step's metrics, or of an evaluation's scores, is at its goal."""
    met = [(numbers[name] >= x) & (x != 0) for name, x in goals.items() if name in numbers]
    return jnp.array(met, bool).any()


def afresh(learner: AnyLearner, key: Array, previous: State, data: Any) -> State:
    """The entry into a phase that inherits nothing."""
    return learner.init(key, data)


def carry_on(learner: AnyLearner, key: Array, previous: State, data: Any) -> State:
    """The entry into a phase that takes the last one's state as it is."""
    return previous


class Phase(NamedTuple):
    """A stretch of training with one learner. Plain training is a list of one phase.

    Attributes:
        learner: what takes the steps.
        steps: the most steps that it takes.
        enter: a pure function of the learner, a key, the last phase's state or None, and the data.
            It gives this phase's first state.
        generation: counts from 1. The last phase of each gives a row of results and a language.
        name: labels the phase's curves, and a result column `{name}_steps` of the steps taken.
    """

    learner: Any
    steps: int
    enter: Callable[[Any, Array, State, Any], State] = afresh
    generation: int | None = None
    name: str | None = None

    def begin(self, key: Array, previous: State, data: Any) -> State:
        """This phase's first state, given the last phase's final state, or None for the first."""
        return self.enter(self.learner, key, previous, data)


def generation_ends(phases: Sequence[Phase]) -> dict[int | None, int]:
    """For each generation, the index of the last phase that trains its agents."""
    return {
        phase.generation: index
        for index, phase in enumerate(phases)
        if not getattr(phase.learner, "only_measures", False)
    }


def main_phase_names(phases: Sequence[Phase]) -> set[str | None]:
    """The names of the phases that end a generation. Other phases are lessons or measures."""
    return {phases[index].name for index in generation_ends(phases).values()}
