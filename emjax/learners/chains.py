"""Iterated learning and its controls, as lists of phases (Perkins, 2021, §3)."""

import dataclasses
from typing import Any

from jax import Array

from emjax.games.data import Data
from emjax.games.rules import ROLES
from emjax.learners.imitation import Imitation
from emjax.learners.learner import Learner
from emjax.learners.lessons import Lessons
from emjax.learners.protocol import Phase, afresh, carry_on
from emjax.learners.teaching import Teaching
from emjax.learners.team_imitation import TeamImitation
from emjax.support.errors import Error


def iterated(
    learner: Learner,
    steps: int,
    generations: int,
    *,
    supervised_steps: int = 2000,
    lesson_fraction: float = 0.4,
    remove_duplicates: bool = False,
    supervised_threshold: Any = 0.0,
    student: Learner | None = None,
    sampled: bool = False,
) -> list[Phase]:
    """The first generation plays. Each later one imitates the one before, and then plays.

    Args:
        learner: how each generation plays.
        steps: the most steps of play in a generation.
        generations: how many there are.
        supervised_steps: the most steps in which the new speaker imitates, and then the listener.
            In episodes, the whole team imitates at once.
        lesson_fraction: the share of the training meanings that a teacher names for its student.
        remove_duplicates: whether a lesson keeps only the first meaning of each message.
        supervised_threshold: a batch accuracy that ends imitation early. 0 means none.
        student: the learner whose optimisers and batch size the lessons use, if not `learner`.
        sampled: whether a speaker that teaches draws its messages, or else sends the likeliest.
    """
    if generations > 1 and not isinstance(learner, Learner):
        raise Error("Iterated learning needs a Learner: a chain has one teacher.")
    if not 0 < lesson_fraction <= 1:
        raise Error(f"lesson_fraction={lesson_fraction} must be above 0, and at most 1.")
    phases, student = [Phase(learner, steps, afresh, 1, "end_to_end")], student or learner
    if generations == 1:
        return phases
    lesson = lesson_fraction, supervised_threshold, remove_duplicates, sampled
    first, *others = _lessons(student, *lesson)
    for generation in range(2, generations + 1):
        phases += [
            Phase(first, supervised_steps, _new_student, generation, first.role),
            *(Phase(x, supervised_steps, _change_role, generation, x.role) for x in others),
            Phase(learner, steps, _graduate, generation, "end_to_end"),
        ]
    return phases


def _lessons(
    student: Learner, fraction: float, threshold: Any, remove_duplicates: bool, sampled: bool
) -> list[Lessons]:
    """A team learns together, and a pair one after the other."""
    if student.game.has_episodes:
        return [TeamImitation(student, "team", fraction, threshold)]
    student = dataclasses.replace(student, game=student.game.one_round.in_lessons())
    return [
        Imitation(student, role, fraction, threshold, remove_duplicates, sampled=sampled)
        for role in ROLES
    ]


def equal_steps(learner: Any, steps: int, generations: int) -> list[Phase]:
    """The control: one pair, measured each time that it has had another generation's steps."""
    return [
        Phase(learner, steps, afresh if generation == 1 else carry_on, generation, "end_to_end")
        for generation in range(1, generations + 1)
    ]


def naive(
    student: Learner,
    steps: int,
    generations: int,
    *,
    lesson_fraction: float = 0.4,
    remove_duplicates: bool = False,
    threshold: Any = 0.0,
    untrained_founder: bool = False,
    sampled: bool = False,
) -> list[Phase]:
    """Speakers alone, each imitating the one before for at most so many `steps`.

    The first imitates random messages, or with `untrained_founder` those of an untrained speaker.
    The other arguments are those of `iterated`.
    """
    lesson = lesson_fraction, threshold, remove_duplicates, untrained_founder, sampled
    speaking = Imitation(student, "speaker", *lesson)
    return [
        Phase(speaking, steps, _new_student, generation, "speaker")
        for generation in range(1, generations + 1)
    ]


def teaching(pupil: Learner, steps: int, last: Phase) -> Phase:
    """After the `last` phase, a fresh listener hears its speaker name every training meaning."""
    learner = Teaching(last.learner, Imitation(pupil, "listener", lesson_fraction=1.0))
    return last._replace(learner=learner, steps=steps, enter=Teaching.after, name="teaching")


def _new_student(learner: Lessons, key: Array, teacher: Any, data: Data) -> Any:
    return learner.taught_by(teacher, key, data)


def _change_role(lessons: Lessons, key: Array, student: Any, data: Data) -> Any:
    return student._replace(opt_state=lessons.learner.optimizers.init(lessons.own(student.params)))


def _graduate(learner: Learner, key: Array, student: Any, data: Data) -> Any:
    return learner.starting_from(student.params, student.split)
