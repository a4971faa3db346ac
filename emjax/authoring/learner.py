"""Makes a learner of what an experiment's hooks give, and applies the flags to that."""

import dataclasses
from typing import Any

import optax

from emjax.authoring import groups, parts, splitting
from emjax.authoring.experiment import Experiment
from emjax.authoring.inputs import has_objects
from emjax.authoring.optimizers import transformations
from emjax.channels import Channel
from emjax.games.rules import AnyRules
from emjax.learners.cast import CHANNEL, Cast
from emjax.learners.learner import Learner
from emjax.support.errors import Error


def learner_of(experiment: Experiment) -> Learner:
    """One of each agent, as a working copy of an experiment has them play."""
    rules, agents = rules_of(experiment), dict(experiment.agents())
    roles = Cast.roles_of(agents, experiment.roles(), rules.roles)
    learner = Learner(
        rules,
        agents.pop("speaker", None),
        agents.pop("listener", None),
        agents=agents,
        roles=roles,
        channel=channel_of(experiment),
        terms=experiment.terms(),
        play=experiment.play(),
        curves=experiment.curves(),
        precision=experiment.precision,
        **_options(experiment),
    )
    each = transformations(experiment, learner.cast)
    if isinstance(experiment, groups.StartingPoint):
        frozen = named_by("freeze", experiment.freeze, learner.cast)
        each |= dict.fromkeys(frozen, optax.set_to_zero())
        if learner.reset_every and roles["listener"] in frozen:
            raise Error(
                f"--freeze={experiment.freeze} would keep the listeners of --reset_every untrained."
            )
    return dataclasses.replace(learner, transformation=each)


def rules_of(experiment: Any) -> AnyRules:
    rules = experiment.rules()
    if not has_objects(experiment):
        return rules
    source = experiment.object_source()
    return splitting.with_split(rules, experiment, source, experiment.split)


def channel_of(experiment: Experiment) -> Channel:
    channel, origin = experiment.channel(), f"{type(experiment).__name__}.channel()"
    if not isinstance(experiment, groups.Messages):
        return channel
    return parts.with_flags(channel, experiment, origin)


def _options(flags: Experiment) -> dict[str, Any]:
    """The arguments of `Learner` that come straight from the groups that an experiment has."""
    options: dict[str, Any] = {}
    if isinstance(flags, groups.Networks):
        options |= {"initial_values": flags.init}
    if isinstance(flags, groups.Architecture):
        options |= {"dropout": flags.dropout, "embedding_scale": flags.embedding_scale}
    if isinstance(flags, groups.Optimizer):
        options |= {"batch_size": flags.batch_size, "stop_at": flags.stop_at}
    if isinstance(flags, groups.Estimator):
        options |= {"samples": flags.samples}
    if isinstance(flags, groups.Populations):
        options |= {"reset_every": flags.reset_every}
    if isinstance(flags, groups.Generations):
        options |= {"threshold": flags.threshold}
    if isinstance(flags, groups.Probabilities):
        options |= {"keep_probabilities": flags.keep_probabilities}
    return options


def words_of(value: str) -> list[str]:
    """The names in a flag's value such as alice+bob."""
    return [word.strip() for word in value.split("+")]


def named_by(flag: str, value: str, cast: Cast) -> frozenset[str]:
    """The agents that a flag such as --freeze names, with all that goes with the speaker."""
    if value in ("none", "both"):
        return frozenset([*cast.modules, CHANNEL] if value == "both" else [])
    try:
        names = cast.names_of(words_of(value))
    except Error as error:
        raise Error(f"--{flag}={value}: {error} It also takes none and both.") from None
    return names | {*cast.with_speaker} if cast.first in names else names
