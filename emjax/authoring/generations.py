"""The phases that the settings of `groups.Chain` describe, in any game."""

from typing import Any

from emjax.authoring.groups.generations import is_iterated
from emjax.authoring.optimizers import in_lessons
from emjax.learners import chains
from emjax.learners.learner import Learner
from emjax.learners.protocol import Phase
from emjax.support.errors import Error

__all__ = ["check", "phases"]


def phases(
    experiment: Any, learner: Learner, players: Any, remove_duplicates: bool = False, **changes: Any
) -> list[Phase]:
    """Plain training is a chain of one generation.

    Args:
        experiment: one with that group.
        learner: how a generation of iterated learning plays.
        players: who play otherwise. That is the `learner`, or a population of it.
        remove_duplicates: that of `learners.iterated`.
        **changes: settings that are different in a lesson.
    """
    if not is_iterated(experiment):
        return chains.equal_steps(players, experiment.steps, experiment.generations)
    return chains.iterated(
        learner,
        experiment.steps,
        experiment.generations,
        supervised_steps=experiment.supervised_steps,
        lesson_fraction=experiment.lesson_fraction,
        remove_duplicates=remove_duplicates,
        supervised_threshold=experiment.supervised_threshold,
        student=in_lessons(experiment, learner, experiment.supervised_steps, **changes),
    )


def check(experiment: Any) -> None:
    """Refuses frozen agents in iterated learning."""
    if experiment.freeze != "none" and is_iterated(experiment):
        raise Error(
            f"--freeze={experiment.freeze} needs --generations=1 or --method=equal_steps: in "
            "iterated learning, each generation's fresh agents must learn."
        )
