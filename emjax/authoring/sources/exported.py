"""Objects from a dataset that `data_prep` exported: finding it, or saying how to build it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from emjax.authoring.groups import ExportedData
from emjax.authoring.sources.base import Source
from emjax.datasets.dataset import Dataset
from emjax.games.data import Data
from emjax.job import DATASET
from emjax.support.digests import digest, identities_of
from emjax.support.errors import Error
from emjax.support.settings import Values, specs_of
from emjax.support.terminal import say

AnyDataset = TypeVar("AnyDataset", bound=Dataset)


def _ours(name: str) -> str:
    """An experiment's name for a dataset's setting. Its own seeds are those of its runs."""
    return "data_seed" if name == "seed" else name


def _settings(dataset: Dataset) -> dict[str, Any]:
    return {_ours(name): getattr(dataset, name) for name in Values.of(dataset).stored_specs}


def _flags(settings: dict[str, Any]) -> str:
    return " ".join(f"--{name}={value}" for name, value in settings.items())


def _as_data(arrays: Any) -> Data:
    named = arrays._asdict()
    return Data(named.pop("meanings"), named)


def dataset_of(schema: type[AnyDataset], settings: ExportedData) -> AnyDataset:
    """The dataset that these settings name."""
    return schema(**{name: getattr(settings, _ours(name)) for name in specs_of(schema)})


@dataclass(frozen=True, eq=False)
class Exported(Source, Generic[AnyDataset]):
    """The examples of a dataset."""

    dataset: AnyDataset

    def meanings(self) -> Any:
        return self.dataset.meanings()

    def read(self) -> Data:
        return _as_data(self.dataset.read())

    def shapes(self) -> Data:
        return _as_data(self.dataset.shapes_of_data())

    def check_present(self, sources: Sequence[Any]) -> None:
        check_built(source.dataset for source in sources)

    def key(self) -> Hashable:
        return self.dataset

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.legend().values))

    def identities(self, rows: np.ndarray) -> np.ndarray:
        return identities_of(self.dataset.kinds_among(rows))[:, None]

    def labels_of(self, rows: np.ndarray) -> None:
        """Reading them would take the whole dataset, and no flag holds out its classes."""

    def digests(self) -> dict[str, str]:
        """The dataset's digest, since it may have been built again from other images."""
        return {DATASET: digest((self.dataset.metadata() or {}).get("sources"))}


def with_dataset(
    schema: type[Dataset], kind: type[ExportedData], given: dict[str, Any]
) -> dict[str, Any]:
    """If the datasets that fit `given` agree on the other settings, those need not be said."""
    spec = (specs := specs_of(kind))["data_dir"]
    (folder,) = spec.parse_list("data_dir", given.get("data_dir", spec.default))
    default = schema(data_dir=folder)
    wanted = {n: specs[n].parse_list(n, given[n]) for n in _settings(default) if n in given}
    others = {
        tuple((n, value) for n, value in found.items() if n not in wanted)
        for found in map(_settings, default.siblings())
        if all(found[name] in values for name, values in wanted.items())
    }
    if len(others) != 1:
        return given
    if changed := {name: x for name, x in others.pop() if x != specs[name].default}:
        say(f"Using {_flags(changed)}: {default.root} has no other dataset that fits.")
    return given | changed


def check_built(needed: Iterable[Dataset]) -> None:
    """Says how to build the datasets that are missing."""
    datasets = dict.fromkeys(needed)
    if not (missing := [dataset for dataset in datasets if dataset.metadata() is None]):
        return
    lines = [
        f"{missing[0].root} lacks the data for this sweep. Build it, or finish it, with:\n",
        *(f"  {dataset.command}" for dataset in missing),
    ]
    if present := [found for found in missing[0].siblings() if found not in datasets]:
        lines += ["\nOr use a dataset that is there, by adding its flags to this command:\n"]
        lines += [f"  {_flags(_settings(dataset))}" for dataset in present]
    raise Error("\n".join(lines))
