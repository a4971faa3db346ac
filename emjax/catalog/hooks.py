"""The methods that a user's experiment may override, and the checks on what they give."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from emjax.agents.speakers import Speaker
from emjax.catalog.namesakes import code_of, is_reached, is_used
from emjax.channels import Channel
from emjax.checks import describe
from emjax.errors import Error
from emjax.experiment import built_in_base, users_classes
from emjax.games.views import Game
from emjax.settings import own_fields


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
    "split": Hook(
        "a bool for each object, [objects], or else the rows of the held-out objects",
        lambda x: hasattr(x, "shape") or isinstance(x, list | range),
        argument="key",
    ),
    "speaker": Hook("an extend.Speaker that defines encode, start and step", _is_speaker),
    "listener": Hook("a Flax module", lambda x: isinstance(x, nn.Module)),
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

# A method that one of the older hooks calls is taken for its helper, unless it is one of these.
_SHARED_WITH_HELPERS = ("arrays", "channel", "game")


def call(point: Any, name: str, *arguments: Any) -> Any:
    """What the hook `name` gives for the experiment `point`, after a check of its kind."""
    if not is_overridden(point, name):
        return getattr(built_in_base(type(point)), name)(point, *arguments)
    hook, method = HOOKS[name], getattr(point, name)
    rename = " If the method is not meant for emjax, rename it."
    if not _takes(method, len(arguments)):
        signature = ", ".join(filter(None, ["self", hook.argument]))
        raise Error(
            f"{type(point).__name__}.{name}() must be a method of ({signature}) that gives "
            f"{hook.wanted}.{rename}"
        )
    if not hook.fits(value := method(*arguments)):
        found = describe(value)
        if isinstance(value, Mapping) and name != "arrays":
            found = next(
                (f"{describe(x)} for {n!r}" for n, x in value.items() if not hook.fits({n: x})),
                found,
            )
        raise Error(
            f"{type(point).__name__}.{name}() must give {hook.wanted}. It gave {found}.{rename}"
        )
    return value


def is_overridden(point: Any, name: str) -> bool:
    """Whether the class of `point` has this hook, and not just something else of its name."""
    verdicts = _verdicts(point.__class__)
    if name not in verdicts:
        verdicts[name] = False  # Trying the method may lead back here.
        verdicts[name] = _defines(type(point), name) and _is_meant(point, name)
    return verdicts[name]


def remarks(point: Any) -> list[str]:
    """A line for each name that the class of `point` shares with a setting or a hook."""
    kind, built_in = type(point), built_in_base(type(point)).specs()
    declared = (field for each in users_classes(kind) for field in own_fields(each).values())
    same = {field.name for field in declared if "spec" in field.metadata} & set(built_in)
    remarks = [
        f"{kind.__name__} declares the setting `{name}`, which emjax has too, so it also acts "
        f"as the built-in one: {built_in[name].help} If that is not meant, rename it."
        for name in sorted(same - point._namesakes)
    ]
    remarks += [
        f"{kind.__name__} has a `{name}` of its own, so the built-in --{name} stays off."
        for name in sorted(point._namesakes)
    ]
    return remarks + [
        f"{kind.__name__}.{name} is taken as the program's own, and not as the hook {name}(), "
        f"which is a method that gives {HOOKS[name].wanted}."
        for name in HOOKS
        if _defines(kind, name) and not is_overridden(point, name)
    ]


@functools.cache
def _verdicts(kind: Any) -> dict[str, bool]:
    """What `is_overridden` has found so far for a class."""
    return {}


def _defines(kind: type, name: str) -> bool:
    return next(each for each in kind.__mro__ if name in vars(each)) in users_classes(kind)


def _is_meant(point: Any, name: str) -> bool:
    kind, hook = type(point), HOOKS[name]
    if name in kind._certain_hooks:
        return callable(getattr(point, name))
    attribute = inspect.getattr_static(kind, name)
    if code_of(attribute) is None or isinstance(attribute, property | functools.cached_property):
        return False
    if name not in _SHARED_WITH_HELPERS and is_reached(kind, name, kind._certain_hooks):
        return False
    if not is_used(kind, name):
        return True
    method = getattr(point, name)
    try:
        if name == "split":
            return jax.eval_shape(lambda: jax.numpy.asarray(method(jax.random.key(0)))).ndim == 1
        return hook.fits(method("speaker") if hook.argument else method())
    except Exception:  # The program calls it in some other way.
        return False
