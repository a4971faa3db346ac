"""The phases that the settings of `groups.Chain` describe, in any game."""

from typing import Any

from emjax.authoring.groups.generations import is_iterated
from emjax.learners import chains
from emjax.learners.learner import Learner
from emjax.learners.protocol import Phase
from emjax.support.errors import Error

__all__ = ["check", "phases"]


def phases(
    flags: Any, learner: Learner, players: Any, student: Learner, remove_duplicates: bool = False
) -> list[Phase]:
    """Plain training is a chain of one generation.

    Args:
        flags: an experiment with that group.
        learner: how a generation of iterated learning plays.
        players: who play otherwise. That is the `learner`, or a population of it.
        student: the learner of the lessons.
        remove_duplicates: that of `learners.iterated`.
    """
    if not is_iterated(flags):
        return chains.equal_steps(players, flags.steps, flags.generations)
    return chains.iterated(
        learner,
        flags.steps,
        flags.generations,
        supervised_steps=flags.supervised_steps,
        lesson_fraction=flags.lesson_fraction,
        remove_duplicates=remove_duplicates,
        supervised_threshold=flags.supervised_threshold,
        student=student,
    )


def check(flags: Any, population: str) -> None:
    """Refuses what iterated learning cannot have. `population` starts the refusal of one."""
    if flags.freeze != "none" and is_iterated(flags):
        raise Error(
            f"--freeze={flags.freeze} needs --generations=1 or --method=equal_steps: in "
            "iterated learning, each generation's fresh agents must learn."
        )
    if population and is_iterated(flags):
        raise Error(f"{population}: a chain has one teacher.")
