"""The names of checkpoints and of their arrays, which differ from the state's only here."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.store import migrations
from emjax.store.editions import Editions
from emjax.sweep.recording import Position

_POSITION = re.compile(r"phase(\d+)_step(\d+)")
_TOTALS = "totals."

# An array is named by its path in the state, except for these, whose names format 1 fixed.
_RENAMED = {
    r"\.terms\.speaker_loss\.reinforce$": ".average_reward",
    r"\.terms\.speaker_loss\.kl\.": ".ema_speaker.",
    r"\.split\.holdout\.rows$": ".split.holdout",
    r"\.split\.holdout\.size$": ".split.holdout_size",
}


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


class Naming(NamedTuple):
    """How one work directory names the arrays of a state.

    Attributes:
        editions: of the curves, whose running totals are part of a state.
        legacy: that of its manifest.
    """

    editions: Editions
    legacy: Mapping[str, Any]

    def arrays(self, state: Any) -> dict[str, Any]:
        return self.editions.stored(as_arrays(state), _TOTALS)

    def state(self, stored: Mapping[str, np.ndarray], shape: Any) -> Any:
        """The state of several runs, from their `stored` arrays. `shape` is the state of one."""
        arrays, expected = self.editions.current(stored, _TOTALS), as_arrays(shape)
        if gone := [name for name in arrays if ".params." in name and name not in expected]:
            raise Misfit(f"it has {gone[0]}, which the experiment lacks")
        leaves = []
        for name, leaf in expected.items():
            array = migrations.array(arrays, name, leaf.shape, self.legacy)
            if array is None and name.startswith(_TOTALS):  # A new curve has no value yet.
                array = np.full(len(arrays["steps"]), np.nan, np.float32)
            if array is None:
                raise Misfit(f"it lacks {name}")
            if array.shape[1:] != leaf.shape:
                shapes = f"{list(array.shape[1:])}, and the experiment needs {list(leaf.shape)}"
                raise Misfit(f"its {name} has the shape {shapes}")
            leaves.append(array)
        return jax.tree.unflatten(jax.tree.structure(shape), leaves)
