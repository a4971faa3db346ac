"""The base of every experiment: its settings, and the hooks that every kind of game has."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import optax

from emjax.authoring import expectations
from emjax.authoring.hooks import hooks_of
from emjax.channels import Channel, Sampled
from emjax.games.rules import AnyRules
from emjax.interaction import Interaction
from emjax.job import Metric, ResultColumns
from emjax.learners import customised
from emjax.learners.learner import Learner
from emjax.learners.play import Play, one_turn
from emjax.learners.protocol import Phase
from emjax.support.errors import Error
from emjax.support.settings import Settings, choice, inherited, setting, specs_of
from emjax.sweep.options import Options
from emjax.terms import standard

# Besides the options, these are flags, arguments of `train` and `load`, or columns of the results.
_RESERVED = {
    *("preset", "flagfile", "help", "plot", "compare", "experiment", "callback", "step"),
    *("name", "run", "seed", "status", "emjax_version", "cross_play"),
}

DEFINED: dict[str, list[type["Experiment"]]] = {}
"""Every class that has been defined, by its name and oldest first. Work directories need it."""


@dataclass(frozen=True, kw_only=True)
class EngineSettings(Settings):
    """The two settings that the engine itself reads."""

    eval_every: int = setting(
        250,
        "The training steps between evaluations, which are the points of the learning curves.",
        least=1,
        sweepable=False,
        section="What is recorded",
    )
    precision: str = choice(
        "float32 bfloat16",
        "What matrix products round their inputs to. Weights and sums stay float32. bfloat16 is "
        "for accelerators.",
        section="Devices and hosts",
    )


@dataclass(frozen=True, kw_only=True)
class Experiment(EngineSettings):
    """One point of a grid. It has settings and hooks, and `assemble` makes a `Job` of them.

    emjax looks up no other name on it, so every other name is for a subclass to use.

    Attributes:
        name: names its work directories. By default it is the class's name, in lower case.
        presets: named sets of flags, which --preset offers.
        columns: those of its results.
    """

    name: ClassVar[str] = "experiment"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    columns: ClassVar[ResultColumns] = ResultColumns()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _refuse_taken_names(cls)
        cls.name = vars(cls).get("name", cls.__name__.lower())
        if not (isinstance(cls.name, str) and re.fullmatch(r"[\w-]+", cls.name)):
            raise Error(f"{cls.__name__} needs a `name` of its own, of letters, digits, _ and -.")
        DEFINED.setdefault(cls.name, []).append(cls)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The settings that a user gave for a whole sweep, with their files read."""
        return given

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Other defaults, for the one point of a grid that has these `given` settings."""
        return {}

    @expectations.CHECK
    def check(self) -> None:
        """Raises `emjax.Error` if the settings contradict one another."""

    @expectations.RULES
    def rules(self) -> AnyRules:
        """The kind of game, which deals and marks the rounds."""
        raise Error(f"{type(self).__name__} needs rules().")

    @expectations.AGENTS
    def agents(self) -> dict[str, Any]:
        """Every agent's Flax module, by its name."""
        raise Error(f"{type(self).__name__} needs agents().")

    @expectations.ROLES
    def roles(self) -> dict[str, str]:
        """The name of the agent in each role, where that is not the role's own."""
        return {}

    @expectations.CHANNEL
    def channel(self) -> Channel:
        """What is sent in training and in testing."""
        return Sampled()

    @expectations.PLAY
    def play(self) -> Play:
        """Who speaks when: a function from (key, agents, batch) to an Interaction."""
        return one_turn

    @expectations.TERMS
    def terms(self) -> dict[str, Any]:
        """The summands of the loss, by name. Each is a function of the Interaction."""
        return standard(self.channel())

    @expectations.TRANSFORMATION
    def transformation(self, agent: str) -> optax.GradientTransformation:
        """The optax transformation of the agent with this name."""
        return optax.adam(1e-3)

    @expectations.PHASES
    def phases(self, learner: Learner) -> list[Phase]:
        """All the training of one run, given the learner that the other hooks describe."""
        raise Error(f"{type(self).__name__} needs phases(learner).")

    @expectations.TRANSITION
    def transition(self) -> customised.Transition:
        """What one step of play does: a function of (learner, key, state, data)."""
        return customised.one_step

    @expectations.CURVES
    def curves(self) -> dict[str, Callable[[Interaction], Any]]:
        """More learning curves, by name. Each is a function of the Interaction."""
        return {}

    @expectations.METRICS
    def metrics(self) -> dict[str, Metric]:
        """The result columns that measure a run's language, by name."""
        return dict(self.columns.metrics)

    @expectations.SCORES
    def scores(self) -> dict[str, customised.Score]:
        """More results of each evaluation, by name: functions of (learner, key, state, data)."""
        return {}

    @expectations.FIGURES
    def figures(self) -> dict[str, Callable[[Any, Any], object]]:
        """More figures for the report, by name. Each is a function of (axes, results)."""
        return {}


def _refuse_taken_names(kind: type[Experiment]) -> None:
    """A setting that a class declares needs a name that no group, hook, option or column has."""
    specs, bases = inherited(kind), [x for x in kind.__bases__ if issubclass(x, Experiment)]
    taken = {name for base in bases for name in (*hooks_of(base), *base.columns.results)}
    taken |= {*_RESERVED, *specs_of(Options), *dir(Experiment)}
    if not isinstance(kind.columns, ResultColumns) and "columns" in vars(kind):
        raise Error(
            f"{kind.__name__}.columns must be an extend.ResultColumns. If it is not meant for "
            "emjax, rename it."
        )
    for name, value in vars(kind).items():
        if not (isinstance(value, dataclasses.Field) and "spec" in value.metadata):
            continue
        if name in specs and specs[name].section:
            raise Error(
                f"{kind.__name__} declares the setting `{name}`, which emjax has too: "
                f"{specs[name].help} To give that a new default, write "
                f"`{name} = {value.default!r}`. For a setting of your own, choose another name, "
                f"such as `own_{name}`."
            )
        if name in taken:
            raise Error(
                f"{kind.__name__} cannot have a setting called `{name}`, because emjax has a "
                "flag, a column or an attribute of that name. Choose another name, such as "
                f"`own_{name}`."
            )
