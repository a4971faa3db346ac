"""What a run leaves at the end of a generation: its language, and a record of some rounds."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from emjax.errors import Error
from emjax.sweep import files

_MOST_UNZIPPED = 10_000  # meanings in a language file
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


class Outcome:
    def __init__(self, workdir: Path, name: str) -> None:
        self._plain = workdir / "languages" / f"{name}.jsonl"
        self._zipped = workdir / "languages" / f"{name}.jsonl.gz"
        self._trials = workdir / "trials" / f"{name}.npz"

    def erase(self) -> None:
        """For a run that diverged, perhaps after its steps were raised."""
        for path in (self._plain, self._zipped, self._trials):
            path.unlink(missing_ok=True)

    def write(self, language: Any) -> None:
        columns = (x.tolist() for x in (language.meanings, language.messages, language.holdout))
        # A list of integers prints as JSON, many times faster than json.dumps makes it.
        content = "".join(
            f'{{"meaning": {meaning}, "message": {message}, "holdout": {str(holdout).lower()}}}\n'
            for meaning, message, holdout in zip(*columns, strict=True)
        ).encode()
        large = len(language.messages) > _MOST_UNZIPPED
        with files.replacing(self._zipped if large else self._plain) as file:
            file.buffer.write(gzip.compress(content, 3, mtime=0) if large else content)
        if language.trials:
            with files.replacing(self._trials) as file:
                np.savez_compressed(file.buffer, **language.trials)

    def language(self) -> Iterator[tuple[list[int], list[int], bool]]:
        """Each meaning, its message, and whether it was held out."""
        path = self._zipped if self._zipped.exists() else self._plain
        try:
            with path.open("rb") as file:
                lines = gzip.GzipFile(fileobj=file) if path == self._zipped else file
                for line in map(json.loads, lines):
                    yield line["meaning"], line["message"], line["holdout"]
        except _DAMAGE as error:
            raise Error(f"{path} cannot be read: {files.reason(error)}.") from error

    def trials(self) -> dict[str, np.ndarray]:
        """Empty if the run keeps none."""
        try:
            with np.load(io.BytesIO(self._trials.read_bytes()), allow_pickle=False) as arrays:
                return dict(arrays)
        except FileNotFoundError:
            return {}
        except _DAMAGE as error:
            raise Error(f"{self._trials} cannot be read: {files.reason(error)}.") from error
