"""The base of every experiment in which agents signal to one another: one method for each part."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax
import numpy as np
import optax

from emjax.analysis import dictionary_arrays
from emjax.catalog import graphs, hooks, measures, parts, preflight, spelling
from emjax.catalog.flags import Flags
from emjax.catalog.sources import Listed, Source, Trials
from emjax.channels import Channel
from emjax.checks import is_zero
from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Experiment, Inheritance, as_result, built_in_base, is_ours
from emjax.games.data import Data, checked_meanings
from emjax.games.features import scalings_of
from emjax.games.rules import ROLES, USUAL_SHARE, Rules
from emjax.games.splits import Pool, Split
from emjax.games.views import Game, view
from emjax.interaction import Interaction, Language
from emjax.learners import chains, customised
from emjax.learners.cast import CHANNEL, Cast
from emjax.learners.learner import Learner
from emjax.learners.play import Play, one_turn
from emjax.learners.population import Matching, Population, random_pairs
from emjax.learners.protocol import Phase
from emjax.readers.objects import Legend
from emjax.terms import standard
from emjax.user_code import digest_of_code, names_read_by

STEPS_TAKEN = ("speaker_steps", "listener_steps", "end_to_end_steps")
_OBJECTS = ("game", "rules", "speaker", "listener", "agents", "channel")  # These have fields.
# The settings that change what an agent's inputs mean, perhaps without changing their shape.
_OF_INPUTS = ("objects", "attributes", "values", "backbone", "weights_id", "size", "shapes")


@dataclass(frozen=True, kw_only=True)
class Signalling(Flags):
    """A subclass may override the methods from `meanings` to `figures`, and emjax's own do."""

    extras: ClassVar = {
        "val_acc": "validation",
        "mean_length": "length",
        "cross_play": "cross-play",
        "agreement": "agreement",
        "ease_of_teaching": "ease of teaching",
        "reached": "reached",
        "steps_to_reach": "steps to reach",
    }
    _only_observe = (*Experiment._only_observe, "legend", *hooks.OBSERVING)

    def object_source(self) -> Source:
        """Where the objects come from, if not from `meanings`."""
        return Source(origin=type(self).__name__)

    def meanings(self) -> Any:
        """Every object, as whole numbers from 0, [objects, attributes]."""
        return self.object_source().meanings()

    def arrays(self) -> Any:
        """A dict of arrays that the game's views can read. All runs share one copy of them."""
        return {}

    def game(self) -> Game:
        """How the agents see the meanings."""
        return self._source.views()

    def rules(self) -> Rules:
        """The kind of game, which deals, marks and scores the rounds."""
        raise NotImplementedError

    def split(self, key: jax.Array) -> Any:
        """Which objects are held out: a bool for each, or their rows. It runs under `jit`."""
        data = self._source.shapes()
        return Rules.split(self._rules(), key, data).holdout.mask(len(data.meanings))

    def speaker(self) -> Any:
        """The speaker, an `extend.Speaker`."""
        raise NotImplementedError

    def listener(self) -> Any:
        """The listener, a Flax module."""
        raise NotImplementedError

    def agents(self) -> dict[str, Any]:
        """Every agent's Flax module, by its name."""
        return {name: self._part(name) for name in ("speaker", "listener")}

    def roles(self) -> dict[str, str]:
        """The name of the agent in each role, where that is not the role's own."""
        return {}

    def matching(self) -> Matching:
        """Who plays whom in a population: a function of (key, sizes)."""
        return random_pairs

    def channel(self) -> Channel:
        """What is sent in training and in testing."""
        return parts.channel(self)

    def play(self) -> Play:
        """Who speaks when: a function from (key, agents, batch) to an Interaction."""
        return one_turn

    def terms(self) -> dict[str, Any]:
        """The summands of the loss, by name. Each is a function of the Interaction."""
        flags = "entropy_weight baseline baseline_decay kl_weight ema_decay length_cost"
        flags += " entropy_cooling_steps speaker_reward"
        return standard(self._channel(), **{x: getattr(self, x) for x in flags.split()})

    def transformation(self, agent: str) -> optax.GradientTransformation:
        """The optax transformation of the agent with this name, in every phase."""
        return parts.transformation(self, self._listens(agent))

    def _listens(self, agent: str) -> bool:
        """Whether this agent has the listener's role, and not the speaker's too."""
        roles = Cast.roles_of(self._part("agents"), self._part("roles"))
        return agent == roles["listener"] != roles["speaker"]

    def transition(self) -> customised.Transition:
        """What one step of play does: a function of (learner, key, state, data)."""
        return customised.one_step

    def curves(self) -> dict[str, Callable[[Interaction], Any]]:
        """More learning curves, by name. Each is a function of the Interaction."""
        return {}

    def metrics(self) -> dict[str, Callable[[Language], Any]]:
        """The result columns that measure a run's language, by name."""
        length = {"mean_length": measures.mean_length} if self.lengths == "variable" else {}
        return measures.OF_ALL_MEANINGS | length | self._source.metrics()

    def scores(self) -> dict[str, customised.Score]:
        """More results of each evaluation, by name: functions of (learner, key, state, data)."""
        return {}

    def figures(self) -> dict[str, Callable[[Any, Any], object]]:
        """More figures for the report, by name. Each is a function of (axes, results)."""
        return {}

    # Putting those parts together.

    def phases(self) -> list[Phase]:
        """All the training of one run. Plain training is a chain of one generation."""
        learner = self._learner()
        if self.generations > 1 and self.method == "ilm":
            phases = chains.iterated(
                learner,
                self.steps,
                self.generations,
                supervised_steps=self.supervised_steps,
                lesson_fraction=self.lesson_fraction,
                remove_duplicates=self.duplicates == "remove",
                supervised_threshold=self.supervised_threshold,
                student=self._in_lessons_of(self.supervised_steps, learner),
            )
        else:
            phases = chains.equal_steps(self._population(learner), self.steps, self.generations)
        if self.teaching_steps:
            pupil = self._in_lessons_of(self.teaching_steps, learner)
            phases.append(chains.teaching(pupil, self.teaching_steps, phases[-1]))
        return customised.in_phases(phases, self._part("transition"), self._part("scores"))

    def _learner(self) -> Learner:
        """One of each agent, as this experiment has them play."""
        rules, agents = self._rules(), dict(self._part("agents"))
        if self._overrides("split"):
            rules = dataclasses.replace(rules, holdout=functools.partial(self._part, "split"))
        if self.validation_fraction:
            rules = dataclasses.replace(rules, validation=self.validation_fraction)
        roles = Cast.roles_of(agents, self._part("roles"), rules.roles)
        learner = self._learner_of(
            rules,
            agents.pop("speaker", None),
            agents.pop("listener", None),
            agents=agents,
            roles=roles,
            channel=self._channel(),
            terms=self._part("terms"),
            batch_size=self.batch_size,
            samples=self.samples,
            play=self._part("play"),
            curves=self._part("curves"),
            dropout=self.dropout,
            initial_values=self.init,
            reset_every=self.reset_every,
            threshold=self.threshold,
            stop_at=self.stop_at,
            embedding_scale=self.embedding_scale,
            precision=self.precision,
        )
        frozen = dict.fromkeys(self._named_by("freeze", learner.cast), optax.set_to_zero())
        each = self._transformations(learner.cast) | frozen
        return dataclasses.replace(learner, transformation=each)

    def _rules(self) -> Rules:
        """--holdout applies to a user's own rules too, and so does its size if they name none."""
        rules, source = self._part("rules"), self._source
        if (holdout := rules.holdout) is USUAL_SHARE:
            holdout = self._held_out_count()
        if isinstance(holdout, int | float) and source.sampling.kind not in ("random", "classes"):
            count = round(holdout * source.count) if isinstance(holdout, float) else holdout
            holdout = source.sampling.of_size(count)
        return rules if holdout is rules.holdout else dataclasses.replace(rules, holdout=holdout)

    def _held_out_count(self) -> int:
        """How many objects the flags ask to hold out."""
        return round(getattr(self, "holdout_fraction", USUAL_SHARE) * self._source.count)

    def _learner_of(self, *arguments: Any, **options: Any) -> Learner:
        return Learner(*arguments, **options)

    def _transformations(self, cast: Cast) -> dict[str, optax.GradientTransformation]:
        names = [name for name in cast.modules if name not in cast.game.seen_through]
        names += [CHANNEL] if type(cast.channel).init is not Channel.init else []
        return {name: self._part("transformation", name) for name in names}

    def _in_lessons_of(self, steps: int, learner: Learner) -> Learner:
        """In a lesson, `transformation` finds that lesson's budget in `self.steps`."""
        shorter = copy.copy(self)
        vars(shorter)["steps"] = steps
        return dataclasses.replace(learner, transformation=shorter._transformations(learner.cast))

    def _population(self, learner: Learner) -> Learner | Population:
        if not self._populous:
            return learner
        return Population(
            learner,
            self.speakers,
            self.listeners,
            match=self._part("matching"),
            graph=graphs.weights(self.graph, max(self.speakers, self.listeners), self.communities),
            chances={x: graphs.chances(getattr(self, f"{x}_chances")) for x in ROLES},
        )

    def _channel(self) -> Channel:
        """--lengths and --noise apply to a user's own channel as well."""
        channel = copy.copy(self._part("channel"))
        if self.lengths == "variable":
            vars(channel)["ends"] = True
        if not is_zero(self.noise):
            vars(channel)["noise"] = self.noise
        name = f"{type(self).__name__}.channel()"
        if channel.ends and self.lengths != "variable":
            raise Error(f"{name} has ends=True, which needs --lengths=variable.")
        if channel.continuous and (channel.ends or not is_zero(channel.noise)):
            raise Error(
                f"--lengths=variable and --noise need discrete symbols, and {name} is continuous."
            )
        return channel

    def _named_by(self, flag: str, cast: Cast) -> frozenset[str]:
        """The agents that a flag such as --freeze names, with all that goes with the speaker."""
        if (value := getattr(self, flag)) in ("none", "both"):
            return frozenset([*cast.modules, CHANNEL] if value == "both" else [])
        try:
            names = cast.names_of([word.strip() for word in value.split("+")])
        except Error as error:
            raise Error(f"--{flag}={value}: {error} It also takes none and both.") from None
        return names | {*cast.with_speaker} if cast.first in names else names

    def _refuse_part_of_an_agent(self, cast: Cast) -> None:
        """One set of weights may play several roles, and cannot be frozen or taken for just one."""
        for flag in ("freeze", "init_agents"):
            words = [word.strip() for word in getattr(self, flag).split("+")]
            for name, others in cast.partly_named(words).items():
                raise Error(
                    f"--{flag}={getattr(self, flag)} would apply to {', '.join(others)} too, "
                    f"since one agent, {name}, plays them all. Give each its own weights, or "
                    f"give --{flag}={name} if that is meant."
                )

    def _overrides(self, name: str) -> bool:
        """Whether a user's class, and not one of emjax's, has this method."""
        owners = (each for each in type(self).__mro__ if name in vars(each))
        return hasattr(built_in_base(type(self)), name) and not is_ours(next(owners))

    def _part(self, name: str, *arguments: Any) -> Any:
        """What the method `name` gives. If that is a user's, its kind is checked."""
        if not self._overrides(name):
            return getattr(self, name)(*arguments)
        return hooks.checked(type(self).__name__, name, getattr(self, name), *arguments)

    # The data.

    @property
    def _remembered(self) -> dict[str, Any]:
        """What has been worked out about the data. Traced copies share this."""
        return vars(self).setdefault("_remembered", {})

    @property
    def _source(self) -> Source:
        if "source" not in self._remembered:
            source, origin = self.object_source(), f"{type(self).__name__}.meanings()"
            if self._overrides("meanings") and "meanings" not in source.decides:
                rows = checked_meanings(self._part("meanings"), f"{origin} must give")
                source = Listed(rows, source, origin=origin, sampling=source.sampling)
            self._remembered["source"] = source
        return self._remembered["source"]

    def _own_arrays(self) -> Any:
        return arrays if jax.tree.leaves(arrays := self._part("arrays")) else None

    def _summary_of_arrays(self) -> tuple[Any, str]:
        """The shapes and the digest of the user's arrays. Each point of a grid keeps only these."""
        if "arrays" not in self._remembered:
            arrays, canonical = self._own_arrays(), jax.dtypes.canonicalize_dtype
            shapes = jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(x.shape, canonical(x.dtype)), arrays
            )
            named = {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(arrays)}
            self._remembered["arrays"] = shapes, digest(named)
        return self._remembered["arrays"]

    def data(self) -> Data:
        return self._source.read().with_arrays(self._own_arrays())

    def shapes_of_data(self) -> Data:
        return self._source.shapes().with_arrays(self._summary_of_arrays()[0])

    def data_key(self) -> Hashable:
        return self._source.key(), *self.data_digests().values()

    def data_digests(self) -> dict[str, str]:
        digests = {}
        if self._overrides("meanings"):
            digests["meanings"] = digest(self._source.meanings())
        if self._overrides("arrays"):
            digests["arrays"] = self._summary_of_arrays()[1]
        return digests

    def data_origins(self) -> dict[str, str]:
        return super().data_origins() | self._source.digests()

    def attachments(self) -> dict[str, Any]:
        return self._source.attachments()

    def legend(self) -> Legend:
        return self._source.legend()

    def _view_shapes(self) -> dict[str, tuple[int, ...]]:
        """The (parts, features) in which each role sees an object."""
        views, scaled = self._part("game"), list(self._source.features())

        def both(data: Data) -> dict[str, jax.Array]:
            key, every = jax.random.key(0), Pool.whole(jax.numpy.arange(len(data.meanings)))
            every = every._replace(scalings=scalings_of(scaled, data, every) or None)
            data = Split(every, every).applied_to(data)
            return {x: view(views, x, key, data, every.rows) for x in ("speaker", "listener")}

        return {
            x: seen.shape[1:] for x, seen in jax.eval_shape(both, self.shapes_of_data()).items()
        }

    def _with_meanings(self) -> Data:
        """The data, in which only the arrays are mere shapes."""
        data, source = self.shapes_of_data(), self._source
        if isinstance(data.meanings, np.ndarray):
            return data
        # Its real meanings would take reading the whole dataset, and only validation needs them.
        if "split" in source.decides and not self.validation_fraction:
            return data._replace(meanings=np.zeros(data.meanings.shape, np.int32))
        return data._replace(meanings=source.meanings())

    # Checks.

    def check(self) -> None:
        super().check()
        source, name = self._source, type(self).__name__
        for part in filter(self._overrides, source.decides):
            where = built_in_base(type(self)).name
            raise Error(
                f"{name}.{part}() cannot work here: in {where}, {source.origin} decides that."
            )
        if source.sampling.kind != "random" and self._overrides("split"):
            holdout = source.sampling.holdout
            raise Error(f"--holdout={holdout} cannot apply: {name} has its own split().")
        if source.sampling.kind in ("classes", "combinations"):
            source.sampling.check_labels(source.legend() if source.has_labels else None)
        if self._overrides("game"):
            self._view_shapes()
        if self.freeze != "none" or self._inheritance():
            cast = self._learner().cast
            self._named_by("freeze", cast)
            if self.reset_every and cast.roles["listener"] in self._named_by("freeze", cast):
                raise Error(
                    f"--freeze={self.freeze} would keep the listeners of --reset_every untrained."
                )

    @classmethod
    def check_class(cls) -> None:
        if not is_ours(cls):
            spelling.check_experiment(cls)

    def needs_trying_out(self) -> bool:
        is_plain = self._source.sampling.is_plain and self._source.shapes().kinds is None
        names_agents = self.freeze != "none" or self.init_agents != "both"
        is_usual = is_ours(type(self)) and is_plain and not self.validation_fraction
        return names_agents or not is_usual

    @classmethod
    def check_runs(cls, points: Sequence[Any], keys: Any) -> None:
        tried: set[Hashable] = set()
        for point in points:
            point._try_out(keys, tried)
        points[0]._metrics_on_trial()

    def _try_out(self, keys: jax.Array, tried: set[Hashable]) -> None:
        """`tried` has the splits that other points have been checked for."""
        learner, data, sampling = self._learner(), self._with_meanings(), self._source.sampling
        game, is_own = learner.game, self._overrides("split")
        self._refuse_part_of_an_agent(learner.cast)
        if not is_ours(type(self)):
            spelling.check_part(type(game.views), Game)
            spelling.check_part(type(game), Rules)
            spelling.check_part(type(learner.channel), Channel)
            preflight.check_parts(learner, data)
            self._score_names()  # These two refuse what does not fit.
            self._report_figures()
        fields = (x for x in vars(game).values() if isinstance(x, int | float | tuple))
        if (
            case := (id(self) if is_own else self.data_key(), *fields, str(game.holdout))
        ) not in tried:
            tried.add(case)
            size = "size" if "holdout_size" in self.specs() else "fraction"
            is_drawn = not is_own and sampling.kind not in ("column", "none")
            how = "split()" if is_own else f"--holdout={sampling.holdout}"
            remedy = f" Try another --holdout_{size}." if is_drawn else ""
            preflight.check_splits(learner, keys, data, how, remedy)

    def _language_to_try(self, key: jax.Array) -> Language:
        return preflight.random_language(self._learner(), key, self._with_meanings())

    def _metrics_on_trial(self) -> dict[str, str]:
        if self._overrides("metrics") and "trial" not in self._remembered:
            language = self.finish(self._language_to_try(jax.random.key(0)))
            found, own = {}, self._observers()
            for name, metric in self.language_metrics().items():
                if name in own:
                    first, again = (digest(as_result(name, metric(language))) for _ in range(2))
                    if first == again:  # A metric may draw at random.
                        found[name] = first
            self._remembered["trial"] = found
        return self._remembered.get("trial", {})

    # For the engine.

    def _parts_of_runs(self) -> Any:
        """The settings of lessons count even in one generation, since a sweep may gain more."""
        return self.object_source(), self.phases(), self.with_traced({"generations": 2}).phases()

    def may_plan_ahead(self) -> bool:
        return self.schedule != "constant" or not is_ours(type(self))

    def traceable_settings(self) -> list[str]:
        """A traced copy is built anew for each function, so it must come out the same each time."""
        kind, copy = type(self), self.with_traced({})
        for name in set(vars(self)) - set(self.__dataclass_fields__) - {"_remembered", "_adapted"}:
            cached = isinstance(getattr(kind, name, None), functools.cached_property)
            if not cached or digest(getattr(self, name)) != digest(getattr(copy, name)):
                return []
        for name in filter(self._overrides, _OBJECTS):
            if digest(self._part(name)) != digest(self._part(name)):
                return []
        return super().traceable_settings()

    def with_traced(self, numbers: Mapping[str, Any]) -> Self:
        copy = super().with_traced(numbers)
        vars(copy)["_remembered"] = self._remembered
        return copy

    # For the results.

    def _score_names(self) -> list[str]:
        if not (names := list(self._part("scores"))):
            return []
        others = {"run", "setting", "seed", "status", "phase", "step", "batch_acc", "entropy", "kl"}
        others |= {*self.specs(), *self.results, *self.language_metrics()}
        others |= {*self._part("terms"), *self._part("curves")}
        if taken := sorted(others.intersection(names)):
            raise Error(f"In scores(), {taken[0]!r} needs another name: a column has that one.")
        return names

    def language_metrics(self) -> dict[str, Callable[[Language], Any]]:
        built_in, own = built_in_base(type(self)).metrics(self), self._part("metrics")
        columns = {"run", "setting", "seed", "status", *self.specs(), *self.results}
        replaceable = {*built_in, "mean_length", "weighted_length", dictionary_arrays.COLUMN}
        if taken := sorted(set(own) & columns - replaceable):
            raise Error(f"In metrics(), {taken[0]!r} needs another name: a column has that one.")
        return built_in | dict(own)

    def columns_of_trials(self, names: Collection[str]) -> list[str]:
        is_wanted = dictionary_arrays.COLUMN in self.results and self._source.has_labels
        return [dictionary_arrays.COLUMN] if is_wanted and "probe_answers" in names else []

    def measure_trials(self, trials: Trials) -> dict[str, float]:
        found = dictionary_arrays.stored(trials)
        return {dictionary_arrays.COLUMN: found.score} if found else {}

    def finish(self, language: Language) -> Language:
        trials = language.trials and self._for_report(language.trials, language)
        if self.lengths == "fixed":
            return language._replace(trials=trials)

        def without_ends(messages: np.ndarray) -> np.ndarray:
            return np.fromiter((row[row > 0].tolist() for row in messages), object, len(messages))

        messages, turns = jax.tree.map(without_ends, (language.messages, language.turns))
        return language._replace(messages=messages, turns=turns, trials=trials)

    def _for_report(self, trials: Trials, language: Language) -> Trials:
        """The trials, with their meanings, and a dictionary in place of its tests' answers."""
        # The analyses of attention need a weight on each part, for symbols that are never padding.
        symbolic = self.lengths == "fixed" and language.vectors is None
        shapes = [(*trials["message"].shape, count) for count in (1, self._source.parts)]
        kept = {
            name: x
            for name, x in trials.items()
            if not name.startswith("probe_")
            if not name.endswith("_attention") or (symbolic and x.shape in shapes)
        }
        if self.columns_of_trials(trials):
            chooses, ends = "success" in trials, self.lengths == "variable"
            kept |= dictionary_arrays.of_probes(trials, chooses, ends)
        kept["meaning"] = language.meanings[trials["object"]]
        return self._source.illustrated(kept, self._overrides("game"))

    def _report_figures(self) -> dict[str, Callable[[Any, Any], object]]:
        return dict(self._part("figures"))

    # For the work directory, which keeps the runs of other code and of other objects apart.

    def replaced_parts(self) -> list[str]:
        return [name for name, hook in hooks.HOOKS.items() if hook.trains and self._overrides(name)]

    def _observers(self) -> dict[str, Callable[..., Any]]:
        found = {}
        for hook in filter(self._overrides, ("curves", "scores", "metrics")):
            built_in = getattr(built_in_base(type(self)), hook)(self)
            for name, own in self._part(hook).items():
                if name not in built_in or digest_of_code(own) != digest_of_code(built_in[name]):
                    found[name] = own
        return found

    def _inheritance(self) -> Inheritance | None:
        if not self.init_from:
            return None
        if "inherited" not in self._remembered:
            cast = self._learner().cast
            names = self._named_by("init_agents", cast)
            self._remembered["inherited"] = tuple(
                sorted(names and {*names, *cast.game.seen_through})
            )
        return Inheritance(self.init_from, self.init_where, self._remembered["inherited"])

    def _members(self, agent: str) -> int | None:
        """How many there are of an agent, or None if the state has no axis for members."""
        players = self._population(self._learner())
        return players.members(agent) if isinstance(players, Population) else None

    def _feature_arrays(self) -> dict[str, Any]:
        return self._source.features()

    def _held_out_rows(self, keys: jax.Array) -> list[np.ndarray]:
        """The rows of the objects that the run of each key holds out, or validates on."""
        split = preflight.splits_of(self._learner(), keys, self._with_meanings())
        sides = [side for side in (split.holdout, split.validation) if side]
        return [np.concatenate([x.rows[i, : x.size[i]] for x in sides]) for i in range(len(keys))]

    def _what_agents_compute(self, agents: Collection[str]) -> str:
        """A digest of all that decides what these agents do with their weights, in testing."""
        channel, kind = self._channel(), type(self)
        modules = [module for name, module in self._part("agents").items() if name in agents]
        names = {"message_length", *_OF_INPUTS} | names_read_by(kind.play, kind)
        settings = {name: getattr(self, name) for name in self.specs() if name in names}
        views = self._part("game")
        return digest_of_code([modules, views, channel.ends, channel.continuous, settings])
