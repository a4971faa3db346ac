"""The agents that a group keeps for good: at the end of each generation, and with --keep_every."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from emjax.store.naming import Misfit, Naming, as_arrays, name_of, positions_among
from emjax.store.outcome import DAMAGE
from emjax.support import files
from emjax.support.errors import Error
from emjax.sweep.recording import Position

_ONLY_FOR_TRAINING = re.compile(r"learner\.(opt_state|ema_speaker)\.")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with files.replacing(path) as file:
        np.savez(file.buffer, allow_pickle=False, **arrays)


def read_arrays(path: Path, shapes: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """NumPy stores a type such as bfloat16 as raw bytes, so that comes from `shapes`."""
    with files.reading(path):
        content = path.read_bytes()
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            arrays = dict(stored)
    except DAMAGE as error:
        raise Error(f"{path} cannot be read: {files.reason(error)}. It is damaged.") from error
    raw = (name for name, x in arrays.items() if x.dtype.kind == "V" and name in shapes)
    return arrays | {name: arrays[name].view(shapes[name].dtype) for name in raw}


class KeptAgents:
    """Each file has the arrays of a checkpoint, less the large ones that only training needs."""

    def __init__(self, folder: Path, naming: Naming) -> None:
        self._folder, self._naming = folder, naming

    def _path(self, position: Position) -> Path:
        return self._folder / f"{name_of(position)}.npz"

    def positions(self) -> list[Position]:
        """Oldest first."""
        paths = files.entries(self._folder)
        return positions_among(path.stem for path in paths if path.suffix == ".npz")

    def save(self, position: Position, state: Any) -> None:
        arrays = self._naming.arrays(state).items()
        kept = {name: x for name, x in arrays if not _ONLY_FOR_TRAINING.match(name)}
        write_arrays(self._path(position), kept)

    def read(self, position: Position, shape: Any) -> Any:
        """The state [runs, ...], with zeros for what was left out. `shape` is that of one run."""
        expected = as_arrays(shape)
        arrays = read_arrays(self._path(position), expected)
        for name in filter(_ONLY_FOR_TRAINING.match, expected):
            zero = np.zeros((), expected[name].dtype)
            arrays[name] = np.broadcast_to(zero, (len(arrays["steps"]), *expected[name].shape))
        try:
            return self._naming.state(arrays, shape)
        except Misfit as error:
            raise Error(
                f"{self._path(position)} was made by other code: {error}. Put the experiment's "
                "class back as it was."
            ) from None
