"""The settings of iterated learning, and of ease of teaching."""

from dataclasses import dataclass
from typing import Any

from emjax.authoring.groups.conditions import imitates, plays
from emjax.support.settings import Settings, choice, setting

_LESSONS: dict[str, Any] = {"applies": imitates, "needs": "--method=ilm and several --generations"}
_THRESHOLDS = _LESSONS | {"applies": lambda s: imitates(s) and plays(s), "most": 1}


@dataclass(frozen=True, kw_only=True)
class Chain(Settings, section="Generations"):
    """A chain of generations, and the lessons between them."""

    generations: int = setting(
        1,
        "The generations of iterated learning. Each after the first learns from the one before, "
        "and then plays. You may raise it later.",
        least=1,
        most=10_000,
        sweepable=False,
        raisable=True,
    )
    method: str = choice(
        "ilm equal_steps",
        "How generations follow one another. ilm is iterated learning. equal_steps is its "
        "control: one pair that plays for as many steps as all the generations together.",
        applies=lambda s: s.generations > 1,
        needs="several --generations",
    )
    lesson_fraction: float = setting(
        0.4,
        "In iterated learning, the share of the training meanings that a teacher names in its "
        "student's lesson.",
        least=1e-6,
        most=1,
        static=True,
        **_LESSONS,
    )
    supervised_steps: int = setting(
        2000,
        "In iterated learning, the steps in which a new speaker learns its teacher's messages, "
        "and then the steps in which a new listener does.",
        least=1,
        **_LESSONS,
    )
    supervised_threshold: float = setting(
        0.0,
        "In iterated learning, a lesson ends early once a batch reaches this accuracy. 0 means "
        "never.",
        **_THRESHOLDS,
    )


@dataclass(frozen=True, kw_only=True)
class Generations(Chain, section="Generations"):
    """A chain in a game of one round, and the ease of teaching its last language."""

    duplicates: str = choice(
        "keep remove",
        "In iterated learning, whether a lesson keeps all the meanings that share a message, or "
        "only one of them.",
        **_LESSONS,
    )
    lesson_messages: str = choice(
        "greedy sampled",
        "In iterated learning, whether a teacher sends its likeliest message for each meaning of a "
        "lesson, or draws one from its probabilities.",
        **_LESSONS,
    )
    threshold: float = setting(
        0.0,
        "A generation's play ends early once a batch reaches this accuracy. 0 means never.",
        **_THRESHOLDS,
    )
    teaching_steps: int = setting(
        0,
        "After training, a fresh listener learns the final language for so many steps, which "
        "measures its ease of teaching. You may raise it later, on a finished sweep too.",
        sweepable=False,
        raisable=True,
        applies=plays,
    )


def is_iterated(s: Chain) -> bool:
    """Whether fresh agents take over from a teacher, and then play."""
    return s.generations > 1 and s.method == "ilm"
