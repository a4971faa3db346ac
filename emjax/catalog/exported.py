"""Objects from a dataset that `data_prep` exported: finding it, or saying how to build it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emjax.catalog.sources import Source
from emjax.datasets.dataset import Dataset
from emjax.digests import digest, identities_of
from emjax.errors import Error
from emjax.games.data import Data
from emjax.settings import Settings, like
from emjax.terminal import say


@dataclass(frozen=True, kw_only=True)
class DatasetFlags(Settings):
    data_dir: str = like(Dataset, "data_dir")
    data_seed: int = like(Dataset, "seed")


def _ours(name: str) -> str:
    """An experiment's name for a dataset's setting. Its own seeds are those of its runs."""
    return "data_seed" if name == "seed" else name


def _settings(dataset: Dataset) -> dict[str, Any]:
    return {_ours(name): getattr(dataset, name) for name in dataset.stored_specs()}


def _flags(settings: dict[str, Any]) -> str:
    return " ".join(f"--{name}={value}" for name, value in settings.items())


def _as_data(arrays: Any) -> Data:
    named = arrays._asdict()
    return Data(named.pop("meanings"), named)


@dataclass(frozen=True)
class Exported(Source):
    """The objects of an experiment that has `DatasetFlags` and the settings of its `schema`."""

    schema: type[Dataset]

    def dataset(self, point: Any) -> Dataset:
        return self.schema(**{name: getattr(point, _ours(name)) for name in self.schema.specs()})

    def meanings(self, point: Any) -> np.ndarray:
        return self.dataset(point).meanings()

    def read(self, point: Any) -> Data:
        return _as_data(self.dataset(point).read())

    def shapes(self, point: Any) -> Data:
        return _as_data(self.dataset(point).shapes_of_data())

    def key(self, point: Any) -> Hashable:
        return self.dataset(point)

    def origin(self, point: Any) -> str:
        return "the dataset"

    def identities(self, point: Any, rows: np.ndarray) -> np.ndarray:
        return identities_of(self.dataset(point).kinds_among(rows))

    def digests(self, point: Any) -> dict[str, str]:
        """It may have been built again, from other images."""
        sources = (self.dataset(point).metadata() or {}).get("sources")
        return {"the dataset": digest(sources)}

    def complete(self, experiment: Any, given: dict[str, Any]) -> dict[str, Any]:
        """If the datasets that fit `given` agree on the other settings, those need not be said."""
        specs = experiment.specs()
        (folder,) = specs["data_dir"].parse_list(
            "data_dir", given.get("data_dir", specs["data_dir"].default)
        )
        default = self.schema(data_dir=folder)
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

    def check_files(self, points: Sequence[Any]) -> None:
        datasets = dict.fromkeys(map(self.dataset, points))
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
