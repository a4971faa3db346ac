"""The forms in which a user may give an agent: as a Linen or an NNX module, or with its weights."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax.numpy as jnp
from flax import traverse_util

from emjax.support.checks import describe
from emjax.support.digests import UNDIGESTED
from emjax.support.errors import Error

if TYPE_CHECKING:
    from emjax.agents.nnx_modules import Blueprint


@dataclass(frozen=True, eq=False)
class Pretrained:
    """An agent that starts with given weights, in every run and in every generation.

    Attributes:
        module: its Flax module.
        variables: some or all of its Flax variables, as in {"params": {"encoder": ...}}. The rest
            are drawn as usual. An NNX module may do without, and then keeps all that it has.
    """

    module: Any
    variables: Any = field(default=None, repr=False, metadata=UNDIGESTED)

    def __post_init__(self) -> None:
        given = self.variables
        is_tree = isinstance(given, Mapping) and all(isinstance(x, Mapping) for x in given.values())
        if not (is_tree and given) and not (given is None and has_own_weights(self.module)):
            raise Error(
                'agents.Pretrained takes a module and its Flax variables, as {"params": {...}}. '
                f"The variables are {describe(given)}."
            )

    def over(self, name: str, fresh: Mapping[str, Any]) -> dict[str, Any]:
        """The `fresh` variables of the agent `name`, with the given ones in their places."""
        arrays = traverse_util.flatten_dict(fresh)
        for path, given in traverse_util.flatten_dict(self.variables or {}).items():
            what = f"The pretrained agent {name!r} is given {'/'.join(map(str, path))}"
            if path not in arrays:
                known = ", ".join(dict.fromkeys("/".join(x[:2]) for x in arrays))
                raise Error(
                    f"{what}, which it lacks. It has {known or 'none, as nothing calls it'}."
                )
            if jnp.shape(given) != arrays[path].shape:
                shapes = f"{list(jnp.shape(given))}, and needs {list(arrays[path].shape)}"
                raise Error(f"{what} in the shape {shapes}.")
            arrays[path] = jnp.asarray(given, arrays[path].dtype)
        return traverse_util.unflatten_dict(arrays)


def module_of(agent: Any) -> Any:
    return agent.module if isinstance(agent, Pretrained) else agent


def as_linen(value: Any, make: Callable[[], Any]) -> Any:
    """`value`, with the Linen form of each NNX module in it. `make` gives the same value anew.

    It looks into dicts, and into the fields of Linen modules. Any other value stays as it is.
    """
    if isinstance(value, Pretrained):
        if value.variables is None and _is_nnx(value.module):
            return replace(value, module=_linen_form(value.module, None))
        return replace(value, module=as_linen(value.module, lambda: make().module))
    if _is_nnx(value) or is_bridge(value):
        return _linen_form(value, make)
    if not _nnx() or not isinstance(value, dict | nn.Module):
        return value
    parts = _parts_of(value)
    found = {n: as_linen(x, lambda n=n: _parts_of(make())[n]) for n, x in parts.items()}  # type: ignore[misc]
    if not (changed := {name: x for name, x in found.items() if x is not parts[name]}):
        return value
    return value | changed if isinstance(value, dict) else value.clone(**changed)


def _parts_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    return {x.name: getattr(value, x.name) for x in fields(value) if x.name != "parent"}


def _linen_form(module: Any, make: Callable[[], Any] | None) -> nn.Module:
    from emjax.agents.nnx_modules import Blueprint, linen_form

    return linen_form(blueprint_of(module) if is_bridge(module) else Blueprint.of(module, make))


def prepare_draws(value: Any) -> None:
    """Has each NNX module in a result of `as_linen` work out how its first weights are drawn."""
    if has_own_weights(module := module_of(value)):
        _ = blueprint_of(module).draw
    elif _nnx() and isinstance(module, dict | nn.Module):
        for part in _parts_of(module).values():
            prepare_draws(part)


def _nnx() -> Any:
    """NNX takes long to import, and a program that has not imported it has no module of it."""
    return sys.modules.get("flax.nnx")


def _is_nnx(module: Any) -> bool:
    return bool(_nnx()) and isinstance(module, _nnx().Module)


def is_bridge(module: Any) -> bool:
    """Whether it is an NNX module inside Flax's own bridge to Linen."""
    return bool(_nnx()) and isinstance(module, _nnx().bridge.ToLinen)


def has_own_weights(module: Any) -> bool:
    """Whether it is an NNX module, in any form. Its constructor then decides its first weights."""
    if not _nnx():
        return False
    from emjax.agents.nnx_modules import FromNNX

    return _is_nnx(module) or is_bridge(module) or isinstance(module, FromNNX)


def blueprint_of(layer: nn.Module) -> "Blueprint":
    """That of a Linen module that `has_own_weights`."""
    from emjax.agents.nnx_modules import Blueprint

    return Blueprint.of_bridge(layer) if is_bridge(layer) else layer.blueprint  # type: ignore[arg-type]
