"""Gives each of a learner's agents the optimiser that its experiment has for it."""

import dataclasses
from typing import Any

import optax

from emjax.authoring.experiment import Experiment
from emjax.authoring.hooks import working_copy
from emjax.channels import Channel
from emjax.learners.cast import CHANNEL, Cast
from emjax.learners.learner import Learner


def transformations(experiment: Experiment, cast: Cast) -> dict[str, optax.GradientTransformation]:
    """What `transformation()` gives for each agent, and for a channel that learns."""
    names = list(cast.modules)
    names += [CHANNEL] if type(cast.channel).init is not Channel.init else []
    return {name: experiment.transformation(name) for name in names}


def in_lessons(experiment: Experiment, learner: Learner, steps: int, **changes: Any) -> Learner:
    """`learner` as a student. Its optimisers are those for a budget of so many `steps`.

    `changes` are other settings that differ in a lesson.
    """
    shorter = working_copy(experiment, steps=steps, **changes)
    return dataclasses.replace(learner, transformation=transformations(shorter, learner.cast))
