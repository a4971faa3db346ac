"""Says in words, and as JSON, how the exported functions are called."""

from collections.abc import Sequence
from typing import Any

import jax

from emjax.api.exporting.functions import Function
from emjax.api.trained import TrainedAgents
from emjax.learners.cast import Cast
from emjax.learners.play import Agents

_IN_WORDS, _ZEROS = "{dtype} {shape}", 'np.zeros({shape}, "{dtype}")'


def described(function: Function) -> dict[str, Any]:
    """Its file, and the types and shapes of its arguments and of its result."""
    exported, inputs = function.exported, _arguments(function, _IN_WORDS)
    return {
        "file": f"{function.name}.stablehlo",
        "inputs": inputs,
        "takes": " and ".join(f"`{name}` as {x}" for name, x in inputs.items()) or "nothing",
        "returns": _written(_IN_WORDS, jax.tree.unflatten(exported.out_tree, exported.out_avals)),
        "gives": function.gives,
    }


def _written(form: str, tree: Any) -> str:
    """A tree of arrays as text, with each array's `dtype` and `shape` put into `form`."""
    if isinstance(tree, tuple):
        return f"({', '.join(_written(form, x) for x in tree)}{',' * (len(tree) == 1)})"
    if isinstance(tree, dict):
        return f"{{{', '.join(f'{name!r}: {_written(form, x)}' for name, x in tree.items())}}}"
    if tree is None:
        return "None"
    return form.format(dtype=tree.dtype, shape=f"[{', '.join(map(str, tree.shape))}]")


def _arguments(function: Function, form: str) -> dict[str, str]:
    arguments, _ = jax.tree.unflatten(function.exported.in_tree, function.exported.in_avals)
    return {name: _written(form, x) for name, x in zip(function.inputs, arguments, strict=True)}


def example(functions: Sequence[Function]) -> str:
    """Python code that calls each function on zeros."""
    lines = ["n, k = 3, 5"]
    for function in functions:
        lines += ["", *(f"{name} = {x}" for name, x in _arguments(function, _ZEROS).items())]
        lines.append(f'print(load("{function.name}")({", ".join(function.inputs)}))')
    return "\n".join(lines)


def explanation(cast: Cast, pair: TrainedAgents | None) -> str:
    """What the inputs mean in this game."""
    if pair is not None:
        return f"An object is {pair.speaker.forms.spoken.about}."
    rules: Any = cast.game
    players = ", ".join(f"{role!r} by {cast.roles[role]}" for role in rules.roles)
    return f"The environment's agents are played in this order: {players}.\n\n" + (
        rules.unrolling(Agents(cast, {})).explanation()
    )
