"""A `Job` is all that the engine, the store and the report know of what they train."""

import dataclasses
import numbers
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from emjax.interaction import Language
from emjax.learners.protocol import Phase
from emjax.support.checks import describe
from emjax.support.errors import Error
from emjax.support.floats import short_float
from emjax.support.legend import Legend
from emjax.support.settings import Values

DATASET = "the dataset"
"""The name of an exported dataset, among the origins of a job's data."""

Changes = Mapping[str, Any]
"""Other values for some of a job's settings, by name. A number may be a tracer."""

Metric = Callable[[Language], Any]
Trials = dict[str, np.ndarray]


@dataclass(frozen=True)
class ResultColumns:
    """The columns that an experiment's results have, besides those that its hooks add.

    Attributes:
        results: the columns of results.csv after the seed and the status.
        headline: those in the summary, with their titles.
        extras: more such columns, which the summary shows if any run has them.
        held_out: the column of accuracy on what was not trained on.
        select_by: the column by which a paper picks its best ten seeds.
        plotted: the columns in the report's figures and comparisons, if not the usual ones.
        metrics: a function of the language for each of the `results` that comes from one.
        of_objects: more columns, which a game of episodes has only if it has meanings.
    """

    results: tuple[str, ...] = ()
    headline: Mapping[str, str] = field(default_factory=dict)
    extras: Mapping[str, str] = field(default_factory=dict)
    held_out: str = ""
    select_by: str | None = None
    plotted: tuple[str, ...] = ()
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    of_objects: "ResultColumns | None" = None

    of_every_row: ClassVar = "run", "setting", "seed", "status", "emjax_version"
    of_every_curve: ClassVar = "phase", "step", "batch_acc", "entropy", "kl"

    def all_names(self) -> set[str]:
        """Those of these columns, and of the ones that all results and all curves have."""
        return {*self.of_every_row, *self.of_every_curve, *self.about_objects().results}

    def about_objects(self) -> Self:
        """These columns, with those `of_objects`."""
        if (more := self.of_objects) is None:
            return self
        return dataclasses.replace(
            self,
            results=(*self.results, *more.results),
            extras={**more.extras, **self.extras},
            held_out=more.held_out,
            plotted=(*self.plotted, *more.plotted),
            metrics={**more.metrics, **self.metrics},
            of_objects=None,
        )

    def with_frequencies(self) -> Self:
        """These columns, with the two results that --frequencies adds."""
        return self.adding(weighted_acc="weighted acc", weighted_length="weighted length")

    def less(self, name: str) -> Self:
        """These columns, less one of those that the summary shows only if some run has it."""
        extras = {other: title for other, title in self.extras.items() if other != name}
        results = tuple(other for other in self.results if other != name)
        return dataclasses.replace(self, results=results, extras=extras)

    def adding(self, **titles: str) -> Self:
        """These columns and more, which the summary shows under `titles` if any run has them."""
        results, extras = (*self.results, *titles), {**self.extras, **titles}
        return dataclasses.replace(self, results=results, extras=extras)


class ObjectSource(Protocol):
    """What is asked of a game's objects, to export agents or keep them from their test.

    `authoring.sources.Source` explains each method.
    """

    @property
    def has_labels(self) -> bool: ...

    def meanings(self) -> np.ndarray | None: ...

    def legend(self) -> Legend: ...

    def read_again(self, files: Mapping[str, Any]) -> Any: ...

    def features(self) -> Mapping[str, Any]: ...

    def label_table(self) -> Any: ...

    def identities(self, rows: np.ndarray) -> np.ndarray: ...

    def labels_of(self, rows: np.ndarray) -> Any: ...

    def held_together(self) -> tuple[str, list[int]]: ...

    def for_splitting(self, validates: bool) -> Any: ...

    def digests(self) -> dict[str, str]: ...

    def check_present(self, sources: Sequence[Any]) -> None: ...


@dataclass(frozen=True, eq=False)
class Inputs:
    """The data that all the runs of a job share.

    Attributes:
        read: gives the data. That may take long, and much memory.
        shapes: gives arrays or shapes like those of the data, for planning.
        key: gives a key. Jobs with equal keys have the same data, which is then loaded once.
        digests: gives those of the data that hooks make, which no setting stands for.
        objects: where the objects come from, in a game that has any.
        own_arrays: gives the part of the data that is the experiment's `arrays()`.
    """

    read: Callable[[], Any] = lambda: None
    shapes: Callable[[], Any] = lambda: None
    key: Callable[[], Hashable] = tuple
    digests: Callable[[], dict[str, str]] = dict
    objects: ObjectSource | None = None
    own_arrays: Callable[[], Any] = lambda: None

    def origins(self) -> dict[str, str]:
        """The `digests`, and those of any files that the settings name but do not describe."""
        return self.digests() | (self.objects.digests() if self.objects else {})

    def features(self) -> Mapping[str, Any]:
        """A user's arrays of features, by the names of their settings."""
        return self.objects.features() if self.objects else {}


@dataclass(frozen=True, eq=False)
class Measures:
    """What is found out about a run, besides its learner's own scores.

    Attributes:
        metrics: a function of a finished language for each column that comes from one.
        curves, scores: the functions that hooks have added to each step and to each evaluation.
        finish: turns a learner's language and trials into what is measured and stored.
        trial_columns: gives the columns that come from trials with arrays of some names.
        of_trials: gives those columns for finished trials.
        legend: gives the names in the meanings of a language.
    """

    metrics: Mapping[str, Metric] = field(default_factory=dict)
    curves: Mapping[str, Any] = field(default_factory=dict)
    scores: Mapping[str, Any] = field(default_factory=dict)
    finish: Callable[[Language], Language] = lambda language: language
    trial_columns: Callable[[Collection[str]], list[str]] = lambda names: []
    of_trials: Callable[[Trials], dict[str, float]] = lambda trials: {}
    legend: Callable[[], Legend] = lambda: Legend([], [])

    def of_language(self, language: Language) -> dict[str, float]:
        """The columns of one speaker's finished language."""
        found = {name: as_result(name, metric(language)) for name, metric in self.metrics.items()}
        return self.of_trials(language.trials or {}) | found


class Inheritance(NamedTuple):
    """The agents that a run takes from another sweep's run with the same seed."""

    workdir: str
    where: str  # Words of the form NAME=VALUE, which choose a setting, a generation or a step.
    agents: tuple[str, ...]  # A control has none.
    computed: Callable[[Changes], str]  # Gives a digest of what they compute under other settings.


class Code(NamedTuple):
    """Digests of the source behind a job, by which an edit is told across an upgrade.

    Attributes:
        hooks: gives one for each hook that has a part in training, and source that can be edited.
        of: gives one for a curve, a score or a metric, or None if it has no such source.
    """

    hooks: Callable[[], dict[str, str]] = dict
    of: Callable[[Any], str | None] = lambda function: None


@dataclass(frozen=True, eq=False)
class Job:
    """One point of a grid, as plain values: everything that defines a run, except its seed.

    Attributes:
        settings: those of the point. They include `eval_every` and `precision`.
        phases_with: gives the training of one run, as it is with some `Changes`.
        numbers: the settings that runs might differ in while they share a compilation. A choice
            has its place among the choices.
        traceable: gives those of the `numbers` that are worth trying as tracers.
        parts_with: gives the values that the settings are put into, one after another.
        name: that of its experiment, which names work directories.
        figures: more figures for the report. Each is a function of (axes, results).
        inheritance: where a run's first agents come from, if not from its seed.
    """

    settings: Values
    phases_with: Callable[[Changes], list[Phase]]
    inputs: Inputs
    numbers: Mapping[str, np.float32] = field(default_factory=dict)
    traceable: Callable[[], Collection[str]] = tuple
    parts_with: Callable[[Changes], Iterable[Any]] = tuple
    name: str = ""
    columns: ResultColumns = field(default_factory=ResultColumns)
    measures: Measures = field(default_factory=Measures)
    figures: Mapping[str, Callable[[Any, Any], object]] = field(default_factory=dict)
    inheritance: Inheritance | None = None
    code: Code = field(default_factory=Code)

    @property
    def phases(self) -> list[Phase]:
        return self.phases_with({})

    @property
    def learner(self) -> Any:
        """The learner of the first phase. In a game it has the `cast` of all the phases."""
        return self.phases[0].learner

    def attachments(self) -> dict[str, Any]:
        """For each setting that stands for a user's file, the content to keep, as JSON."""
        files = (name for name, spec in self.settings.specs.items() if spec.restore)
        return {name: self.settings[name].as_json() for name in files if self.settings[name]}


def as_result(name: str, value: Any) -> float:
    """The `value` that the metric `name` gave, as a float."""
    if getattr(value, "shape", None) == ():
        value = np.asarray(value)[()]
    if not isinstance(value, numbers.Real | np.bool_):
        raise Error(
            f"Each of metrics() must give one number, or NaN, and {name!r} did not. It gave "
            f"{describe(value)}."
        )
    return short_float(value)


def mean_of_speakers(measures: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """A measure is undefined for a population if it is for any speaker."""
    return {name: sum(own[name] for own in measures) / len(measures) for name in measures[0]}
