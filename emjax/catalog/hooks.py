"""The methods that a user's experiment may override, and the checks on what they give."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from emjax.agents.speakers import Speaker
from emjax.channels import Channel
from emjax.checks import describe
from emjax.errors import Error
from emjax.games.rules import Rules
from emjax.games.views import Game


def _takes(function: Any, count: int) -> bool:
    """Whether `function` can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        pass
    return not isinstance(function, type)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype.kind in "biufcV"


def _is_speaker(value: Any) -> bool:
    methods = (getattr(type(value), name, None) for name in ("encode", "start", "step"))
    complete = all(x not in (None, Speaker.encode, Speaker.start, Speaker.step) for x in methods)
    sized = hasattr(value, "vocab_size") and hasattr(value, "message_length")
    return isinstance(value, nn.Module) and complete and sized


def _is_term(value: Any) -> bool:
    if hasattr(value, "init") and hasattr(value, "update"):
        return _takes(value.init, 1) and _takes(value, 2) and _takes(value.update, 3)
    return _takes(value, 1)


def _dict_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: (
        isinstance(value, Mapping)
        and all(isinstance(name, str) and fits(x) for name, x in value.items())
    )


class Hook(NamedTuple):
    wanted: str  # What it must give, in words.
    fits: Callable[[Any], bool]
    argument: str = ""  # The name of the one argument that it takes, if it takes any.
    trains: bool = True  # Whether it changes what is trained, or only observes.


HOOKS = {
    "meanings": Hook(
        "whole numbers from 0, as [objects, attributes]",
        lambda x: hasattr(x, "__len__") and not isinstance(x, str | Mapping),
    ),
    "arrays": Hook(
        "a dict of NumPy arrays of numbers", lambda x: all(map(_is_array, jax.tree.leaves(x)))
    ),
    "game": Hook(
        "an extend.Game that defines speaker_view(key, meanings)",
        lambda x: (
            not isinstance(x, type)
            and getattr(type(x), "speaker_view", Game.speaker_view) is not Game.speaker_view
        ),
    ),
    "rules": Hook(
        "a games.Rules that defines deal and mark",
        lambda x: (
            isinstance(x, Rules)
            and Rules.deal is not type(x).deal
            and Rules.mark is not type(x).mark
        ),
    ),
    "split": Hook(
        "a bool for each object, [objects], or else the rows of the held-out objects, or a dict "
        'with such a "holdout" and "validation"',
        lambda x: hasattr(x, "shape") or isinstance(x, list | range | Mapping),
        argument="key",
    ),
    "speaker": Hook("an extend.Speaker that defines encode, start and step", _is_speaker),
    "listener": Hook("a Flax module", lambda x: isinstance(x, nn.Module)),
    "agents": Hook(
        "a dict from names to Flax modules", _dict_of(lambda x: isinstance(x, nn.Module))
    ),
    "roles": Hook("a dict from roles to agents' names", _dict_of(lambda x: isinstance(x, str))),
    "matching": Hook(
        "a function of (key, sizes) that gives each role's members", lambda x: _takes(x, 2)
    ),
    "channel": Hook(
        "a channels.Channel that defines send(key, logits, step)",
        lambda x: isinstance(x, Channel) and type(x).send is not Channel.send and _takes(x.send, 3),
    ),
    "play": Hook(
        "a function of (key, agents, batch) that gives an Interaction", lambda x: _takes(x, 3)
    ),
    "terms": Hook(
        "a dict from names to functions of the Interaction, or to terms with init(params), "
        "__call__(interaction, state) and update(state, interaction, params)",
        _dict_of(_is_term),
    ),
    "make_environment": Hook(
        "an environment, with agents, action_space, reset and step_env", lambda x: x is not None
    ),
    "hearing": Hook(
        "a function of the environment's state that gives [hearers, senders], or None",
        lambda x: x is None or _takes(x, 1),
    ),
    "transformation": Hook(
        "an optax transformation",
        lambda x: _takes(getattr(x, "init", None), 1) and _takes(getattr(x, "update", None), 3),
        argument="agent",
    ),
    "transition": Hook(
        "a function of (learner, key, state, data) that gives what learner.step() does",
        lambda x: _takes(x, 4),
    ),
    "curves": Hook(
        "a dict from names to functions of the Interaction",
        _dict_of(lambda x: _takes(x, 1)),
        trains=False,
    ),
    "metrics": Hook(
        "a dict from names to functions of the language",
        _dict_of(lambda x: _takes(x, 1)),
        trains=False,
    ),
    "scores": Hook(
        "a dict from names to functions of (learner, key, state, data)",
        _dict_of(lambda x: _takes(x, 4)),
        trains=False,
    ),
    "figures": Hook(
        "a dict from names to functions of (axes, results)",
        _dict_of(lambda x: _takes(x, 2)),
        trains=False,
    ),
}

OBSERVING = tuple(name for name, hook in HOOKS.items() if not hook.trains)


def checked(owner: str, name: str, method: Any, *arguments: Any) -> Any:
    """What a user's `method` gives, if it fits the hook `name`. `owner` names its class."""
    hook, rename = HOOKS[name], " If the method is not meant for emjax, rename it."
    if not _takes(method, len(arguments)):
        signature = ", ".join(filter(None, ["self", hook.argument]))
        raise Error(
            f"{owner}.{name}() must be a method of ({signature}) that gives {hook.wanted}.{rename}"
        )
    if not hook.fits(value := method(*arguments)):
        found = describe(value)
        if isinstance(value, Mapping) and name != "arrays":
            misfits = (
                f"{describe(x)} for {n!r}" for n, x in value.items() if not hook.fits({n: x})
            )
            found = next(misfits, found)
        raise Error(f"{owner}.{name}() must give {hook.wanted}. It gave {found}.{rename}")
    return value
