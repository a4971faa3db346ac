"""Iterated learning as lists of phases (Perkins, 2021, §3)."""

import math
from typing import Any

from jax import Array

from emjax.learners.end_to_end import EndToEnd
from emjax.learners.imitation import Imitation
from emjax.learners.protocol import Data, Phase, afresh, carry_on
from emjax.learners.teaching import Teaching


def new_student(learner: Imitation, key: Array, teacher: Any, data: Data) -> Any:
    return learner.taught_by(teacher, key, data)


def change_role(learner: Imitation, key: Array, student: Any, data: Data) -> Any:
    return student._replace(opt_state=learner.optimizer.init(learner.own(student.params)))


def graduate(learner: EndToEnd, key: Array, student: Any, data: Data) -> Any:
    return learner.starting_from(student.params, student.split)


def iterated(
    imitation: Imitation, supervised_steps: int, game: EndToEnd, steps: int, generations: int
) -> list[Phase]:
    """The first generation has no teacher. Each later one imitates the last, then plays."""
    phases = [Phase(game, steps, afresh, 1, "end_to_end")]
    for g in range(2, generations + 1):
        phases += [
            Phase(imitation.replace(role="speaker"), supervised_steps, new_student, g, "speaker"),
            Phase(imitation.replace(role="listener"), supervised_steps, change_role, g, "listener"),
            Phase(game, steps, graduate, g, "end_to_end"),
        ]
    return phases


def equal_steps(game: EndToEnd, steps: int, generations: int) -> list[Phase]:
    """The control: one agent, measured each time that it has had another generation's steps."""
    return [
        Phase(game, steps, afresh if g == 1 else carry_on, g, "end_to_end")
        for g in range(1, generations + 1)
    ]


def naive(imitation: Imitation, supervised_steps: int, generations: int) -> list[Phase]:
    """Speakers alone, each imitating the last. The first imitates a random language."""
    return [
        Phase(imitation.replace(role="speaker"), supervised_steps, new_student, g, "speaker")
        for g in range(1, generations + 1)
    ]


def teaching(imitation: Imitation, steps: int, last: Phase) -> Phase:
    """After the `last` phase, a fresh listener hears its speaker name every training meaning."""
    lessons = imitation.replace(
        role="listener", lesson_fraction=1.0, remove_duplicates=False, threshold=math.inf
    )
    return Phase(
        Teaching(last.learner, lessons), steps, Teaching.after, last.generation, "teaching"
    )
