"""Ease of teaching (Li and Bowling, 2019): how fast a fresh listener learns a finished language."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.evaluation.surveys import LOSS_PARTS
from emjax.interaction import Language
from emjax.learners.imitation import Imitation
from emjax.learners.protocol import Metrics


class TeachingState(NamedTuple):
    finished: Any  # the state that training ended in, which stays as it is
    scores: Metrics  # its accuracies
    pupil: Any
    total: Array  # of the pupil's batch accuracies
    steps: Array


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Teaching:
    """A last phase, which adds a measure to the results of `learner` and changes nothing else."""

    learner: Any
    lessons: Imitation  # of a listener, on every training meaning
    only_measures: ClassVar[bool] = True

    def init(self, key: Array, data: Data) -> TeachingState:
        return self.after(key, self.learner.init(key, data), data)

    def after(self, key: Array, finished: Any, data: Data) -> TeachingState:
        teacher = self.learner.member(finished)
        pupil = self.lessons.taught_by(teacher, key, data)
        # The pupil is among its teacher's other agents, such as the perception that they share.
        own = self.lessons.own(pupil.params)
        others = {x: teacher.params.get(x, fresh) for x, fresh in pupil.params.items()}
        pupil = pupil._replace(params=others | own)
        found = self.learner.evaluate(key, finished, data)
        # These are arrays of a checkpoint, and released ones have no parts of the loss.
        scores = {name: x for name, x in found.items() if name not in LOSS_PARTS}
        return TeachingState(finished, scores, pupil, jnp.float32(0), jnp.int32(0))

    @property
    def observed(self) -> tuple[str, ...]:
        return tuple(self.learner.observed)

    def step(self, key: Array, state: TeachingState, data: Data) -> tuple[TeachingState, Metrics]:
        pupil, metrics = self.lessons.step(key, state.pupil, data)
        total = state.total + metrics["batch_acc"]
        return state._replace(pupil=pupil, total=total, steps=state.steps + 1), metrics

    def done(self, metrics: Metrics) -> bool:
        return False

    def evaluate(self, key: Array, state: TeachingState, data: Data) -> Metrics:
        return state.scores | {"ease_of_teaching": state.total / jnp.maximum(state.steps, 1)}

    def language(self, state: TeachingState, data: Data) -> Language:
        return self.learner.language(state.finished, data)
