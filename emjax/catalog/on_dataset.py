"""What the experiments on exported datasets share: finding theirs, or saying how to build it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from emjax.datasets.dataset import Dataset
from emjax.errors import Error
from emjax.settings import like
from emjax.sweep.experiment import Experiment
from emjax.sweep.progress import say

if TYPE_CHECKING:
    from emjax.learners.protocol import Data


def _ours(name: str) -> str:
    """An experiment's name for a dataset's setting. Its own seeds are those of its runs."""
    return "data_seed" if name == "seed" else name


def _settings(dataset: Dataset) -> dict[str, Any]:
    return {_ours(name): getattr(dataset, name) for name in dataset.stored_specs()}


def _flags(settings: dict[str, Any]) -> str:
    return " ".join(f"--{name}={value}" for name, value in settings.items())


@dataclass(frozen=True, kw_only=True)
class OnDataset(Experiment):
    """A subclass has a setting for each of its `schema`'s, so that results record them."""

    schema: ClassVar[type[Dataset]]

    data_dir: str = like(Dataset, "data_dir")
    data_seed: int = like(Dataset, "seed")

    def dataset(self) -> Dataset:
        return self.schema(**{name: getattr(self, _ours(name)) for name in self.schema.specs()})

    def data(self) -> Data:
        return self.dataset().read()

    def shapes_of_data(self) -> Data:
        return self.dataset().shapes_of_data()

    def data_key(self) -> Hashable:
        return self.dataset()

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        """If the datasets that fit `given` agree on the other settings, those need not be said."""
        specs = cls.specs()
        (folder,) = specs["data_dir"].parse_list("data_dir", given.get("data_dir", ""))
        default = cls.schema(data_dir=folder)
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

    @classmethod
    def check_data(cls, points: Sequence[OnDataset]) -> None:
        datasets = dict.fromkeys(point.dataset() for point in points)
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
