"""Where a dataset lives, and how to read it. TFDS loads only when examples are needed."""

import contextlib
import dataclasses
import importlib.util
import json
import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from emjax.support import paths
from emjax.support.errors import Error
from emjax.support.files import reason
from emjax.support.settings import Settings, Values, setting
from emjax.support.terminal import Progress, say

VERSION = "1.0.0"
METADATA = "metadata.json"  # the name under which TFDS offers it as `info.metadata`

Example = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataFolder(Settings, section="The dataset"):
    """Where datasets are kept."""

    data_dir: str = setting(
        "",
        "The folder of datasets. By default $TFDS_DATA_DIR, or ~/tensorflow_datasets.",
        stored=False,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset(DataFolder):
    """The settings that decide a dataset's content. Together they name its TFDS config."""

    name: ClassVar[str]  # of its command in data_prep

    seed: int = setting(0, "The seed with which the dataset was exported.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if "://" in self.data_dir:
            raise Error(f"--data_dir={self.data_dir} must be a folder on a mounted file system.")

    @property
    def config(self) -> str:
        raise NotImplementedError

    @property
    def splits(self) -> dict[str, int]:
        """The number of examples in each."""
        raise NotImplementedError

    def features(self) -> Any:
        """The TFDS features of an example."""
        raise NotImplementedError

    def shapes_of_data(self) -> Any:
        """What `read` returns, as `jax.ShapeDtypeStruct`s. The files need not exist."""
        raise NotImplementedError

    def read(self) -> Any:
        """The arrays that its game plays on."""
        raise NotImplementedError

    def meanings(self) -> np.ndarray:
        return self.read().meanings

    def kinds_among(self, rows: np.ndarray) -> np.ndarray:
        """Whole numbers [n, columns] for what these rows show, of the kinds that a split parts."""
        return self.meanings()[rows]

    @property
    def root(self) -> Path:
        default = os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
        return paths.checked(self.data_dir or default, "--data_dir")

    @property
    def tfds_name(self) -> str:
        return f"emjax_{self.name}"

    @property
    def path(self) -> Path:
        """This folder appears, by a rename, only once the dataset is whole."""
        return self.root / self.tfds_name / self.config / VERSION

    def metadata(self) -> dict[str, Any] | None:
        """The dataset's settings and sources, or None if it has not been built."""
        try:
            return dict(json.loads((self.path / METADATA).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            if not os.path.exists(self.path):
                return None
            raise self._damaged(error) from error

    def siblings(self) -> Iterator[Self]:
        """The finished datasets of this kind in the same folder."""
        for path in sorted(self.path.parent.parent.glob(f"*/{VERSION}/{METADATA}")):
            try:
                settings = json.loads(path.read_bytes())["settings"]
                found = type(self)(data_dir=self.data_dir, **settings)
            except (OSError, ValueError, KeyError, TypeError):
                continue
            if found.path == path.parent:
                yield found

    def flags(self) -> dict[str, Any]:
        """The flags of `data_prep` that build it."""
        return ({"data_dir": self.data_dir} if self.data_dir else {}) | Values.of(self).applicable()

    @property
    def command(self) -> str:
        flags = (f"--{name}={shlex.quote(str(value))}" for name, value in self.flags().items())
        return " ".join(["python -m", f"data_prep.{self.name}", *flags])

    @staticmethod
    def require_array_record() -> None:
        """Refuses where the library that writes and reads the examples is missing."""
        if importlib.util.find_spec("array_record") is None:
            raise Error(
                "The image datasets need the package array-record, which is not installed. It does "
                "not exist for Windows, so use WSL there."
            )

    def _source(self, split: str) -> Any:
        """A TFDS data source: a sequence of examples."""
        self.require_array_record()
        import tensorflow_datasets as tfds

        return tfds.builder_from_directory(self.path).as_data_source(split=split)

    def select(self, split: str, indices: Iterable[int]) -> list[Example]:
        with self._reading():
            source = self._source(split)
            return [source[index] for index in indices]

    def examples(self) -> Iterator[Example]:
        """Every split's examples in order, with progress."""
        say(f"Reading {self.path}")
        progress = Progress(sum(self.splits.values()), 0, unit="examples")
        with progress, self._reading():
            for split, size in self.splits.items():
                source = self._source(split)
                yield from progress.over((source[i] for i in range(size)), "reading")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:  # TFDS, ArrayRecord, protobuf and PIL each have their own
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> Error:
        return Error(
            f"The dataset in {self.path} cannot be read ({reason(error)}). If it is damaged, "
            f"delete that folder and build it again:\n\n  {self.command}"
        )
