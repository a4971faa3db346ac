"""What the engine and the store ask of an experiment."""

import dataclasses
import importlib
import numbers
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from emjax.checks import describe
from emjax.errors import Error
from emjax.interaction import Language
from emjax.learners.protocol import Phase
from emjax.options import Options
from emjax.readers.objects import Legend
from emjax.settings import Settings, choice, setting

# Besides the options, these are flags, arguments of `train` and `load`, or columns of the results.
_RESERVED = {
    *("preset", "flagfile", "help", "plot", "compare", "experiment", "callback", "step"),
    *("name", "run", "seed", "status", "emjax_version", "cross_play"),
}
# The module of each built-in experiment, which loads on first use.
_BUILT_IN = {name: name for name in ("onehot", "fashion", "ilm_symbolic", "ilm_shapes", "episodes")}
_BUILT_IN |= {"referential": "referential_game", "reconstruction": "reconstruction_game"}


class Inheritance(NamedTuple):
    """The agents that a run takes from another sweep's run with the same seed."""

    workdir: str
    where: str  # Words of the form NAME=VALUE, which choose a setting, a generation or a step.
    agents: tuple[str, ...]  # A control has none.


@dataclass(frozen=True, kw_only=True)
class Experiment(Settings):
    """One point of a grid: everything that defines a run, except its seed.

    Attributes:
        name: names its work directories. By default it is the class's name, in lower case.
        known: every class that has been defined, by its name, to open work directories with.
        results: the columns of results.csv after the seed and the status.
        headline: the summary's result columns, with their titles.
        extras: more such columns, which the summary shows if any run has them.
        held_out: the column of accuracy on what was not trained on.
        plotted: the columns in the report's figures and comparisons, if not the usual ones.
        select_by: the column by which the paper picks its best ten seeds.
    """

    name: ClassVar[str]
    known: ClassVar[dict[str, list[type["Experiment"]]]] = {}
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    results: ClassVar[tuple[str, ...]] = ()
    headline: ClassVar[Mapping[str, str]] = {}
    extras: ClassVar[Mapping[str, str]] = {}
    held_out: ClassVar[str] = ""
    plotted: ClassVar[tuple[str, ...]] = ()
    select_by: ClassVar[str | None] = None
    # The methods that have no part in what training computes.
    _only_observe: ClassVar[tuple[str, ...]] = ("check", "traceable_settings")

    eval_every: int = setting(
        250,
        "The training steps between evaluations, which are the points of the learning curves.",
        least=1,
        sweepable=False,
    )
    precision: str = choice(
        "float32 bfloat16",
        "What matrix products round their inputs to. Weights and sums stay float32. bfloat16 is "
        "for accelerators.",
    )

    def __init_subclass__(cls) -> None:
        if not is_ours(cls):
            cls._refuse_reserved_names()
        elif "name" not in vars(cls):  # It is a base class.
            return
        cls.name = vars(cls).get("name", cls.__name__.lower())
        taken = _BUILT_IN.get(cls.name) == cls.name and not is_ours(cls)
        if taken or not re.fullmatch(r"[\w-]+", cls.name):
            raise Error(f"{cls.__name__} needs a `name` of its own, of letters, digits, _ and -.")
        Experiment.known.setdefault(cls.name, []).append(cls)

    @classmethod
    def _refuse_reserved_names(cls) -> None:
        base = built_in_base(cls)
        reserved = {*_RESERVED, *Options.specs(), *base.results, *dir(base)}
        for name, value in vars(cls).items():
            if name in base.without and not isinstance(value, dataclasses.Field):
                raise Error(
                    f"{cls.__name__}.{name} would have no effect: {base.name} has no --{name}."
                )
            if isinstance(value, dataclasses.Field) and name in base.specs():
                raise Error(
                    f"{cls.__name__} declares the setting `{name}`, which emjax has too: "
                    f"{base.specs()[name].help} To give that a new default, write "
                    f"`{name} = {value.default!r}`. For a setting of your own, choose another "
                    f"name, such as `own_{name}`."
                )
            if isinstance(value, dataclasses.Field) and name in reserved:
                raise Error(
                    f"{cls.__name__} cannot have a setting called `{name}`, because emjax has a "
                    "flag, a column or an attribute of that name. Choose another name, such as "
                    f"`own_{name}`."
                )

    def phases(self) -> list[Phase]:
        """The training of one run. Its floats may be tracers, as `traceable_settings` says."""
        raise NotImplementedError

    def traceable_settings(self) -> list[str]:
        """The settings that runs might differ in while they share a compilation.

        By default they are floats. A choice is traced as its place among the choices.
        """
        return [
            name
            for name, spec in self.specs().items()
            if type(spec.default) is float
            and spec.stored
            and not spec.static
            and getattr(self, name) != spec.off
        ]

    def with_traced(self, numbers: Mapping[str, Any]) -> Self:
        """A copy that has these tracers as settings. Nothing checks them."""
        copy = object.__new__(type(self))
        vars(copy).update({name: getattr(self, name) for name in self.specs()} | dict(numbers))
        return copy

    def may_plan_ahead(self) -> bool:
        """Whether a step could depend on the budget, as it does under a learning-rate schedule."""
        return True

    def data(self) -> Any:
        """The arrays that runs share."""
        raise NotImplementedError

    def shapes_of_data(self) -> Any:
        """Arrays or shapes like those of `data`, for planning. Override it if `data` is costly."""
        return self.data()

    def data_key(self) -> Hashable:
        """Points with equal keys have the same data, which is then loaded once."""
        return self

    def data_digests(self) -> dict[str, str]:
        """A digest of what each of a user's methods gives as data, by the method's name."""
        return {}

    def data_origins(self) -> dict[str, str]:
        """The same for all data that no setting stands for, by the name that a message gives it."""
        return {f"{name}()": found for name, found in self.data_digests().items()}

    def replaced_parts(self) -> list[str]:
        """The methods that a user has overridden, of those that change what is trained."""
        return []

    def _parts_of_runs(self) -> Any:
        """The values that the settings are put into, without any tracing."""
        return self.phases()

    def _metrics_on_trial(self) -> dict[str, str]:
        """What each of a user's metrics gives on a language that is always the same."""
        return {}

    def _observers(self) -> dict[str, Callable[..., Any]]:
        """A user's own curves, scores and metrics, by their columns."""
        return {}

    @classmethod
    def check_class(cls) -> None:
        """Raises `Error` if the class has something that would be ignored against its intent."""

    def needs_trying_out(self) -> bool:
        """Whether the settings alone cannot tell that every seed's run will do."""
        return False

    @classmethod
    def check_runs(cls, points: Sequence[Any], keys: Any) -> None:
        """Raises `Error` if runs of `points` that start from these random keys would fail later."""

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The settings that a user gave for a whole sweep, with their files read."""
        return given

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that the objects call for, at one point of a grid with these settings."""
        return {}

    @classmethod
    def check_data(cls, points: Sequence[Any]) -> None:
        """Raises `Error` if files that `points` need are missing."""

    def _inheritance(self) -> Inheritance | None:
        """Where a run's first agents come from, if not from its seed."""
        return None

    def _feature_arrays(self) -> dict[str, Any]:
        """The settings that hold a user's features, by their names."""
        return {}

    def attachments(self) -> dict[str, Any]:
        """For each setting that stands for a user's file, the content to keep, as JSON."""
        return {}

    @classmethod
    def reattach(cls, name: str, content: Any) -> Any:
        """The value of the setting `name`, back from its attachment."""
        raise NotImplementedError

    def finish(self, language: Language) -> Language:
        """A run's language and trials, as they are to be measured and stored."""
        return language

    def language_metrics(self) -> dict[str, Callable[[Language], Any]]:
        """A function for each result column that comes from a run's language."""
        return {}

    def _score_names(self) -> list[str]:
        """The result columns that a user has added to each evaluation."""
        return []

    def _report_figures(self) -> dict[str, Callable[[Any, Any], object]]:
        """A user's own figures. Each function draws on matplotlib's axes, from the `Results`."""
        return {}

    def legend(self) -> Legend:
        """The names of the attributes and values in a meaning."""
        return Legend([], [])

    def columns_of_trials(self, names: Collection[str]) -> list[str]:
        """The result columns that come from a run's trials, if those have arrays of these names."""
        return []

    def measure_trials(self, trials: dict[str, np.ndarray]) -> dict[str, float]:
        """Those columns, for trials that `finish` has given."""
        return {}

    def measure(self, language: Language) -> dict[str, float]:
        """The columns of one speaker's finished language."""
        metrics = self.language_metrics().items()
        found = {name: as_result(name, metric(language)) for name, metric in metrics}
        return self.measure_trials(language.trials or {}) | found

    @classmethod
    def named(cls, name: str) -> list[type["Experiment"]]:
        """Every class with this name, oldest first. A built-in one is loaded only now."""
        if name in _BUILT_IN:
            importlib.import_module(f"emjax.catalog.{_BUILT_IN[name]}")
        return cls.known.get(name, [])


def as_result(name: str, value: Any) -> float:
    """The `value` that the metric `name` gave, as a float."""
    if getattr(value, "shape", None) == ():
        value = np.asarray(value)[()]
    if not isinstance(value, numbers.Real | np.bool_):
        raise Error(
            f"Each of metrics() must give one number, or NaN, and {name!r} did not. It gave "
            f"{describe(value)}."
        )
    # Going through text gives a float32 its short form: 0.1, not 0.10000000149.
    return float(str(value)) if isinstance(value, np.floating) else float(value)


def mean_of_speakers(measures: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """A measure is undefined for a population if it is for any speaker."""
    return {name: sum(own[name] for own in measures) / len(measures) for name in measures[0]}


def is_ours(kind: type) -> bool:
    """Whether a class is emjax's, and not a user's."""
    return kind.__module__.startswith("emjax.")


def built_in_base(kind: type) -> Any:
    """The nearest of emjax's own classes that `kind` is, or inherits from."""
    return next(filter(is_ours, kind.__mro__))


def users_classes(kind: type) -> list[type]:
    """The user's classes that `kind` is, or inherits from, nearest first."""
    return [each for each in kind.__mro__[:-1] if not is_ours(each)]
