"""Where an experiment's objects come from: a value that its `object_source()` gives."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from emjax.authoring.sources.sampling import Sampler
from emjax.games.data import Data, checked_meanings
from emjax.games.views import Attributes, Game
from emjax.job import Metric, Trials
from emjax.readers.features import FeatureArray
from emjax.readers.roles import RANKS, Roles
from emjax.support.digests import identities_of
from emjax.support.errors import Error
from emjax.support.legend import Legend


@dataclass(frozen=True, eq=False)
class Source:
    """This one has no objects, so its experiment needs a `meanings()`.

    Attributes:
        origin: where the objects come from, as a message names it.
        sampling: which of them are held out, and how often the others are targets.
        has_own_split, own_arrays: whether its experiment's `split()` says what is held out, and
            a function that gives the shapes of its `arrays()`. `assemble` sets both.
        decides: the hooks that cannot give anything else than this source has.
    """

    _: KW_ONLY
    origin: str = "the dataset"
    sampling: Sampler = field(default_factory=Sampler)
    has_own_split: bool = False
    own_arrays: Callable[[], Any] = field(default=lambda: None)
    decides: ClassVar[tuple[str, ...]] = ()

    def meanings(self) -> Any:
        """Every object, [objects, attributes], or None if they are not at hand."""
        return None

    def with_meanings(self, given: Any, origin: str) -> "Source":
        """The source of the objects that the hook `origin` has `given`. Usually it is this one."""
        own = self.meanings()
        if given is own:
            return self
        rows = checked_meanings(given, f"{origin} must give")
        if own is not None and np.array_equal(rows, own):
            return self
        return Listed(rows, self, origin=origin, sampling=self.sampling)

    def read(self) -> Data:
        return self._arranged

    def read_again(self, files: Mapping[str, Any]) -> Data:
        """The data of a sweep that was only opened. `files` has the `features` that it lacks."""
        self.check_present([self])
        return self.read()

    @cached_property
    def _arranged(self) -> Data:
        return self.sampling.arranged(self.objects(), self.legend(), self.roles())

    def objects(self) -> Data:
        """The data before `sampling` has arranged it."""
        if (rows := self.meanings()) is None:
            raise Error(f"{self.origin} needs meanings(), which gives [objects, attributes].")
        return Data(rows)

    def roles(self) -> Roles:
        """The columns of a user's table that are no attributes."""
        return {}

    def shapes(self) -> Data:
        """Arrays or shapes like those of `read`, at little cost."""
        return self.read()

    @property
    def shapes_with_arrays(self) -> Data:
        return self.shapes().with_arrays(self.own_arrays())

    def for_splitting(self, validates: bool) -> Data:
        """As much of the data as a split reads. One that `validates` may need more."""
        data = self.shapes()._replace(arrays=None)
        return (
            data
            if isinstance(data.meanings, np.ndarray)
            else data._replace(meanings=self.meanings())
        )

    def check_present(self, sources: Sequence[Any]) -> None:
        """Raises `Error` if any of a sweep's `sources`, which are of this kind, lacks its files."""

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
        return tuple((np.max(self.objects().meanings, axis=0) + 1).tolist())

    @property
    def has_labels(self) -> bool:
        """Whether a meaning has attributes, and is not just its object's row."""
        return True

    def views(self) -> Game:
        return Attributes(self.sizes)

    def features(self) -> dict[str, FeatureArray]:
        """A user's real vectors, by their names in the data. Each run scales them for itself."""
        return {}

    def metrics(self) -> dict[str, Metric]:
        """The metrics that this source adds to an experiment's, or puts in their place."""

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

    def label_table(self) -> Any:
        """A user's table of labels, if the objects have one."""
        return None

    def held_together(self) -> tuple[str, list[int]]:
        """What --holdout keeps from training as a whole, and the attributes that define it."""
        return self.sampling.kind, self.sampling.held_together(self.legend())

    def digests(self) -> dict[str, str]:
        """Digests of the objects' files, if the settings do not say what those hold."""
        return {}

    @property
    def parts(self) -> int:
        """How many parts of an object the report can name, for an agent's attention."""
        return len(self.sizes)

    def pictures(self, rows: np.ndarray) -> np.ndarray | None:
        """A picture of each of these objects, as uint8, or None if the source has none."""
        return None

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
        own = tuple((self.rows.max(axis=0) + 1).tolist())
        return own if type(self.replaced) is Source else self.replaced.sizes

    def legend(self) -> Legend:
        return super().legend() if type(self.replaced) is Source else self.replaced.legend()
