"""A learner with a user's own transition in place of its step, and a user's own scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.learners.protocol import Metrics, Phase, State, generation_ends
from emjax.support.checks import check_shape, describe
from emjax.support.errors import Error

Transition = Callable[[Any, Array, State, Any], tuple[State, Metrics]]
"""Takes a learner, a key, its state and the data. Gives the next state, and what to record."""

Score = Callable[[Any, Array, State, Any], Array]
"""Takes the same arguments, and gives one number."""


def one_step(learner: Any, key: Array, state: State, data: Any) -> tuple[State, Metrics]:
    """The usual transition: the learner's own step."""
    return learner.step(key, state, data)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Customised:
    """A learner with a user's transition or scores, and the state and other methods of `inner`."""

    inner: Any
    transition: Transition
    scores: Mapping[str, Score]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)

    @property
    def observed(self) -> tuple[str, ...]:
        return (*getattr(self.inner, "observed", ()), *self.scores)

    def step(self, key: Array, state: State, data: Any) -> tuple[State, Metrics]:
        result = self.transition(self.inner, key, state, data)
        pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
        if not pair or _shapes(result[0]) != _shapes(state) or not _has_progress(result[1]):
            raise Error(
                "The function from transition() must give what learner.step() gives: a state with "
                f"the shapes of the last one, and its dict of metrics. It gave {describe(result)}."
            )
        return result[0], _numbers("transition()", result[1])

    def evaluate(self, key: Array, state: State, data: Any) -> Metrics:
        found = self.inner.evaluate(key, state, data)
        own = {name: score(self.inner, key, state, data) for name, score in self.scores.items()}
        return found | _numbers("scores()", own)


def in_phases(
    phases: list[Phase], transition: Transition, scores: Mapping[str, Score]
) -> list[Phase]:
    """`phases` with a transition where the agents play, and scores where a generation ends."""
    if transition is one_step and not scores:
        return phases
    ending = {id(phases[index].learner) for index in generation_ends(phases).values()}

    def customised(learner: Any) -> Any:
        if getattr(learner, "only_measures", False):
            return Customised(
                learner, one_step, {n: partial(_of_finished, x) for n, x in scores.items()}
            )
        if id(learner) not in ending:
            return learner
        if getattr(learner, "plays", True):
            return Customised(learner, transition, scores)
        own = {name: partial(_of_student, name, score) for name, score in scores.items()}
        return Customised(learner, one_step, own) if own else learner

    learners = {id(phase.learner): phase.learner for phase in phases}
    learners = {key: customised(learner) for key, learner in learners.items()}
    return [phase._replace(learner=learners[id(phase.learner)]) for phase in phases]


def _of_finished(score: Score, teaching: Any, key: Array, state: Any, data: Any) -> Array:
    """A phase that only measures has the scores of the agents that training ended with."""
    return score(teaching.learner, key, state.finished, data)


def _of_student(name: str, score: Score, student: Any, key: Array, state: Any, data: Any) -> Array:
    """In a chain of speakers alone, the only learner is the student of a lesson."""
    try:
        return score(student, key, state, data)
    except AttributeError as error:
        if error.obj is not student and error.obj is not state:
            raise
        raise Error(
            f"In scores(), {name!r} uses `{error.name}`, which needs agents that play, and "
            "--method=naive has only speakers. Leave that score out under this method."
        ) from error


def _has_progress(metrics: Metrics) -> bool:
    return any(name.startswith("batch_") for name in metrics)


def _shapes(state: State) -> Any:
    return jax.tree.structure(state), list(map(jnp.shape, jax.tree.leaves(state)))


def _numbers(origin: str, values: Mapping[str, Any]) -> Metrics:
    for name, value in values.items():
        check_shape(value, f"In {origin}, {name!r} must be a scalar, and is not")
    return {name: jnp.asarray(value, jnp.float32) for name, value in values.items()}
