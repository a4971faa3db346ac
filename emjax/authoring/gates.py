"""Lets the values of --attention share a compilation.

Even weights on an object's parts give their average. So an agent that attends, with a traced gate
of 0 on its scores, computes what one that averages does. That is only worth it on one-hot parts.
"""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from emjax.agents.shortcuts import has_gate
from emjax.authoring.hooks import fresh_copy, hooks_of
from emjax.games.rules import ROLES
from emjax.job import Changes, Trials
from emjax.support.errors import Error
from emjax.support.settings import specs_of

SETTING = "attention"

Gates = Mapping[str, tuple[str, ...]]
"""For each role whose agent gets a gate, the values of the setting with which that attends."""


class _Unknown:
    """Stands for the traced setting. Code that needs its value fails, as it does on a tracer."""

    def _fail(self, *arguments: Any) -> NoReturn:
        raise TypeError(f"--{SETTING} is traced, and has no value yet.")

    __eq__ = __hash__ = __bool__ = __str__ = __repr__ = __format__ = _fail


def choices_of(experiment: Any) -> tuple[str, ...]:
    """The values that the experiment's --attention can take, if it has that flag."""
    spec = specs_of(type(experiment)).get(SETTING)
    return spec.choices if spec and spec.section else ()


def gates_of(experiment: Any) -> Gates:
    """The gates that can stand for the setting in a working copy. There may be none."""
    if not (choices_of(experiment) and experiment.rules().deals_one_hot):
        return {}
    copies = {x: fresh_copy(experiment, **{SETTING: x}) for x in choices_of(experiment)}
    found, agents = {}, experiment.agents()
    for role in (x for x in ROLES if x in hooks_of(type(experiment)) and has_gate(agents.get(x))):
        try:
            each = {value: getattr(copy, role)() for value, copy in copies.items()}
        except Error:  # Some value does not go with the other settings.
            continue
        attending = tuple(value for value, x in each.items() if has_gate(x) and x.pooling == "none")
        plain = agents[role].clone(pooling="none")
        if (
            0 < len(attending) < len(each)
            and agents[role] == each[getattr(experiment, SETTING)]
            and all(has_gate(x) and x.clone(pooling="none") == plain for x in each.values())
        ):
            found[role] = attending
    return found


def with_gates(experiment: Any, gates: Gates, changes: Changes) -> Any:
    """A copy for `changes` in which the setting is a number: its place among the choices."""
    choices, others = choices_of(experiment), {n: x for n, x in changes.items() if n != SETTING}

    def gated(role: str) -> Any:
        agent = getattr(fresh_copy(experiment, **others, **{SETTING: gates[role][0]}), role)()
        gate = sum((changes[SETTING] == choices.index(x)).astype(np.float32) for x in gates[role])
        return lambda: agent.clone(attention_gate=gate)

    return fresh_copy(experiment, **others, **{SETTING: _Unknown()}, **{x: gated(x) for x in gates})


def as_without_gates(trials: Trials, agents: Mapping[str, Any]) -> Trials:
    """An agent that averages has one vector to weigh, whether or not a gate stood for that."""
    averaging = (x for x in ROLES if has_gate(agents.get(x)) and agents[x].pooling == "average")
    names = [name for role in averaging if (name := f"{role}_attention") in trials]
    return trials | {name: np.ones_like(trials[name][..., :1]) for name in names}
