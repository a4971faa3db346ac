"""A group's Orbax checkpoints: the newest two, each with a checksum."""

import contextlib
import json
import re
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from emjax.store.naming import Misfit, Naming, name_of, positions_among
from emjax.store.orbax_io import checkpointer_of
from emjax.support import files
from emjax.support.errors import Error
from emjax.sweep.recording import Position

_KEPT = 2
_COMMITTED = "commit_success.txt"  # a bucket cannot rename a folder, so Orbax writes this last
_STATUS = re.compile(r"([A-Z_]{6,}): ")  # TensorStore starts the text of a ValueError with one.
_WRONG_BYTES = ("DATA_LOSS", "FAILED_PRECONDITION", "INVALID_ARGUMENT", "NOT_FOUND", "OUT_OF_RANGE")


class Checkpoint(NamedTuple):
    position: Position
    state: Any  # NumPy arrays [runs, ...]
    curve_bytes: int  # how much of the group's curve log goes with this state


class Checkpoints:
    def __init__(self, folder: Path, naming: Naming) -> None:
        self._in_bucket, self._naming = files.in_bucket(folder), naming
        self._folder = folder if self._in_bucket else folder.absolute()

    def _path(self, position: Position) -> Path:
        return self._folder / name_of(position)

    def positions(self) -> list[Position]:
        """Oldest first. Orbax gives a checkpoint its name only once it is whole."""
        entries = files.entries(self._folder)
        whole = (p for p in entries if not self._in_bucket or (p / _COMMITTED).exists())
        return positions_among(path.name for path in whole)

    def save(self, checkpoint: Checkpoint) -> None:
        """The older checkpoints stay until this one has been read back whole."""
        arrays = self._naming.arrays(checkpoint.state)
        arrays["curve_bytes"] = np.array([checkpoint.curve_bytes])
        arrays["checksum"] = np.array([_checksum(arrays)])
        path = self._path(checkpoint.position)
        # TensorStore reports a full disk as a ValueError.
        with files.writing(path, ValueError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                with checkpointer_of(path) as checkpointer:
                    checkpointer.save(path, arrays)
                self._check_saved(checkpoint.position)
                self._retire_oldest()
            finally:
                self._clear_leftovers()

    def _check_saved(self, position: Position) -> None:
        try:
            _read_twice(self._path(position))
        except _Damaged as error:
            self._retire(position, files.PARTIAL)
            raise Error(
                f"The checkpoint {self._path(position)} was not written whole ({error}). What was "
                "saved before is intact, and the same command resumes from there."
            ) from error

    def _retire_oldest(self) -> None:
        """Call this only once the newest has been read whole."""
        for old in self.positions()[:-_KEPT]:
            self._retire(old, files.PARTIAL)

    def _clear_leftovers(self) -> None:
        """Deletes what was retired, and what a save that failed has left."""
        kept = set(map(self._path, self.positions()))
        for path in files.entries(self._folder):
            if self._in_bucket and path not in kept:
                cast(Any, path).rmtree()
            elif path.suffix == files.PARTIAL or ".orbax-checkpoint-tmp" in path.name:
                shutil.rmtree(path, ignore_errors=True)

    def _retire(self, position: Position, suffix: str) -> None:
        """One step makes it no checkpoint, so that a kill cannot leave half of one behind."""
        if self._in_bucket:
            (self._path(position) / _COMMITTED).unlink()
        else:
            shutil.rmtree(aside := self._path(position).with_suffix(suffix), ignore_errors=True)
            self._path(position).rename(aside)

    def restore(
        self, shape_of: Callable[[int], Any], warn: Callable[[str], None]
    ) -> Checkpoint | None:
        """The newest good checkpoint, or None if none was saved. Changes nothing on disk.

        `shape_of(phase)` gives the tree of one run's state.
        """
        problems = []
        for position in reversed(self.positions()):
            shape, path = shape_of(position.phase), self._path(position)
            try:
                arrays = _read_twice(path)
                checkpoint = Checkpoint(
                    position, self._naming.state(arrays, shape), arrays["curve_bytes"].item()
                )
            except Misfit as error:
                raise Error(
                    f"The checkpoint {path} is whole, but was made by other code: {error}. Put the "
                    "experiment's class back as it was, or train afresh with --restart."
                ) from None
            except _Damaged as error:
                problems.append(f"{path} is damaged ({error}).")
                continue
            for problem in problems:
                warn(f"The checkpoint {problem} Using the one at step {position.step:,}.")
            return checkpoint
        if problems:
            raise Error(
                f"The checkpoint {' '.join(problems)} There is no older one. Restore it from a "
                f"backup, or delete {self._folder} to train its runs again from the start."
            )
        return None

    def resume_from(self, position: Position) -> None:
        """Clears what a kill left, and renames the damaged checkpoints that `restore` skipped."""
        with files.writing(self._folder):
            for later in self.positions():
                if later > position:
                    self._retire(later, ".damaged")
            self._retire_oldest()
            self._clear_leftovers()


class _Damaged(Exception):
    """A checkpoint's bytes are wrong, or some of its files are gone."""


def _read_twice(path: Path) -> dict[str, np.ndarray]:
    """A read that fails for a moment can look like damage. Only damage is there the second time."""
    with contextlib.suppress(_Damaged):
        return _read(path)
    with files.reading(path):  # Orbax takes some files that it may not read for missing ones.
        _open_every_file(path)
    return _read(path)


def _open_every_file(folder: Path) -> None:
    for path in files.entries(folder):
        if path.is_dir():
            _open_every_file(path)
        else:
            with path.open("rb") as file:
                file.read(1)


def _read(path: Path) -> dict[str, np.ndarray]:
    with checkpointer_of(path) as checkpointer:
        try:
            arrays = checkpointer.restore(path)
        except Exception as error:
            cause = _root_cause(error)
            if _shows_damage(cause):
                raise _Damaged(files.reason(cause)) from error
            if isinstance(cause, files.failures(path)) or _STATUS.match(str(cause)):
                raise Error(
                    f"Could not read {path}: {files.reason(cause)}. Nothing was changed."
                ) from error
            raise
    if "checksum" not in arrays or arrays.pop("checksum").item() != _checksum(arrays):
        raise _Damaged("its checksum does not match")
    return arrays


def _root_cause(error: Exception) -> Exception:
    """Orbax wraps what goes wrong with an array in a plain `Exception`."""
    while type(error) is Exception and isinstance(error.__cause__, Exception):
        error = error.__cause__
    return error


def _shows_damage(error: Exception) -> bool:
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError | KeyError | FileNotFoundError):
        return True
    status = _STATUS.match(str(error))
    return bool(status and status[1] in _WRONG_BYTES and "os_error_code" not in str(error))


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).data, checksum)
    return checksum
