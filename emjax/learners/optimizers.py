"""Optimisers by name, with PyTorch's constants."""

from functools import partial
from typing import Any

import optax
from flax import struct

Networks = dict[str, Any]
"""Something for each network: "speaker", "listener" and perhaps "perception"."""

_RMSPROP = partial(optax.rmsprop, decay=0.99, eps=1e-8, eps_in_sqrt=False)


class Optimizer(struct.PyTreeNode):
    """Each network has a state of its own, so that one can be trained or replaced alone."""

    name: str = struct.field(pytree_node=False)
    learning_rate: float

    @property
    def _transformation(self) -> optax.GradientTransformation:
        """Built inside the step, so that the learning rate can be traced."""
        make = {"adam": optax.adam, "rmsprop": _RMSPROP, "sgd": optax.sgd}[self.name]
        # One long vector compiles sooner, and runs faster, than many short ones.
        return optax.flatten(make(self.learning_rate))

    def init(self, params: Networks) -> Networks:
        return {name: self._transformation.init(own) for name, own in params.items()}

    def descend(self, params: Networks, state: Networks, grads: Networks) -> tuple[Networks, ...]:
        """Updates the networks that have `grads`, and returns all the parameters and states."""
        params, state = dict(params), dict(state)
        for name, own in grads.items():
            updates, state[name] = self._transformation.update(own, state[name])
            params[name] = optax.apply_updates(params[name], updates)
        return params, state
