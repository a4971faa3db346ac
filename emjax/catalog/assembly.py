"""Puts the parts that an experiment's methods give together, as a learner and as phases."""

import copy
import dataclasses
from functools import partial
from typing import Any

import optax

from emjax.catalog import hooks
from emjax.channels import Channel
from emjax.checks import is_zero
from emjax.errors import Error
from emjax.games.rules import Rules
from emjax.learners.chains import equal_steps, iterated, naive, teaching
from emjax.learners.customised import Customised, one_step
from emjax.learners.imitation import Imitation
from emjax.learners.learner import Learner
from emjax.learners.population import Population
from emjax.learners.protocol import Phase


def learner_of(point: Any) -> Learner:
    """One speaker and one listener, as the experiment `point` has them play."""
    part = partial(hooks.call, point)
    return Learner(
        rules_of(point),
        part("speaker"),
        part("listener"),
        channel=channel_of(point),
        terms=part("terms"),
        transformation=_transformations(point)
        | dict.fromkeys(point._named_by("freeze"), optax.set_to_zero()),
        batch_size=point.batch_size,
        play=part("play"),
        curves=part("curves"),
        dropout=point.dropout,
        initial_values=point.init,
        reset_every=point.reset_every,
        threshold=point.threshold,
        embedding_scale=point.embedding_scale,
    )


def phases_of(point: Any) -> list[Phase]:
    """All the training of one run. Plain training is a chain of one generation."""
    learner = learner_of(point)
    lesson = {
        "lesson_fraction": point.lesson_fraction,
        "remove_duplicates": point.duplicates == "remove",
    }

    def with_budget(steps: int) -> Learner:
        """In a lesson, `transformation` finds that lesson's budget in `self.steps`."""
        shorter = copy.copy(point)
        vars(shorter)["steps"] = steps
        return dataclasses.replace(learner, transformation=_transformations(shorter))

    if not point.plays:
        speaking = Imitation(
            with_budget(point.supervised_steps),
            "speaker",
            threshold=point.naive_threshold,
            untrained_founder=point.first_language == "untrained",
            **lesson,
        )
        return naive(speaking, point.supervised_steps, point.generations)
    if point.generations > 1 and point.method == "ilm":
        student = with_budget(point.supervised_steps)
        phases = iterated(
            learner,
            point.steps,
            point.generations,
            supervised_steps=point.supervised_steps,
            supervised_threshold=point.supervised_threshold,
            student=dataclasses.replace(student, game=point._in_lessons(student.game)),
            **lesson,
        )
    else:
        players = (
            Population(learner, point.speakers, point.listeners) if point._populous else learner
        )
        phases = equal_steps(players, point.steps, point.generations)
    if point.teaching_steps:
        phases.append(teaching(with_budget(point.teaching_steps), point.teaching_steps, phases[-1]))
    return _customised(point, phases)


def _customised(point: Any, phases: list[Phase]) -> list[Phase]:
    """`phases` with a user's transition where the agents play, and with their scores."""
    transition, scores = hooks.call(point, "transition"), hooks.call(point, "scores")
    if transition is one_step and not scores:
        return phases

    def of_finished(score: Any, teaching: Any, key: Any, state: Any, data: Any) -> Any:
        return score(teaching.learner, key, state.finished, data)

    later = {name: partial(of_finished, score) for name, score in scores.items()}
    learners: dict[Any, Any] = {
        "end_to_end": Customised(phases[0].learner, transition, scores),
        "teaching": Customised(phases[-1].learner, one_step, later),
    }
    return [phase._replace(learner=learners.get(phase.name, phase.learner)) for phase in phases]


def rules_of(point: Any) -> Rules:
    rules = point._rules(hooks.call(point, "game"))
    if hooks.is_overridden(point, "split"):
        return dataclasses.replace(rules, holdout=partial(hooks.call, point, "split"))
    return rules


def channel_of(point: Any) -> Channel:
    """The experiment's channel. --lengths and --noise apply to a user's own as well."""
    channel = copy.copy(hooks.call(point, "channel"))
    if point.lengths == "variable":
        vars(channel)["ends"] = True
    if not is_zero(point.noise):
        vars(channel)["noise"] = point.noise
    name = f"{type(point).__name__}.channel()"
    if channel.ends and point.lengths != "variable":
        raise Error(f"{name} has ends=True, which needs --lengths=variable.")
    if channel.continuous and (channel.ends or not is_zero(channel.noise)):
        raise Error(
            f"--lengths=variable and --noise need discrete symbols, and {name} is continuous."
        )
    return channel


def _transformations(point: Any) -> dict[str, Any]:
    return {agent: hooks.call(point, "transformation", agent) for agent in ("speaker", "listener")}
