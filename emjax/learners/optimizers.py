"""One step of each agent's optax transformation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from emjax.learners.cast import Cast, Networks
from emjax.support.errors import Error


class Flattened(optax.GradientTransformationExtraArgs):
    """`optax.flatten` of a transformation that would give the same updates without it.

    On a CPU one long vector compiles sooner, and runs faster, than many short ones, and checkpoints
    hold that vector. On an accelerator the copying costs more than it saves.
    """

    inner: optax.GradientTransformation

    @classmethod
    def of(cls, inner: optax.GradientTransformation) -> "Flattened":
        flattened = cls(*optax.flatten(inner))
        flattened.inner = inner
        return flattened


def trainable(params: Networks) -> Networks:
    """The part of each agent's variables that gets gradients, without its running statistics."""
    return {name: variables.get("params", {}) for name, variables in params.items()}


def with_trainable(params: Networks, weights: Networks) -> Networks:
    """`params`, with `weights` in place of what `trainable` gives for those networks."""
    return params | {name: params[name] | {"params": own} for name, own in weights.items() if own}


def statistics(params: Networks) -> Networks:
    """The rest of each agent's variables."""
    return {
        name: {collection: x for collection, x in variables.items() if collection != "params"}
        for name, variables in params.items()
    }


@dataclass(frozen=True)
class Optimizers:
    """Each agent has an optimiser state of its own, so that it can be trained or replaced alone."""

    cast: Cast
    transformations: Mapping[str, optax.GradientTransformation]

    @classmethod
    def of(cls, cast: Cast, given: Any) -> "Optimizers":
        """`given` is one transformation, or a dict of them by name or by role.

        What goes with the speaker takes the speaker's, unless it has its own.
        """
        if not isinstance(given, Mapping):
            given = dict.fromkeys(cast.modules, given)
        each = {cast.name_of(agent): transformation for agent, transformation in given.items()}
        if lacking := [x for x in cast.modules if x not in each and x not in cast.with_speaker]:
            raise Error(
                f"A dict of transformations needs one for {' and '.join(map(repr, lacking))}."
            )
        return cls(cast, dict.fromkeys(cast.with_speaker, each[cast.first]) | each)

    def _of(self, place: str) -> optax.GradientTransformation:
        return self.transformations[self.cast.name_of(place)]

    def unflattened(self) -> dict[str, optax.GradientTransformation]:
        """These transformations, each with a state for every array where it was `Flattened`."""
        items = self.transformations.items()
        return {name: x.inner if isinstance(x, Flattened) else x for name, x in items}

    def init(self, params: Networks) -> Networks:
        return {name: self._of(name).init(own) if own else () for name, own in params.items()}

    def descend(
        self, params: Networks, state: Networks, grads: Networks, new_statistics: Networks
    ) -> tuple[Networks, Networks]:
        """Updates the networks that have `grads`, and returns all the variables and states."""
        params, state = dict(params), dict(state)
        for name in (name for name, own in grads.items() if own):
            params[name], state[name] = _descend(
                self._of(name), params[name], state[name], grads[name], new_statistics[name]
            )
        return params, state


def _descend(
    transformation: optax.GradientTransformation, variables: Any, state: Any, grads: Any, new: Any
) -> tuple[Any, Any]:
    """The transformation sees all the `variables`, but its updates reach only their "params"."""
    old = {collection: variables[collection] for collection in new}
    whole = {"params": grads} | jax.tree.map(jnp.zeros_like, old)
    updates, state = transformation.update(whole, state, variables)
    if new:  # A frozen network keeps its running statistics too.
        moved = jnp.stack([jnp.any(x != 0) for x in jax.tree.leaves(updates["params"])]).any()
        new = jax.tree.map(lambda x, y: jnp.where(moved, x, y), new, old)
    return {"params": optax.apply_updates(variables["params"], updates["params"])} | new, state
