"""The base of every experiment in which a speaker signals to a listener: one method a part."""

import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax
import numpy as np
import optax

from emjax.catalog import (
    assembly,
    dictionaries,
    hooks,
    measures,
    parts,
    preflight,
    sampling,
    spelling,
)
from emjax.catalog.branching import BranchingFlags
from emjax.catalog.sources import Source, own_arrays, remembered, summary_of_arrays
from emjax.channels import Channel
from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Experiment, built_in_base, is_ours
from emjax.games.data import Data
from emjax.games.rules import Rules
from emjax.games.splits import Pool, Split
from emjax.games.views import Attributes, Game, view
from emjax.interaction import Interaction
from emjax.learners.customised import Score, Transition, one_step
from emjax.learners.play import Play, one_turn
from emjax.learners.protocol import Language, Phase
from emjax.readers.objects import Legend
from emjax.terms import standard
from emjax.user_code import digest_of_code, names_read_by

STEPS_TAKEN = ("speaker_steps", "listener_steps", "end_to_end_steps")
_OBJECTS = ("game", "speaker", "listener", "channel")  # The parts that have fields to compare.


@dataclass(frozen=True, kw_only=True)
class Signalling(BranchingFlags):
    """A user's subclass may override the methods from `meanings` to `figures`.

    A built-in subclass gives the `_source` of its objects, its `_rules`, and its agents.
    """

    extras: ClassVar = {
        "mean_length": "length",
        "cross_play": "cross-play",
        "agreement": "agreement",
        "ease_of_teaching": "ease of teaching",
    }
    _source: ClassVar[Source] = Source()
    _measures: ClassVar[Mapping[str, measures.Metric]] = measures.OF_ALL_MEANINGS
    _only_observe = (*Experiment._only_observe, "legend", *hooks.OBSERVING)
    # The settings that change what a network's inputs mean, perhaps without changing their shape.
    _of_inputs: ClassVar[tuple[str, ...]] = ("objects", "backbone", "weights_id", "size", "shapes")
    _fixed_parts: ClassVar[tuple[str, ...]] = ()  # The hooks that this experiment cannot have.

    def meanings(self) -> Any:
        """Every object, as whole numbers from 0, [objects, attributes]."""
        return self._source.meanings(self)

    def arrays(self) -> Any:
        """A dict of arrays that the game's views can read. All runs share one copy of them."""
        return {}

    def game(self) -> Game:
        """How the agents see the meanings."""
        return Attributes(self._source.sizes(self))

    def split(self, key: jax.Array) -> Any:
        """Which objects are held out: a bool for each, or their rows. It runs under `jit`."""
        data, rules = self._source.shapes(self), self._rules(hooks.call(self, "game"))
        return Rules.split(rules, key, data).holdout.mask(len(data.meanings))

    def speaker(self) -> Any:
        """The speaker, an `extend.Speaker`."""
        raise NotImplementedError

    def listener(self) -> Any:
        """The listener, a Flax module."""
        raise NotImplementedError

    def channel(self) -> Channel:
        """What is sent in training and in testing."""
        return parts.channel(self)

    def play(self) -> Play:
        """Who speaks when: a function from (key, agents, batch) to an Interaction."""
        return one_turn

    def terms(self) -> dict[str, Any]:
        """The summands of the loss, by name. Each is a function of the Interaction."""
        flags = "entropy_weight baseline baseline_decay kl_weight ema_decay length_cost"
        return standard(assembly.channel_of(self), **{x: getattr(self, x) for x in flags.split()})

    def transformation(self, agent: str) -> optax.GradientTransformation:
        """The optax transformation of the "speaker" or the "listener", in every phase."""
        return parts.transformation(self, agent)

    def transition(self) -> Transition:
        """What one step of play does: a function of (learner, key, state, data)."""
        return one_step

    def curves(self) -> dict[str, Callable[[Interaction], Any]]:
        """More learning curves, by name. Each is a function of the Interaction."""
        return {}

    def metrics(self) -> dict[str, Callable[[Language], Any]]:
        """The result columns that measure a run's language, by name."""
        length = {"mean_length": measures.mean_length} if self.lengths == "variable" else {}
        return {**self._measures, **length, **sampling.metrics_of(self)}

    def scores(self) -> dict[str, Score]:
        """More results of each evaluation, by name: functions of (learner, key, state, data)."""
        return {}

    def figures(self) -> dict[str, Callable[[Any, Any], object]]:
        """More figures for the report, by name. Each is a function of (axes, results)."""
        return {}

    # What follows is for the engine, the store and the report.

    def _score_names(self) -> list[str]:
        if not (names := list(hooks.call(self, "scores"))):
            return []
        others = {"run", "setting", "seed", "status", "phase", "step", "batch_acc", "entropy", "kl"}
        others |= {*self.specs(), *self.results, *self.language_metrics()}
        others |= {*hooks.call(self, "terms"), *hooks.call(self, "curves")}
        if taken := sorted(others.intersection(names)):
            raise Error(f"In scores(), {taken[0]!r} needs another name: a column has that one.")
        return names

    def _report_figures(self) -> dict[str, Callable[[Any, Any], object]]:
        return dict(hooks.call(self, "figures"))

    def _rules(self, views: Game) -> Rules:
        raise NotImplementedError

    def _in_lessons(self, rules: Any) -> Rules:
        """The game as a student of iterated learning meets it."""
        return rules

    def check(self) -> None:
        super().check()
        for name in self._fixed_parts:
            if hooks.is_overridden(self, name):
                raise Error(
                    f"{type(self).__name__}.{name}() cannot work here: in "
                    f"{built_in_base(type(self)).name}, the dataset decides that."
                )
        if hooks.is_overridden(self, "game"):
            self._view_shapes()

    def _view_shapes(self) -> dict[str, tuple[int, ...]]:
        """The (parts, features) in which each agent sees an object."""
        views = hooks.call(self, "game")

        def both(data: Data) -> dict[str, jax.Array]:
            key, objects = jax.random.key(0), jax.numpy.arange(len(data.meanings))
            every = Pool.whole(objects)
            every = every._replace(scalings=self._rules(views).scalings(data, every))
            data = Split(every, every).applied_to(data)
            return {
                agent: view(views, agent, key, data, objects) for agent in ("speaker", "listener")
            }

        return {
            agent: x.shape[1:] for agent, x in jax.eval_shape(both, self.shapes_of_data()).items()
        }

    def phases(self) -> list[Phase]:
        return assembly.phases_of(self)

    @classmethod
    def check_class(cls) -> None:
        if not is_ours(cls):
            spelling.check_experiment(cls)

    @classmethod
    def check_runs(cls, points: Sequence[Any], keys: Any) -> None:
        sampling.check_splits([x for x in points if x.has_uncertain_split()], keys)
        if not is_ours(cls):
            preflight.check_experiments(points, keys)

    def has_uncertain_split(self) -> bool:
        return sampling.is_uncertain(self)

    def _identities(self, rows: np.ndarray) -> np.ndarray:
        """A 64-bit digest of what the agents see of the objects in these rows."""
        return self._source.identities(self, rows)

    def _held_out_objects(self, keys: jax.Array) -> list[np.ndarray]:
        """The identities of the objects that the run of each key holds out."""
        held = preflight.splits_of(assembly.learner_of(self), keys, preflight.with_meanings(self))[
            1
        ]
        return [self._identities(x[:size]) for x, size in zip(held.rows, held.size, strict=True)]

    def _what_agents_compute(self, agents: Collection[str]) -> str:
        """A digest of all that decides what these agents do with their weights, in testing."""
        channel, kind = assembly.channel_of(self), type(self)
        modules = [hooks.call(self, x) for x in ("speaker", "listener") if x in agents]
        names = {"message_length", *self._of_inputs} | names_read_by(kind.play, kind)
        settings = {name: getattr(self, name) for name in self.specs() if name in names}
        views = hooks.call(self, "game")
        return digest_of_code([modules, views, channel.ends, channel.continuous, settings])

    def replaced_parts(self) -> list[str]:
        return [
            n for n, hook in hooks.HOOKS.items() if hook.trains and hooks.is_overridden(self, n)
        ]

    def _observers(self) -> dict[str, Callable[..., Any]]:
        found = {}
        for hook in (x for x in ("curves", "scores", "metrics") if hooks.is_overridden(self, x)):
            built_in = getattr(built_in_base(type(self)), hook)(self)
            for name, function in hooks.call(self, hook).items():
                if name not in built_in or digest_of_code(function) != digest_of_code(
                    built_in[name]
                ):
                    found[name] = function
        return found

    def may_plan_ahead(self) -> bool:
        return self.schedule != "constant" or not is_ours(type(self))

    def traceable_settings(self) -> list[str]:
        """A traced copy is built anew for each function, so it must come out the same each time."""
        kind, copy = type(self), self.with_traced({})
        for name in set(vars(self)) - set(self.__dataclass_fields__) - {"_remembered"}:
            cached = isinstance(getattr(kind, name, None), functools.cached_property)
            if not cached or digest(getattr(self, name)) != digest(getattr(copy, name)):
                return []
        for name in set(_OBJECTS) & set(self.replaced_parts()):
            if digest(hooks.call(self, name)) != digest(hooks.call(self, name)):
                return []
        return super().traceable_settings()

    def with_traced(self, numbers: Mapping[str, Any]) -> Self:
        copy = super().with_traced(numbers)
        vars(copy)["_remembered"] = remembered(self)
        return copy

    def data(self) -> Data:
        return _with_arrays(self._source.read(self), own_arrays(self))

    def shapes_of_data(self) -> Data:
        return _with_arrays(self._source.shapes(self), summary_of_arrays(self)[0])

    def data_key(self) -> Hashable:
        return self._source.key(self), *self.data_digests().values()

    def data_digests(self) -> dict[str, str]:
        digests = {}
        if hooks.is_overridden(self, "meanings"):
            digests["meanings"] = digest(self._source.read(self).meanings)
        if hooks.is_overridden(self, "arrays"):
            digests["arrays"] = summary_of_arrays(self)[1]
        return digests

    def data_origins(self) -> dict[str, str]:
        return super().data_origins() | self._source.digests(self)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls._source.complete(cls, given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return cls._source.fitted_defaults(cls, given)

    @classmethod
    def check_data(cls, points: Sequence[Any]) -> None:
        cls._source.check_files(points)

    def attachments(self) -> dict[str, Any]:
        return self._source.attachments(self)

    @classmethod
    def reattach(cls, name: str, content: Any) -> Any:
        return cls._source.reattach(name, content)

    def legend(self) -> Legend:
        """The names of the attributes and values in a meaning."""
        return self._source.legend(self)

    def language_metrics(self) -> dict[str, Callable[[Language], Any]]:
        built_in, own = built_in_base(type(self)).metrics(self), hooks.call(self, "metrics")
        columns = {"run", "setting", "seed", "status", *self.specs(), *self.results}
        if taken := sorted(
            set(own)
            & columns - set(built_in) - {"mean_length", "weighted_length", dictionaries.COLUMN}
        ):
            raise Error(f"In metrics(), {taken[0]!r} needs another name: a column has that one.")
        tested = {dictionaries.COLUMN: dictionaries.score} if dictionaries.applies(self) else {}
        return built_in | tested | dict(own)

    def finish(self, language: Language) -> Language:
        trials = language.trials and self._annotate(
            dictionaries.with_dictionary(self, language.trials), language
        )
        if self.lengths == "fixed":
            return language._replace(trials=trials)

        def without_ends(messages: np.ndarray) -> np.ndarray:
            return np.fromiter((row[row > 0].tolist() for row in messages), object, len(messages))

        messages, turns = jax.tree.map(without_ends, (language.messages, language.turns))
        return language._replace(messages=messages, turns=turns, trials=trials)

    def _annotate(self, trials: dict[str, Any], language: Language) -> dict[str, Any]:
        """A run's trials, with whatever else the report needs to show them without the data."""
        # The analyses of attention need a weight on each part, for symbols that are never padding.
        symbolic = self.lengths == "fixed" and language.vectors is None
        shapes = [(*trials["message"].shape, n) for n in (1, self._parts_in_report(language))]
        kept = {
            name: x
            for name, x in trials.items()
            if not name.endswith("_attention") or (symbolic and x.shape in shapes)
        }
        # The report's example rounds show a message as symbols, and an answer as a meaning.
        meanings = language.meanings[trials["object"]]
        own_marks = (
            "play" in self.replaced_parts() and np.shape(kept.get("answer", ())) != meanings.shape
        )
        if language.vectors is not None or own_marks:
            kept.pop("answer", None)
        return kept | {"meaning": meanings}

    def _parts_in_report(self, language: Language) -> int:
        """The report takes an agent's parts for the attributes."""
        return language.meanings.shape[1]


def _with_arrays(data: Data, arrays: Any) -> Data:
    """`data` with a user's `arrays`, which join those of any dataset."""
    if arrays is None or data.arrays is None:
        return data._replace(arrays=arrays if data.arrays is None else data.arrays)
    if not isinstance(arrays, Mapping) or set(arrays) & set(data.arrays):
        raise Error(
            f"arrays() must give a dict, with no name of the dataset's: {', '.join(data.arrays)}."
        )
    return data._replace(arrays=data.arrays | dict(arrays))
