"""`assemble` turns an experiment into a `Job`. Nothing outside this folder calls a hook."""

import functools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from emjax.authoring import gates, groups
from emjax.authoring.experiment import Experiment
from emjax.authoring.hooks import fresh_copy, hooks_of, own_attributes, working_copy
from emjax.authoring.inputs import has_objects, with_objects, without_objects
from emjax.authoring.learner import channel_of, learner_of, named_by
from emjax.authoring.outcomes import columns_of, measures_of
from emjax.job import Changes, Code, Inheritance, Inputs, Job
from emjax.learners import customised
from emjax.learners.protocol import Phase
from emjax.support.digests import digest, digest_of_contents
from emjax.support.settings import Values, specs_of
from emjax.support.source_code import digest_of_source, names_read

# The settings that change what an agent's inputs mean, perhaps without changing their shape.
_OF_INPUTS = {
    *("message_length", "objects", "attributes", "values", "backbone", "weights_id", "size"),
    *("shapes", "environment", "players", "items", "environment_options"),
}


def assemble(given: Experiment) -> Job:
    """Calls the hooks of an experiment, checks what they give, and applies its flags to that.

    What takes long, such as the phases and the data, is made when the job is first asked for it.
    """
    experiment, inputs = prepared(given)
    experiment.check()
    settings, kind = Values.of(given), type(given)
    usual = functools.cache(partial(_phases, experiment))
    gates_of = functools.cache(partial(gates.gates_of, experiment))

    def phases_with(changes: Changes) -> list[Phase]:
        if isinstance(changes.get(gates.SETTING, ""), str) or not gates.choices_of(experiment):
            return _phases(fresh_copy(experiment, **changes)) if changes else usual()
        return _phases(gates.with_gates(experiment, gates_of(), changes))

    def traceable() -> list[str]:
        floats = list(_floats(settings))
        if not _is_reproducible(experiment):
            return []
        return (
            [*floats, gates.SETTING] if gates_of() and _does_without_choice(phases_with) else floats
        )

    choices = gates.choices_of(given)
    choice = {gates.SETTING: np.float32(choices.index(settings[gates.SETTING]))} if choices else {}
    return Job(
        settings=settings,
        phases_with=phases_with,
        inputs=inputs,
        numbers=_floats(settings) | choice,
        traceable=traceable,
        parts_with=partial(_parts, experiment),
        name=kind.name,
        columns=columns_of(experiment),
        measures=measures_of(experiment),
        figures=dict(experiment.figures()),
        inheritance=_inheritance(experiment, usual),
        code=Code(partial(_digests_of_hooks, kind), partial(_digest_of, kind)),
    )


def prepared(given: Any) -> tuple[Any, Inputs]:
    """A working copy of an experiment, and its data. A game without objects has none."""
    experiment = working_copy(given)
    return with_objects(given) if has_objects(experiment) else without_objects(experiment)


def _phases(experiment: Experiment) -> list[Phase]:
    phases = experiment.phases(learner_of(experiment))
    return customised.in_phases(phases, experiment.transition(), experiment.scores())


def _floats(settings: Values) -> dict[str, np.float32]:
    """The floats that neither set a shape, nor have the value that leaves some work out."""
    return {
        name: np.float32(settings[name])
        for name, spec in settings.stored_specs.items()
        if type(spec.default) is float and not spec.static and settings[name] != spec.off
    }


def _is_reproducible(experiment: Experiment) -> bool:
    """A traced copy is made anew for each function, so it must come out the same each time."""
    kind, copies = type(experiment), [fresh_copy(experiment) for _ in range(2)]
    hooks = [x for x in ("game", "rules", "agents", "channel") if x in hooks_of(kind)]
    first, second = ([getattr(copy, hook)() for hook in hooks] for copy in copies)
    return digest(first) == digest(second) and all(
        isinstance(getattr(kind, name, None), functools.cached_property)
        and digest(getattr(experiment, name)) == digest(getattr(copies[0], name))
        for name in own_attributes(experiment)
    )


def _does_without_choice(phases_with: Any) -> bool:
    """Whether the hooks can do without the value of the setting that the gates stand for."""
    try:
        phases_with({gates.SETTING: np.float32(0)})
    except Exception:  # Code that needs the value can fail in almost any way.
        return False
    return True


def _parts(experiment: Experiment, changes: Changes) -> Iterator[Any]:
    """The settings of lessons count even in one generation, since a sweep may gain more."""
    copy: Any = fresh_copy(experiment, **changes)
    if has_objects(copy):
        yield type(copy).object_source(copy)  # The copy's own is pinned to the unchanged source.
    if isinstance(experiment, groups.Chain):
        yield _phases(fresh_copy(copy, generations=1))
        copy = fresh_copy(copy, generations=2)
    yield _phases(copy)


def _inheritance(experiment: Experiment, phases: Any) -> Inheritance | None:
    if not (isinstance(experiment, groups.StartingPoint) and experiment.init_from):
        return None
    cast = phases()[0].learner.cast
    names = named_by("init_agents", experiment.init_agents, cast)
    agents = tuple(sorted(names and {*names, *cast.seen_through}))
    computed = partial(_computed, experiment, agents)
    return Inheritance(experiment.init_from, experiment.init_where, agents, computed)


def _computed(experiment: Experiment, agents: tuple[str, ...], changes: Changes) -> str:
    """A digest of all that decides what these agents do with their weights, in testing."""
    copy, kind = fresh_copy(experiment, **changes), type(experiment)
    modules = {name: module for name, module in copy.agents().items() if name in agents}
    names = _OF_INPUTS | names_read(kind, ["play"], but=hooks_of(kind).keys() - {"play"})
    settings = {name: getattr(copy, name) for name in specs_of(kind) if name in names}
    channel, game = channel_of(copy), [copy.rules().surroundings, copy.roles()]
    return digest_of_contents([modules, game, channel.ends, channel.continuous, settings])


def _digest_of(kind: type[Experiment], function: Any) -> str | None:
    """A work directory has the settings' values, and each hook has a digest of its own."""
    package = kind.__module__.partition(".")[0]
    return digest_of_source(function, package, but={*specs_of(kind), *hooks_of(kind)})


def _digests_of_hooks(kind: type[Experiment]) -> dict[str, str]:
    """A hook counts as each class of the hierarchy has it, since it may call `super()`."""
    found = {}
    for name in sorted(
        ["__post_init__", *(n for n, hook in hooks_of(kind).items() if hook.trains)]
    ):
        each = (_digest_of(kind, vars(x)[name]) for x in kind.__mro__ if name in vars(x))
        if digests := " ".join(filter(None, each)):
            found[name] = digests
    return found
