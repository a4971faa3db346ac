"""Turns each agent into StableHLO, with its weights inside, for a batch of any size.

Flax modules are full of `len(x)`, which a symbolic size cannot give. So each function is traced for
one row, and `vmap` adds the axis of unknown size.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.api.exporting.calls import LISTEN, SPEAK, Calls
from emjax.api.trained import TrainedAgent, TrainedAgents, TrainedListener, TrainedSpeaker
from emjax.learners.cast import Cast, Networks
from emjax.support.errors import Error

_PLATFORMS = "cpu", "cuda", "rocm", "tpu"
_ROWS, _CANDIDATES = jax.export.symbolic_shape("n, k")


class Function(NamedTuple):
    """One exported function.

    Attributes:
        name: that of its file, without the suffix.
        gives: what its result is, in words.
        inputs: the names of its arguments.
    """

    name: str
    gives: str
    inputs: Sequence[str]
    exported: jax.export.Exported

    def serialized(self) -> bytes:
        return bytes(self.exported.serialize())


def functions_of(
    cast: Cast, params: Networks, calls: Calls, pair: TrainedAgents | None
) -> Iterator[Function]:
    """A function for each of the `calls`. Those of a loaded `pair` take what that pair takes."""
    calls = dict(calls)
    if pair is not None:
        yield from _of_pair(cast, params, calls, pair)
    for place in dict.fromkeys(place for place, _ in calls):
        methods = {method: shapes for (own, method), shapes in calls.items() if own == place}
        if LISTEN in methods:  # An agent outside the pair listens through its module's own call.
            methods["__call__"] = methods.pop(LISTEN)
        main = next((x for x in (SPEAK, "__call__") if x in methods), None)
        is_taken = pair is not None and place in _places_of(cast, params).values()
        for method, shapes in methods.items():
            suffix = "" if method == main and not is_taken else f".{method.strip('_()')}"
            yield _of_call(place + suffix, TrainedAgent(cast, params, place), method, shapes)


def _places_of(cast: Cast, params: Networks) -> dict[str, str]:
    return {role: cast.place_of(role, params) for role in cast.game.roles}


def _of_pair(cast: Cast, params: Networks, calls: Calls, pair: TrainedAgents) -> Iterator[Function]:
    """Takes the pair's usual calls out of `calls`. An agent in both roles has two files."""
    places, (speaker, listener) = _places_of(cast, params), pair
    names = places if len(set(places.values())) == len(places) else {x: x for x in places}
    calls.pop((places["speaker"], SPEAK), None)
    yield _of_speaker(names["speaker"], speaker)
    listened = calls.pop((places["listener"], LISTEN), None)
    if listener is None:
        return
    if listened and listener.is_paired and listened[0].shape[-1] == cast.message_shape[1]:
        yield from _of_listener(names["listener"], listener, cast.channel.continuous, *listened)
    elif inputs := listened or calls.pop((places["listener"], "__call__"), None):
        agent = TrainedAgent(cast, params, "listener")
        yield _of_call(names["listener"], agent, "__call__", inputs)


def _of_speaker(name: str, speaker: TrainedSpeaker) -> Function:
    form = speaker.forms.spoken
    objects = jax.ShapeDtypeStruct((_ROWS, *form.shape), form.dtype)
    say = _row_by_row(partial(speaker.messages_for, speaker.params))
    return _exported(name, "the message for each object", say, {"objects": objects})


def _of_listener(
    name: str, listener: TrainedListener, is_continuous: bool, message: Any, dealt: Any = None
) -> Iterator[Function]:
    """`message` and the `dealt` candidates are the shapes that it gets in the game."""
    forms, guess = listener.forms, partial(listener.apply, listener.params)
    messages = jax.ShapeDtypeStruct((_ROWS, *message.shape[1:]), np.float32)
    if not is_continuous:
        messages = jax.ShapeDtypeStruct(messages.shape[:2], np.int32)
    if not forms.chooses or (form := forms.heard) is None:
        answer = _row_by_row(lambda said: forms.answer(guess(said)))
        yield _exported(name, "what it understands of each message", answer, {"messages": messages})
        return

    def choose(said: Array, candidates: Array) -> Array:
        if not forms.scores_each_alone(listener.module):
            return forms.answer(guess(said[None], candidates))[0]
        return forms.answer(jax.vmap(lambda x: guess(said[None], x[None])[0, 0])(candidates))

    def both(count: Any) -> list[Function]:
        found = []
        for suffix, axis, rows in (("", 0, (_ROWS,)), (".shared", None, ())):
            candidates = jax.ShapeDtypeStruct((*rows, count, *form.shape), form.dtype)
            gives = "the index of each message's best candidate"
            gives += ", where all the messages have the same candidates" * (axis is None)
            inputs = {"messages": messages, "candidates": candidates}
            found.append(_exported(name + suffix, gives, jax.vmap(choose, (0, axis)), inputs))
        return found

    try:
        yield from both(_CANDIDATES)
    except Exception:  # A listener that needs to know their number can fail in almost any way.
        if dealt is None:
            raise
        yield from both(dealt.shape[1])


def _of_call(name: str, agent: TrainedAgent, method: str, inputs: Sequence[Any]) -> Function:
    """An array has a row for each round if it is as long as the first. Other values are fixed."""
    if method == SPEAK:
        call, gives = partial(agent.spoken, agent.params), "the message for each of `shown`"
        names = ["shown"]
    else:
        call = partial(agent.apply, agent.params, method=method)
        gives = f"what {type(agent.module).__name__}.{method} gives in testing"
        names = list(inspect.signature(getattr(agent.module, method)).parameters)
    names += [f"input_{number}" for number in range(len(names), len(inputs))]
    given = {n: x for n, x in zip(names, inputs, strict=False) if _are_arrays(x)}
    leaves = jax.tree.leaves(given)
    rounds = next((x.shape[0] for x in leaves if x.shape), None)

    def has_rows(array: Any) -> bool:
        return array.shape[:1] == (rounds,)

    def with_any_rows(x: Any) -> Any:
        return jax.ShapeDtypeStruct((_ROWS, *x.shape[1:]), x.dtype) if has_rows(x) else x

    def on_arrays(*arrays: Array) -> Any:
        arrays_by_name = jax.tree.unflatten(jax.tree.structure(given), arrays)
        return _plain(call(*map(arrays_by_name.get, names, inputs)))

    def function(*arguments: Any) -> Any:
        arrays = jax.tree.leaves(dict(zip(given, arguments, strict=True)))
        return _row_by_row(on_arrays, list(map(has_rows, leaves)))(*arrays)

    shapes = {n: _plain(jax.tree.map(with_any_rows, x)) for n, x in given.items()}
    return _exported(name, gives, function, shapes)


def _are_arrays(tree: Any) -> bool:
    return all(isinstance(x, jax.ShapeDtypeStruct) for x in jax.tree.leaves(tree))


def _plain(tree: Any) -> Any:
    """`tree`, with a tuple in place of any class that a program without emjax would not know."""
    if type(tree) is dict:
        return {name: _plain(x) for name, x in tree.items()}
    if tree is None or jax.tree_util.all_leaves([tree]):
        return tree
    return tuple(map(_plain, jax.tree.leaves(tree, is_leaf=lambda x: x is not tree)))


def _row_by_row(function: Callable[..., Any], have_rows: Sequence[bool] = (True,)) -> Any:
    """`function` of a whole batch, as the result of calling it on each batch of one row."""

    def of_one(*arrays: Array) -> Any:
        batch = (x[None] if has else x for x, has in zip(arrays, have_rows, strict=True))
        return jax.tree.map(lambda x: x[0] if jnp.shape(x)[:1] == (1,) else x, function(*batch))

    return (
        jax.vmap(of_one, [0 if has else None for has in have_rows]) if any(have_rows) else function
    )


def _exported(
    name: str, gives: str, function: Callable[..., Any], inputs: Mapping[str, Any]
) -> Function:
    try:
        with _without_source_paths():
            exported = jax.export.export(jax.jit(function), platforms=_PLATFORMS)(*inputs.values())
    except (NotImplementedError, ValueError) as error:  # Such as for a call back into Python.
        raise Error(f"JAX cannot export {name}: {str(error).splitlines()[0]}") from error
    return Function(name, gives, list(inputs), exported)


@contextlib.contextmanager
def _without_source_paths() -> Iterator[None]:
    """JAX would write the path of each file of source code into what is meant to be handed on."""
    before = getattr(jax.config, option := "jax_traceback_in_locations_limit")
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)
