"""PyTorch's default initial values, for every parameter whose initialiser a user did not name."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from emjax.agents.given import has_own_weights

Path = tuple[str, ...]

_REDRAWN = ("kernel", "bias", "embedding")


def pytorch_init(key: Array, params: Any, keep: Collection[Path] = ()) -> Any:
    """Redraws `params`: embeddings from N(0, 1), and weights and biases uniform in ±1/√fan-in.

    The arrays at or under the paths in `keep` stay as they are.
    """
    flat = traverse_util.flatten_dict(params)
    # One draw for all the arrays compiles many times faster than a draw each.
    sizes = [jnp.size(flat[path]) for path in sorted(flat)]
    noise = jax.random.uniform(key, (sum(sizes),), minval=np.nextafter(np.float32(-1), 0))
    for path, uniform in zip(sorted(flat), jnp.split(noise, np.cumsum(sizes)[:-1]), strict=True):
        if _is_kept(path, keep):
            continue
        uniform = uniform.reshape(jnp.shape(flat[path]))
        kernel = flat.get((*path[:-1], "kernel"))
        if path[-1] == "embedding":
            flat[path] = math.sqrt(2) * jax.scipy.special.erfinv(uniform)
        elif kernel is not None and path[-1] in ("kernel", "bias"):
            flat[path] = uniform / math.sqrt(math.prod(kernel.shape[:-1]))
    return {name: {} for name in params} | traverse_util.unflatten_dict(flat)


def with_scaled_embeddings(params: Any, scale: Any, keep: Collection[Path] = ()) -> Any:
    """`params` with every embedding multiplied by `scale`, but for those at the paths in `keep`."""

    def scaled(keys: Any, array: Array) -> Array:
        path = tuple(getattr(key, "key", None) for key in keys)
        return scale * array if path[-1] == "embedding" and not _is_kept(path, keep) else array

    return jax.tree.map_with_path(scaled, params)


def _is_kept(path: tuple[Any, ...], keep: Collection[Path]) -> bool:
    return any(path[: length + 1] in keep for length in range(len(path)))


@contextlib.contextmanager
def named_initialisers() -> Iterator[set[Path]]:
    """Gives a set, and fills it with the paths of the parameters that have a named initialiser.

    Those are found among the modules that run in this context. An NNX module counts as a whole.
    """
    paths: set[Path] = set()

    def note(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        module = context.module
        if module.scope is not None and has_own_weights(module):
            paths.add(("params", *module.path))
        elif module.scope is not None:
            named = {name for name in _REDRAWN if _is_named(module, name)}
            # A layer that is to start at zero must not get a random bias.
            named |= {"bias"} if "kernel" in named else set()
            paths.update(("params", *module.path, name) for name in named)
        return call(*args, **kwargs)

    with nn.intercept_methods(note):
        yield paths


def _is_named(module: nn.Module, parameter: str) -> bool:
    if getattr(module, "starts_as_in_pytorch", False):
        return False
    if not hasattr(module, f"{parameter}_init"):
        return not _from_flax(type(module))  # `self.param` always names its initialiser.
    # The parent counts too, because a cell hands its own defaults to the layers inside it.
    kinds = (kind for x in (module, module.parent) for kind in type(x).__mro__ if _from_flax(kind))
    fields = (x for kind in kinds for x in getattr(kind, "__dataclass_fields__", {}).values())
    defaults = (field.default for field in fields if field.name.endswith(f"{parameter}_init"))
    return not any(getattr(module, f"{parameter}_init") is default for default in defaults)


def _from_flax(kind: type) -> bool:
    return kind.__module__.startswith("flax.")
