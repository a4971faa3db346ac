"""Puts the dropout and batch norm in a user's module into training or testing mode."""

import contextlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn

# The switch with which each Flax layer is told that it is being tested.
_SWITCHES = {
    nn.Dropout: "deterministic",
    nn.BatchNorm: "use_running_average",
    nn.MultiHeadDotProductAttention: "deterministic",
}


def is_built_in(module: nn.Module) -> bool:
    """Whether `module` is one of emjax's own, with no user's module inside it."""
    inner = (x for x in vars(module).values() if isinstance(x, nn.Module))
    return type(module).__module__.startswith("emjax.") and all(map(is_built_in, inner))


def mode(training: bool) -> contextlib.AbstractContextManager[None]:
    """In this context, those layers are off in testing, and on in training unless told otherwise.

    That is what `train()` and `eval()` do in PyTorch.
    """

    def set_switch(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        switch = next((name for kind, name in _SWITCHES.items() if isinstance(layer, kind)), None)
        if switch is None or context.method_name != "__call__":
            return call(*args, **kwargs)
        if (own := getattr(layer, switch)) is not None:
            # Flax refuses a switch that is both a field and an argument. This layer is a copy.
            object.__setattr__(layer, switch, own or not training)
        elif len(args) > 1 and not isinstance(layer, nn.MultiHeadDotProductAttention):
            args = (args[0], bool(args[1]) or not training, *args[2:])
        else:
            kwargs = kwargs | {switch: bool(kwargs.get(switch)) or not training}
        return call(*args, **kwargs)

    return nn.intercept_methods(set_switch)
