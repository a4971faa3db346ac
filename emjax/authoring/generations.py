"""The phases that the settings of `groups.Chain` describe, in any game."""

from typing import Any

from emjax.authoring.groups.generations import Generations, is_iterated
from emjax.authoring.optimizers import in_lessons
from emjax.learners import chains
from emjax.learners.learner import Learner
from emjax.learners.protocol import Phase
from emjax.support.errors import Error

__all__ = ["check", "phases"]


def phases(experiment: Any, learner: Learner, players: Any, **changes: Any) -> list[Phase]:
    """Plain training is a chain of one generation.

    Args:
        experiment: one with that group.
        learner: how a generation of iterated learning plays.
        players: who play otherwise. That is the `learner`, or a population of it.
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
        supervised_threshold=experiment.supervised_threshold,
        student=in_lessons(experiment, learner, experiment.supervised_steps, **changes),
        **_teacher(experiment),
    )


def _teacher(experiment: Any) -> dict[str, bool]:
    """What a teacher puts into its lesson, in a game of one round."""
    if not isinstance(experiment, Generations):
        return {}
    return {
        "remove_duplicates": experiment.duplicates == "remove",
        "sampled": experiment.lesson_messages == "sampled",
    }


def check(experiment: Any) -> None:
    """Refuses frozen agents in iterated learning."""
    if experiment.freeze != "none" and is_iterated(experiment):
        raise Error(
            f"--freeze={experiment.freeze} needs --generations=1 or --method=equal_steps: in "
            "iterated learning, each generation's fresh agents must learn."
        )
