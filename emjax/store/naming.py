"""The names of checkpoints and of their arrays, which differ from the state's only here."""

import re
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from emjax.sweep.recording import Position

_POSITION = re.compile(r"phase(\d+)_step(\d+)")

# An array is named by its path in the state, except for these, whose names format 1 fixed.
_RENAMED = {
    r"\.terms\.speaker_loss\.reinforce$": ".average_reward",
    r"\.terms\.speaker_loss\.kl\.": ".ema_speaker.",
    r"\.split\.holdout\.rows$": ".split.holdout",
    r"\.split\.holdout\.size$": ".split.holdout_size",
}
# These hold a set of objects. The first release gave them less room where meanings repeat.
_SETS = re.compile(r"\.(split\.train\.rows|split\.holdout|lesson\.rows\.\d|exam)$")


class Misfit(Exception):
    """A whole checkpoint holds another state than the one that was expected."""


def name_of(position: Position) -> str:
    return f"phase{position.phase}_step{position.step}"


def positions_among(names: Iterable[str]) -> list[Position]:
    """The positions that any of `names` stand for, oldest first."""
    found = map(_POSITION.fullmatch, names)
    return sorted(Position(int(match[1]), int(match[2])) for match in found if match)


def as_arrays(state: Any) -> dict[str, Any]:
    """The arrays of `state` by their stored names, in the order of its leaves."""
    arrays = {}
    for path, array in jax.tree.leaves_with_path(state):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        for pattern, stored in _RENAMED.items():
            name = re.sub(pattern, stored, name)
        arrays[name] = array
    return arrays


def as_state(arrays: dict[str, np.ndarray], shape: Any) -> Any:
    """The state of several runs, from their stored `arrays`. `shape` is the state of one."""
    expected = as_arrays(shape)
    if gone := [name for name in arrays if ".params." in name and name not in expected]:
        raise Misfit(f"it has {gone[0]}, which the experiment lacks")
    leaves = []
    for name, leaf in expected.items():
        array = _found(arrays, name, leaf)
        if array.shape[1:] != leaf.shape:
            shapes = f"{list(array.shape[1:])}, and the experiment needs {list(leaf.shape)}"
            raise Misfit(f"its {name} has the shape {shapes}")
        leaves.append(array)
    return jax.tree.unflatten(jax.tree.structure(shape), leaves)


def _found(arrays: dict[str, np.ndarray], name: str, leaf: Any) -> np.ndarray:
    """The array `name`, or what stands for it in a checkpoint that was made without it."""
    first_release = not any(stored.endswith(".holdout_size") for stored in arrays)
    if name in arrays:
        array = arrays[name]
        if first_release and _SETS.search(name) and array.shape[1] < leaf.shape[0]:
            return array[:, np.arange(leaf.shape[0]) % array.shape[1]]
        return array
    runs = len(arrays["steps"])
    if name.startswith("totals."):  # A new curve has no value until its next point.
        return np.full(runs, np.nan, np.float32)
    if first_release and name.endswith(".holdout_size"):
        return np.full(runs, arrays[name.removesuffix("_size")].shape[1], np.int32)
    shared = name.removesuffix(".terms.listener_loss") + ".average_reward"
    if first_release and shared in arrays:  # Both agents had one baseline.
        return arrays[shared]
    raise Misfit(f"it lacks {name}")
