"""Runs an NNX module as a Linen module, whose variables are arguments and not attributes."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import nnx, traverse_util
from jax import Array
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from emjax.support.digests import UNDIGESTED
from emjax.support.errors import Error

ByPath = dict[tuple[str, ...], Any]
"""Arrays by their collection, which is followed by the names that lead to them."""


@dataclass(frozen=True, eq=False)
class Blueprint:
    """An NNX module, apart from the values of its variables.

    Attributes:
        example: an instance, which is never changed.
        make: gives another instance, or is None if every run starts with the example's weights.
        layers: what sets this module apart from others of its class, for digests.
    """

    example: nnx.Module
    make: Callable[[], nnx.Module] | None = field(metadata=UNDIGESTED)
    layers: list[Any]

    @classmethod
    def of(cls, example: nnx.Module, make: Callable[[], nnx.Module] | None) -> "Blueprint":
        return cls(example, make, list(_layers(example)))

    @classmethod
    def of_bridge(cls, bridge: nnx.bridge.ToLinen) -> "Blueprint":
        def make() -> nnx.Module:
            rngs = {} if bridge.skip_rng else {"rngs": nnx.Rngs(0)}
            return bridge.nnx_class(*bridge.args, **{**bridge.kwargs, **rngs})

        return cls.of(make(), make)

    @property
    def has_dropout(self) -> bool:
        return any(isinstance(x, nnx.Dropout) for _, x in nnx.iter_graph(self.example))

    @functools.cached_property
    def draw(self) -> Callable[[Array], ByPath]:
        """A function that gives what `make` would, if a key were mixed into every seed it uses.

        So the module keeps its own initialisers, and any weights that it loads. Ask for this
        outside any Linen method, which would adopt the other modules that `make` may construct.
        """
        if (make := self.make) is None:
            return lambda key: _values(self.example)
        salt = jax.ShapeDtypeStruct((), jnp.uint32)
        closed, shapes = jax.make_jaxpr(lambda salt: _values(make()), return_shape=True)(salt)
        equations = [_salted(x, closed.jaxpr.invars[0]) for x in closed.jaxpr.eqns]
        jaxpr = closed.jaxpr.replace(eqns=equations)
        is_drawn = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][0]
        if closed.consts and not is_drawn and any(path[0] == "params" for path in shapes):
            raise Error(
                f"Every seed would start with the same weights of {type(self.example).__name__}, "
                "since they were made beforehand. Make the module, with its nnx.Rngs, inside the "
                "hook that gives it, or give nnx.bridge.to_linen(its class, its arguments). To "
                "start from these very weights, give agents.Pretrained(module)."
            )
        arrays = core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr, closed.consts))
        structure = jax.tree.structure(shapes)
        return lambda key: jax.tree.unflatten(structure, arrays(jax.random.bits(key)))

    def with_values(self, values: ByPath, key: Array | None) -> nnx.Module:
        """A new instance. It is in testing mode, unless it has a `key` for its random streams."""
        module = nnx.clone(self.example)
        streams = jax.random.key(0) if key is None else key
        for number, (path, node) in enumerate(list(nnx.iter_graph(module))):
            if isinstance(node, nnx.RngKey):
                node.set_value(jax.random.split(jax.random.fold_in(streams, number), node.shape))
            elif _is_stored(node):
                node.set_value(values[_place(path, node)])
            elif isinstance(node, nnx.Dropout) and key is None:
                node.rate = 0.0  # This holds even if its call says `deterministic=False`.
            elif isinstance(node, nnx.Dropout) and node.rngs is None:
                node.rngs = nnx.Rngs(jax.random.fold_in(streams, number)).default
            elif isinstance(node, nnx.MultiHeadAttention) and key is None:
                node.dropout_rate = 0.0
            if getattr(node, "deterministic", False) is None:
                node.deterministic = False
        if key is None:
            module.eval()
        return module

    def call(self, host: nn.Module, method: Any, *inputs: Any, **keywords: Any) -> Any:
        """Calls a `method`, or one with that name. The Linen module `host` has the variables."""
        if host.is_initializing() and not _held_by(host):
            _put(host, self.draw(host.make_rng("params")))
        key = host.make_rng("dropout") if host.has_rng("dropout") else None
        module = self.with_values(held := _held_by(host), key)
        before = _values(module)
        function = getattr(type(module), method) if isinstance(method, str) else method
        output = function(module, *inputs, **keywords)
        changed = {x: new for x, new in _values(module).items() if new is not before.get(x)}
        if key is not None:
            _put(host, {x: new for x, new in changed.items() if x in held and x[0] != "params"})
        elif any(path[0] == "batch_stats" for path in changed):
            raise Error(
                f"{type(module).__name__} changes its running statistics in testing. Leave out "
                "`use_running_average` where it calls its batch norm, and emjax will set that."
            )
        return output


class FromNNX(nn.Module):
    """The Linen form of an NNX module. `linen_form` makes a subclass that has its methods.

    Attributes:
        vocab_size, message_length: those of a speaker, and otherwise 0.
    """

    blueprint: Blueprint
    vocab_size: int
    message_length: int

    @nn.nowrap
    def to_nnx(self, variables: Any) -> nnx.Module:
        """The NNX module with these variables, in testing mode."""
        return self.blueprint.with_values(traverse_util.flatten_dict(variables), None)


def linen_form(blueprint: Blueprint) -> FromNNX:
    example = blueprint.example
    sizes = (getattr(example, name, 0) for name in ("vocab_size", "message_length"))
    return _linen_class(type(example))(blueprint, *sizes)


@functools.cache
def _linen_class(kind: type) -> type[FromNNX]:
    """Each class in the hierarchy of `kind` gets a counterpart, so that overrides stay visible."""
    linen_class: Any = FromNNX
    for own in (x for x in reversed(kind.__mro__) if x not in nnx.Module.__mro__):
        methods = {
            name: _passing_on(name, method)
            for name, method in vars(own).items()
            if callable(method) and not isinstance(method, type)
            if name == "__call__" or not (name.startswith("_") or hasattr(FromNNX, name))
        }
        linen_class = type(own.__name__, (linen_class,), methods)
    return linen_class


def _passing_on(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method, updated=())
    def call(self: FromNNX, *inputs: Any, **keywords: Any) -> Any:
        return self.blueprint.call(self, name, *inputs, **keywords)

    return call


def _salted(equation: Any, salt: Any) -> Any:
    """An equation that makes a key from a seed, changed to mix the variable `salt` in first."""
    if equation.primitive.name != "random_seed":
        return equation

    @jax.jit
    def mixed(seed: Array, salt: Array) -> Array:
        return equation.primitive.bind(seed ^ salt.astype(seed.dtype), **equation.params)

    inputs = [*equation.invars, salt]
    shapes = (jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in inputs)
    (call,) = jax.make_jaxpr(mixed)(*shapes).jaxpr.eqns
    return call.replace(invars=inputs, outvars=equation.outvars)


def _is_stored(node: Any) -> bool:
    """Random streams are not, since each call gets a key."""
    is_state = isinstance(node, nnx.Variable) and not isinstance(node, nnx.RngState)
    return is_state and node.get_raw_value() is not None


def _place(path: tuple[Any, ...], variable: nnx.Variable) -> tuple[str, ...]:
    kinds = {nnx.Param: "params", nnx.BatchStat: "batch_stats", nnx.Variable: "state"}
    return next(x for kind, x in kinds.items() if isinstance(variable, kind)), *map(str, path)


def _values(module: nnx.Module) -> ByPath:
    stored = ((path, x) for path, x in nnx.iter_graph(module) if _is_stored(x))
    return {_place(path, x): x.get_raw_value() for path, x in stored}


def _held_by(host: nn.Module) -> ByPath:
    return traverse_util.flatten_dict(dict(host.variables))


def _put(host: nn.Module, values: ByPath) -> None:
    arrays = {path: jnp.asarray(x) for path, x in values.items()}
    for collection, tree in traverse_util.unflatten_dict(arrays).items():
        for name, value in tree.items():
            host.put_variable(collection, name, value)


def _layers(module: nnx.Module) -> Iterator[Any]:
    for path, node in nnx.iter_graph(module):
        if _is_stored(node):
            yield path, jnp.shape(node.get_raw_value())
        elif isinstance(node, nnx.Module):
            yield path, type(node).__name__, {n: x for n, x in vars(node).items() if n[0] != "_"}
