"""The built-in parts that groups of settings describe."""

import numbers
from collections.abc import Mapping
from functools import partial
from typing import Any

import optax

from emjax.agents.detectors import DetectorListener, DetectorSpeaker
from emjax.agents.gru import GRUListener, GRUSpeaker
from emjax.agents.linear import LinearListener, LinearSpeaker
from emjax.agents.listeners import Listener, LSTMListener, TransformerListener
from emjax.agents.routing import RoutingListener, RoutingSpeaker
from emjax.agents.speakers import LSTMSpeaker, Speaker, TransformerSpeaker
from emjax.authoring import graphs
from emjax.authoring.groups import Architecture, Lengths, ListenerRate, Messages, Optimizer
from emjax.authoring.groups.agents import listeners_arch, widths
from emjax.authoring.groups.populations import Graph
from emjax.channels import Channel, Continuous, Exact, Gumbel, Sampled, Softmax
from emjax.learners.cast import Cast
from emjax.learners.optimizers import Flattened
from emjax.support.checks import is_zero
from emjax.support.errors import Error
from emjax.support.frozen import with_fields

__all__ = ["channel", "graph", "listener", "rate_of", "speaker", "transformation"]

_SPEAKERS: dict[str, Any] = {
    "lstm": LSTMSpeaker,
    "transformer": TransformerSpeaker,
    "gru": GRUSpeaker,
    "linear": LinearSpeaker,
    "detector": DetectorSpeaker,
    "routing": RoutingSpeaker,
}
_LISTENERS = {
    "lstm": LSTMListener,
    "transformer": TransformerListener,
    "gru": GRUListener,
    "linear": LinearListener,
    "detector": DetectorListener,
    "routing": RoutingListener,
}
# These have PyTorch's constants.
_OPTIMIZERS: dict[str, Any] = {
    "adam": optax.adam,
    "rmsprop": partial(optax.rmsprop, decay=0.99, eps=1e-8, eps_in_sqrt=False),
    "sgd": optax.sgd,
}


def speaker(flags: Architecture, pooling: str, **options: Any) -> Speaker:
    """The speaker of --arch. It gets those of `options` that its architecture has."""
    if flags.arch == "linear" and pooling == "none":
        raise Error("A speaker of --arch=linear cannot attend. Choose another --attention.")
    kind = _SPEAKERS[flags.arch]
    own = {name: x for name, x in options.items() if name in kind.__dataclass_fields__}
    sizes = flags.vocab_size, flags.message_length, flags.width
    return kind(*sizes, _pooling(flags.arch, pooling), flags.layers, **own)


def listener(
    flags: Architecture, pooling: str = "none", scaled: bool = True, positions: bool = True
) -> Listener:
    """The listener of --listener_arch. Only a Transformer needs `positions`."""
    arch, (_, width) = listeners_arch(flags), widths(flags)["listener"]
    positions = positions and arch == "transformer"
    return _LISTENERS[arch](width, _pooling(arch, pooling), flags.layers, scaled, positions)


def _pooling(arch: str, wanted: str) -> str:
    """An agent that routes must see the parts apart, whatever --attention says."""
    return "none" if arch == "routing" else wanted


def has_ends(flags: Messages) -> bool:
    """Whether symbol 0 ends a message."""
    return isinstance(flags, Lengths) and flags.lengths == "variable"


def with_flags(channel: Channel, flags: Messages, origin: str) -> Channel:
    """--lengths and --noise apply to any channel. `origin` names the hook that gave this one."""
    if has_ends(flags):
        channel = with_fields(channel, ends=True)
    if not is_zero(flags.noise):
        channel = with_fields(channel, noise=flags.noise)
    if channel.ends and not has_ends(flags):
        raise Error(f"{origin} has ends=True, which needs --lengths=variable.")
    if channel.continuous and (channel.ends or not is_zero(channel.noise)):
        raise Error(
            f"--lengths=variable and --noise need discrete symbols, and {origin} is continuous."
        )
    return channel


def channel(flags: Messages) -> Channel:
    """The channel of --link."""
    shared = {"ends": has_ends(flags), "noise": flags.noise}
    if flags.link not in ("gumbel", "straight_through"):
        kinds = {"softmax": Softmax, "exact": Exact, "continuous": Continuous}
        return kinds.get(flags.link, Sampled)(**shared)  # type: ignore[arg-type]
    cooling = flags.cooling_steps, flags.final_temperature
    return Gumbel(flags.temperature, flags.link == "straight_through", *cooling, **shared)  # type: ignore[arg-type]


def graph(flags: Graph, members: int) -> Any:
    """The weights [members, members] of --graph, or None if anyone plays with anyone."""
    return graphs.weights(flags.graph, members, flags.communities)


def rate_of(
    flags: ListenerRate, agent: str, agents: Mapping[str, Any], roles: Mapping[str, str]
) -> Any:
    """The learning rate of one of the `agents`. One that speaks as well has --learning_rate."""
    roles, own = Cast.roles_of(agents, roles), flags.listener_learning_rate
    only_listens = agent == roles["listener"] != roles["speaker"]
    is_shared = isinstance(own, numbers.Real) and own == -1
    return own if only_listens and not is_shared else flags.learning_rate


def transformation(
    flags: Optimizer, rate: Any, updates_a_step: int = 1, weight_decay: Any = 0
) -> optax.GradientTransformation:
    """The optimiser of --optimizer at this learning `rate`, with its schedule and its clipping."""
    scheduled = _scheduled(rate, flags.schedule, flags.steps * updates_a_step)
    if is_zero(weight_decay):
        optimizer = _OPTIMIZERS[flags.optimizer](scheduled)
    else:  # At a rate of 1, the optimiser's updates point downhill and are yet to be scaled.
        optimizer = optax.chain(
            _OPTIMIZERS[flags.optimizer](1.0),
            optax.add_decayed_weights(-weight_decay),
            optax.scale_by_learning_rate(scheduled, flip_sign=False),
        )
    if not is_zero(norm := flags.clip_norm):
        optimizer = optax.chain(optax.clip_by_global_norm(norm), optimizer)
    return Flattened.of(optimizer)


def _scheduled(rate: Any, schedule: str, steps: int) -> Any:
    if schedule == "constant":
        return rate
    cosine = schedule == "cosine"
    share = (
        optax.cosine_decay_schedule(1.0, steps)
        if cosine
        else optax.linear_schedule(1.0, 0.0, steps)
    )
    # The control keeps its optimiser from one generation to the next, and the schedule restarts.
    return lambda count: rate * share(count % steps)
