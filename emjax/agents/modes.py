"""Puts the dropout and batch norm in a user's module into training or testing mode."""

import contextlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

from emjax.agents.given import blueprint_of, has_own_weights, is_bridge
from emjax.support.errors import Error

NEEDS_KEY = (
    "needs `key=` inside lax.scan, vmap or the like, where every pass would have the same noise. "
    "Split the play's key, and give each pass its own."
)
# The switch with which each Flax layer is told that it is being tested.
_SWITCHES = {
    nn.Dropout: "deterministic",
    nn.BatchNorm: "use_running_average",
    nn.MultiHeadDotProductAttention: "deterministic",
}


def mode(training: bool, has_key: bool = True) -> contextlib.AbstractContextManager[None]:
    """A context in which dropout and batch norm are off in testing, and by default on in training.

    That is what `train()` and `eval()` do in PyTorch. Without `has_key`, dropout is refused.
    """

    def check_key(has_dropout: bool) -> None:
        if training and not has_key and has_dropout:
            raise Error(f"A call of an agent with dropout {NEEDS_KEY}")

    def set_switch(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if has_own_weights(layer) and context.method_name != "setup":
            blueprint = blueprint_of(layer)
            check_key(blueprint.has_dropout)
            if not is_bridge(layer):
                return call(*args, **kwargs)
            if context.method_name == "__call__":  # Flax's bridge knows of no modes.
                method = kwargs.pop("nnx_method", None) or "__call__"
                return blueprint.call(layer, method, *args, **kwargs)
        switch = next((name for kind, name in _SWITCHES.items() if isinstance(layer, kind)), None)
        if switch is None or context.method_name != "__call__":
            return call(*args, **kwargs)
        check_key(isinstance(layer, nn.Dropout))
        if (own := getattr(layer, switch)) is not None:
            # Flax refuses a switch that is both a field and an argument. This layer is a copy.
            object.__setattr__(layer, switch, own or not training)
        elif len(args) > 1 and not isinstance(layer, nn.MultiHeadDotProductAttention):
            args = (args[0], bool(args[1]) or not training, *args[2:])
        else:
            kwargs = kwargs | {switch: bool(kwargs.get(switch)) or not training}
        return call(*args, **kwargs)

    return nn.intercept_methods(set_switch)


def run(
    module: nn.Module, variables: Any, key: Any, has_key: bool, method: str, *inputs: Any
) -> tuple[Any, Any]:
    """A method's output, and `variables` with their next statistics. A `key` means training."""
    mutable = [name for name in variables if name != "params" and key is not None]
    with mode(key is not None, has_key):
        rngs = {} if key is None else {"dropout": key}
        output, changed = module.apply(
            variables, *inputs, method=method, mutable=mutable, rngs=rngs
        )
    return output, variables | jax.lax.stop_gradient(changed)
