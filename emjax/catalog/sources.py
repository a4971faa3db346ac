"""Where an experiment's objects come from: a value that its `object_source()` gives."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from emjax.catalog import measures
from emjax.catalog.sampling import Sampling
from emjax.digests import identities_of
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.views import Attributes, Game
from emjax.readers.features import FeatureArray
from emjax.readers.objects import Legend
from emjax.readers.roles import RANKS, Roles

Trials = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Source:
    """This one has no objects, so its experiment needs a `meanings()`.

    Attributes:
        origin: where the objects come from, as a message names it.
        sampling: which of them are held out, and how often the others are targets.
        decides: the methods that an experiment with this source cannot override.
    """

    _: KW_ONLY
    origin: str = "the dataset"
    sampling: Sampling = field(default_factory=Sampling)
    decides: ClassVar[tuple[str, ...]] = ()

    def meanings(self) -> np.ndarray:
        raise Error(f"{self.origin} needs meanings(), which gives [objects, attributes].")

    def read(self) -> Data:
        return self._arranged

    @cached_property
    def _arranged(self) -> Data:
        return self.sampling.arranged(self.objects(), self.legend(), self.roles())

    def objects(self) -> Data:
        """The data before `sampling` has arranged it."""
        return Data(self.meanings())

    def roles(self) -> Roles:
        """The columns of a user's table that are no attributes."""
        return {}

    def shapes(self) -> Data:
        """Arrays or shapes like those of `read`, at little cost."""
        return self.read()

    def key(self) -> Hashable:
        """The settings that decide the data, beside the user's methods."""
        return self.sampling

    @property
    def count(self) -> int:
        return self.shapes().meanings.shape[0]

    def legend(self) -> Legend:
        """The names of the attributes and values in a meaning."""
        return Legend.numbered(self.sizes)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of values of each attribute."""
        return tuple((self.meanings().max(axis=0) + 1).tolist())

    @property
    def has_labels(self) -> bool:
        """Whether a meaning has attributes, and is not just its object's row."""
        return True

    def views(self) -> Game:
        return Attributes(self.sizes)

    def features(self) -> dict[str, FeatureArray]:
        """A user's real vectors, by their names in the data. Each run scales them for itself."""
        return {}

    def metrics(self) -> dict[str, measures.Metric]:
        """Those that it adds to an experiment's, or puts in their place."""

        def weighted_length(language: Any) -> float:
            lengths = [len(message) for message in language.messages]
            return float(np.average(lengths, weights=np.float64(self.shapes().frequencies)))

        return (
            {} if self.sampling.frequencies == "uniform" else {"weighted_length": weighted_length}
        )

    def identities(self, rows: np.ndarray) -> np.ndarray:
        """64-bit digests [n, forms] of what the agents see of the objects in these rows."""
        return identities_of(self.meanings()[rows])[:, None]

    def labels_of(self, rows: np.ndarray) -> np.ndarray | None:
        """The meanings of these rows, or None if nothing says what their classes are."""
        return self.meanings()[rows]

    def digests(self) -> dict[str, str]:
        """Of the files that the objects come from, if the settings do not say what those hold."""
        return {}

    def attachments(self) -> dict[str, Any]:
        """For each setting that stands for a user's file, the content to keep, as JSON."""
        return {}

    @property
    def parts(self) -> int:
        """How many parts of an object the report can name, for an agent's attention."""
        return len(self.sizes)

    def illustrated(self, trials: Trials, has_own_views: bool) -> Trials:
        """A run's trials, with whatever else the report needs to show them without the data."""
        return trials


@dataclass(frozen=True, eq=False)
class Listed(Source):
    """The `rows` of a user's `meanings()`, in place of the objects of another source.

    If that has objects, then its attributes and their values stay.
    """

    rows: np.ndarray
    replaced: Source

    def meanings(self) -> np.ndarray:
        return self.rows

    def objects(self) -> Data:
        if columns := [name for name in self.replaced.roles() if name != RANKS]:
            raise Error(
                f"--{columns[0]} is a column of --objects, and {self.origin} takes the place of "
                "that table's rows."
            )
        return Data.of(self.rows)

    def key(self) -> Hashable:
        return self.replaced.key()

    @property
    def sizes(self) -> tuple[int, ...]:
        return super().sizes if type(self.replaced) is Source else self.replaced.sizes

    def legend(self) -> Legend:
        return super().legend() if type(self.replaced) is Source else self.replaced.legend()

    def attachments(self) -> dict[str, Any]:
        return self.replaced.attachments()
