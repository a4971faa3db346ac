"""The built-in parts that an experiment's flags name."""

import numbers
from functools import partial
from typing import Any

import optax

from emjax.agents.detectors import DetectorListener, DetectorSpeaker
from emjax.agents.gru import GRUListener, GRUSpeaker
from emjax.agents.linear import LinearListener, LinearSpeaker
from emjax.agents.listeners import Listener, LSTMListener, TransformerListener
from emjax.agents.speakers import LSTMSpeaker, Speaker, TransformerSpeaker
from emjax.catalog.flags import Flags
from emjax.channels import Channel, Exact, Gumbel, Sampled, Softmax
from emjax.checks import is_zero
from emjax.errors import Error
from emjax.learners.optimizers import Flattened

_SPEAKERS: dict[str, Any] = {
    "lstm": LSTMSpeaker,
    "transformer": TransformerSpeaker,
    "gru": GRUSpeaker,
    "linear": LinearSpeaker,
    "detector": DetectorSpeaker,
}
_LISTENERS = {
    "lstm": LSTMListener,
    "transformer": TransformerListener,
    "gru": GRUListener,
    "linear": LinearListener,
    "detector": DetectorListener,
}
# These have PyTorch's constants.
_OPTIMIZERS: dict[str, Any] = {
    "adam": optax.adam,
    "rmsprop": partial(optax.rmsprop, decay=0.99, eps=1e-8, eps_in_sqrt=False),
    "sgd": optax.sgd,
}


def speaker(flags: Flags, pooling: str, **options: Any) -> Speaker:
    """The speaker of --arch. It gets those of `options` that its architecture has."""
    if flags.arch == "linear" and pooling == "none":
        raise Error("A speaker of --arch=linear cannot attend. Choose another --attention.")
    kind = _SPEAKERS[flags.arch]
    own = {name: x for name, x in options.items() if name in kind.__dataclass_fields__}
    sizes = flags.vocab_size, flags.message_length, flags.width
    return kind(*sizes, pooling, flags.layers, **own)


def listener(
    flags: Flags, pooling: str = "none", scaled: bool = True, positions: bool = True
) -> Listener:
    """The listener of --listener_arch. Only a Transformer needs `positions`."""
    arch, (_, width) = flags._listens_with, flags._widths["listener"]
    positions = positions and arch == "transformer"
    return _LISTENERS[arch](width, pooling, flags.layers, scaled, positions)


def channel(flags: Flags) -> Channel:
    """The channel of --link."""
    shared = {"ends": flags.lengths == "variable", "noise": flags.noise}
    if flags.link not in ("gumbel", "straight_through"):
        kind = {"softmax": Softmax, "exact": Exact}.get(flags.link, Sampled)
        return kind(**shared)  # type: ignore[arg-type]
    cooling = flags.cooling_steps, flags.final_temperature
    return Gumbel(flags.temperature, flags.link == "straight_through", *cooling, **shared)  # type: ignore[arg-type]


def transformation(
    flags: Flags, listens: bool, weight_decay: Any = 0
) -> optax.GradientTransformation:
    """The optimiser of --optimizer, with the agent's learning rate, its schedule and clipping."""
    own = flags.listener_learning_rate
    shared = not listens or (isinstance(own, numbers.Real) and own == -1)
    rate = flags.learning_rate if shared else own
    scheduled = _scheduled(rate, flags.schedule, flags.steps)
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
