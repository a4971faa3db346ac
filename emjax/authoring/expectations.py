"""What each hook must give."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from emjax.agents.given import module_of
from emjax.agents.speakers import Speaker
from emjax.authoring.hooks import hook
from emjax.authoring.sources.base import Source
from emjax.channels import Channel
from emjax.games.rules import AnyRules, Rules
from emjax.games.views import Game
from emjax.learners.protocol import Phase
from emjax.support.checks import takes


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype.kind in "biufcV"


def _is_module(agent: Any) -> bool:
    return isinstance(module_of(agent), nn.Module)


def _is_speaker(agent: Any) -> bool:
    module = module_of(agent)
    methods = (getattr(type(module), name, None) for name in ("encode", "start", "step"))
    complete = all(x not in (None, Speaker.encode, Speaker.start, Speaker.step) for x in methods)
    sized = all(getattr(module, name, 0) for name in ("vocab_size", "message_length"))
    return _is_module(agent) and complete and sized


def _is_term(value: Any) -> bool:
    if hasattr(value, "init") and hasattr(value, "update"):
        return takes(value.init, 1) and takes(value, 2) and takes(value.update, 3)
    return takes(value, 1)


def _dict_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: (
        isinstance(value, Mapping)
        and all(isinstance(name, str) and fits(x) for name, x in value.items())
    )


def _functions_of(count: int) -> Callable[[Any], bool]:
    return _dict_of(lambda x: takes(x, count))


def _are_rules(value: Any) -> bool:
    lacking = (getattr(type(value), x, None) is getattr(Rules, x) for x in ("deal", "mark"))
    return isinstance(value, AnyRules) and not any(lacking)


def _is_game(value: Any) -> bool:
    """A bare `Game` stands for no views, where a dataset has the agents' inputs."""
    has_view = getattr(type(value), "speaker_view", Game.speaker_view) is not Game.speaker_view
    return has_view or type(value) is Game


def _is_channel(value: Any) -> bool:
    return (
        isinstance(value, Channel) and type(value).send is not Channel.send and takes(value.send, 3)
    )


CHECK = hook("nothing", lambda x: x is None, trains=False)
SOURCE = hook("a sources.Source", lambda x: isinstance(x, Source))
MEANINGS = hook(
    "whole numbers from 0, as [objects, attributes]",
    lambda x: x is None or (hasattr(x, "__len__") and not isinstance(x, str | Mapping)),
)
ARRAYS = hook(
    "a dict of NumPy arrays of numbers", lambda x: all(map(_is_array, jax.tree.leaves(x)))
)
GAME = hook("an extend.Game that defines speaker_view(key, meanings)", _is_game)
RULES = hook("a games.Rules that defines deal and mark", _are_rules, once=True)
SPLIT = hook(
    "a bool for each object, [objects], or else the rows of the held-out objects, or a dict with "
    'such a "holdout" and "validation"',
    lambda x: hasattr(x, "shape") or isinstance(x, list | range | Mapping),
)
SPEAKER = hook(
    "an extend.Speaker that defines encode, start and step, or an NNX module that has those, a "
    "vocab_size and a message_length",
    _is_speaker,
)
LISTENER = hook("a Flax module", _is_module)
AGENTS = hook("a dict from names to Flax modules", _dict_of(_is_module))
ROLES = hook("a dict from roles to agents' names", _dict_of(lambda x: isinstance(x, str)))
MATCHING = hook("a function of (key, sizes) that gives each role's members", lambda x: takes(x, 2))
CHANNEL = hook("a channels.Channel that defines send(key, logits, step)", _is_channel)
PLAY = hook("a function of (key, agents, batch) that gives an Interaction", lambda x: takes(x, 3))
TERMS = hook(
    "a dict from names to functions of the Interaction, or to terms with init(params), "
    "__call__(interaction, state) and update(state, interaction, params)",
    _dict_of(_is_term),
)
TRANSFORMATION = hook(
    "an optax transformation",
    lambda x: takes(getattr(x, "init", None), 1) and takes(getattr(x, "update", None), 3),
)
PHASES = hook(
    "a list of emjax.Phase",
    lambda x: isinstance(x, list) and bool(x) and all(isinstance(y, Phase) for y in x),
)
TRANSITION = hook(
    "a function of (learner, key, state, data) that gives what learner.step() does",
    lambda x: takes(x, 4),
)
CURVES = hook("a dict from names to functions of the Interaction", _functions_of(1), trains=False)
METRICS = hook("a dict from names to functions of the language", _functions_of(1), trains=False)
SCORES = hook(
    "a dict from names to functions of (learner, key, state, data)", _functions_of(4), trains=False
)
FIGURES = hook("a dict from names to functions of (axes, results)", _functions_of(2), trains=False)
