"""What a run leaves at the end of a generation: its language, and a record of some rounds."""

import contextlib
import gzip
import io
import itertools
import json
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emjax.interaction import Language
from emjax.store import migrations
from emjax.support import files
from emjax.support.digests import digest
from emjax.support.errors import Error

_MOST_UNZIPPED = 10_000  # meanings in a language file
_REAL = ("vectors", "probabilities")  # A language may have these arrays of real numbers.
DAMAGE = (
    *(ValueError, LookupError, TypeError, EOFError),
    *(zipfile.BadZipFile, gzip.BadGzipFile, zlib.error),
)
"""What wrong bytes raise. A file that cannot be read at all raises something else."""

HELD_OUT = "held_out_digest"
"""A group's rows of results have this, by which runs with the same held-out objects are paired."""


def digest_of_held_out(language: Language) -> str:
    held = np.asarray(language.meanings, np.int32)[language.holdout]
    return digest(held[np.lexsort(held.T)])


def _messages(rows: Sequence[list[int]]) -> np.ndarray:
    same_length = len(set(map(len, rows))) == 1
    return np.array(rows, np.int32) if same_length else np.fromiter(rows, object, len(rows))


def as_lines(language: Language) -> str:
    """JSON Lines. One format string for the whole file is many times faster than `json.dumps`."""
    fields: dict[str, Any] = {
        "meaning": language.meanings,
        "message": language.messages,
        "holdout": np.where(language.holdout, "true", "false"),
    }
    if language.turns is not None:  # A list of integers prints as JSON.
        turns = zip(*(turn.tolist() for turn in language.turns), strict=True)
        fields["turns"] = np.fromiter(map(list, turns), object)
    for name in _REAL:
        if (values := getattr(language, name)) is not None:
            shortest = values.astype(str).astype(float)  # Text gives a float32 its short form.
            fields[name] = np.fromiter(map(json.dumps, shortest.tolist()), object)
    slots = (
        f'"{name}": ' + ("%s" if x.ndim == 1 else f"[{', '.join(['%s'] * x.shape[1])}]")
        for name, x in fields.items()
    )
    cells = np.column_stack([x.astype(object) for x in fields.values()])
    return ("{" + ", ".join(slots) + "}\n") * len(cells) % tuple(cells.ravel())


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    with files.reading(path):
        try:
            yield
        except DAMAGE as error:
            raise Error(
                f"{path} cannot be read: {files.reason(error)}. If you delete it, the sweep's "
                "command rebuilds it."
            ) from error


class Outcome:
    def __init__(self, workdir: Path, name: str) -> None:
        self._workdir, self._name = workdir, name
        self._plain = workdir / "languages" / f"{name}.jsonl"
        self._zipped = workdir / "languages" / f"{name}.jsonl.gz"
        self._trials = workdir / "trials" / f"{name}.npz"

    def of_speaker(self, speaker: int) -> "Outcome":
        """One speaker's outcome in a population. This one is the first's, whose number is 0."""
        return Outcome(self._workdir, f"{self._name}_speaker{speaker}") if speaker else self

    def erase(self) -> None:
        """Deletes the files of a run that diverged, perhaps after its steps were raised."""
        others = map(self.of_speaker, itertools.count(1))
        for own in [self, *itertools.takewhile(Outcome.has_language, others)]:
            for path in (own._plain, own._zipped, own._trials):
                path.unlink(missing_ok=True)

    def write(self, language: Language) -> None:
        self.write_language(language)
        self.write_trials(language)

    def write_language(self, language: Language) -> None:
        content = as_lines(language).encode()
        large = len(language.messages) > _MOST_UNZIPPED
        with files.replacing(self._zipped if large else self._plain) as file:
            file.buffer.write(gzip.compress(content, 3, mtime=0) if large else content)

    def write_trials(self, language: Language) -> None:
        if language.trials:
            with files.replacing(self._trials) as file:
                np.savez_compressed(file.buffer, **language.trials)

    def is_among(self, names: Collection[str]) -> tuple[bool, bool]:
        """Whether its language, and whether its trials, are among the files with these `names`."""
        return self._plain.name in names or self._zipped.name in names, self._trials.name in names

    def has_language(self) -> bool:
        return self._plain.exists() or self._zipped.exists()

    def language(self, most: int | None = None) -> Language:
        """The stored language, or its first `most` meanings. Messages are lists if lengths vary."""
        path = self._zipped if self._zipped.exists() else self._plain
        if not self.has_language():
            raise Error(f"{path} is missing. The sweep's command rebuilds it.")
        with _reading(path):
            with path.open("rb") as file:
                text: Any = gzip.GzipFile(fileobj=file) if path == self._zipped else file
                lines = list(map(json.loads, itertools.islice(text, most)))
            columns = {name: [line[name] for line in lines] for name in lines[0]}
            turns = zip(*columns["turns"], strict=True) if "turns" in columns else ()
            real: Any = {x: np.array(columns[x], np.float32) for x in _REAL if x in columns}
            return Language(
                np.array(columns["meaning"], np.int32),
                _messages(columns["message"]),
                np.array(columns["holdout"], bool),
                turns=tuple(map(_messages, turns)) or None,
                **real,
            )

    def trials(self) -> dict[str, np.ndarray]:
        """Empty if the run keeps none."""
        with _reading(self._trials), contextlib.suppress(FileNotFoundError):
            content = io.BytesIO(self._trials.read_bytes())
            with np.load(content, allow_pickle=False) as arrays:
                return migrations.trials(dict(arrays))
        return {}
