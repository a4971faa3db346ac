"""Checks an environment with JaxMARL's interface, and gives its dicts as arrays [agents, ...]."""

import contextlib
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.environments import info, jaxmarl
from emjax.support.checks import check_shape, describe, takes
from emjax.support.errors import Error

Hearing = Callable[[Any], Any]
"""Takes an environment's state. Gives [hearers, senders], true where a message arrives."""

MOST_AGENTS, MOST_ACTIONS, MOST_STEPS = 256, 2**16, 10_000
_MASKS = ("get_avail_actions", "get_legal_moves")  # Hanabi has the second.


class Discrete(NamedTuple):
    """A space of `n` actions, or of `n` observations."""

    n: int


class Moment(NamedTuple):
    """How things stand before the agents act. Each array has an axis for the agents.

    Attributes:
        observations: each agent's, as the environment gave it. They are a tuple.
        seen: [agents, features], the same, flattened and filled up with zeros.
        allowed: [agents, actions], true for those that it may take.
        hears: [agents, agents], true where the first hears the second's message in this step.
        is_done: [agents], true once its part, or the whole episode, has ended for good.
        is_alive: [agents], false while it is absent.
        is_new: [agents], true if whoever has this name was not there a step ago.
    """

    observations: Any
    seen: Array
    allowed: Array
    hears: Array
    is_done: Array
    is_alive: Array
    is_new: Array

    @property
    def goes_on(self) -> Array:
        """Whether the episode has yet to end. It has no axis for the agents."""
        return ~self.is_done.all(axis=-1)

    @property
    def is_playing(self) -> Array:
        return self.is_alive & ~self.is_done

    @property
    def has_choice(self) -> Array:
        return self.is_playing & (self.allowed.sum(axis=-1) > 1)


class Transition(NamedTuple):
    """What a step gives: the `rewards` [agents], and the numbers in its `info` by their names."""

    state: Any
    moment: Moment
    rewards: Array
    info: dict[str, Array]


class _Form(NamedTuple):
    """What one traced step has shown: the state's types, and the names in the step's `info`."""

    types: Any
    presence: tuple[str, ...]
    numbers: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Adapter:
    """One episode of `environment`. Making it traces that once, and names any mistake.

    Attributes:
        hearing: who hears whom, in place of the environment's own `who_hears`.
        idle: agents that always take their first legal action.
        attributes: the length of the meaning that its `reset` takes, or 0 if that takes none.
    """

    environment: Any
    hearing: Hearing | None = None
    idle: Sequence[str] = ()
    attributes: int = 0

    def __post_init__(self) -> None:
        for part in ("agents", "action_space", "reset", "step_env"):
            if not hasattr(self.environment, part) or isinstance(self.environment, type):
                raise Error(
                    "An environment is an object with agents, action_space(name), reset(key) and "
                    f"step_env(key, state, actions). {describe(self.environment)} has no {part}."
                )
        names = self.environment.agents
        are_names = isinstance(names, list | tuple) and all(isinstance(x, str) for x in names)
        if not (are_names and 0 < len(set(names)) == len(names) <= MOST_AGENTS):
            raise Error(
                f"{self._name}.agents must list from 1 to {MOST_AGENTS} distinct names, as strings."
            )
        if unknown := [name for name in self.idle if name not in names]:
            raise Error(f"--idle={unknown[0]} is none of the agents {', '.join(names)}.")

    def check(self) -> None:
        """Traces a reset and a step, and refuses what they give if it has the wrong form."""
        self._form  # noqa: B018

    @property
    def _name(self) -> str:
        return type(self.environment).__name__

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(self.environment.agents)

    @property
    def max_steps(self) -> int:
        """The steps after which an episode is over by the environment's own rules, or else 0."""
        return jaxmarl.most_steps(self.environment) or getattr(self.environment, "max_steps", 0)

    @cached_property
    def actions(self) -> tuple[int, ...]:
        """How many each agent has."""
        spaces = list(map(self.environment.action_space, self.agents))
        counts: list[Any] = [getattr(space, "n", 0) for space in spaces]
        for name, space, count in zip(self.agents, spaces, counts, strict=True):
            if not isinstance(count, numbers.Integral) or not 0 < int(count) <= MOST_ACTIONS:
                raise Error(
                    f"{self._name}.action_space({name!r}) must have `n`, the number of its "
                    f"discrete actions, from 1 to {MOST_ACTIONS:,}. It is a {type(space).__name__}."
                )
        return tuple(map(int, counts))

    @property
    def any_meaning(self) -> Array | None:
        """One that will do for tracing."""
        return jnp.zeros(self.attributes, jnp.int32) if self.attributes else None

    @cached_property
    def features(self) -> tuple[int, ...]:
        """How many numbers each agent sees."""

        def vectors(key: Array, meaning: Any) -> list[Array]:
            return self._vectors(self._reset(key, meaning)[0])

        return tuple(map(len, jax.eval_shape(vectors, jax.random.key(0), self.any_meaning)))

    @property
    def has_turnover(self) -> bool:
        """Whether agents come and go."""
        return bool(self._form.presence) or hasattr(self.environment, "who_starts")

    @property
    def numbers(self) -> tuple[str, ...]:
        """The names of the numbers in a step's `info`."""
        return self._form.numbers

    @property
    def state_structure(self) -> Any:
        return jax.tree.structure(self._form.types)

    @cached_property
    def _form(self) -> _Form:
        """A step may turn a whole number into a float, so the first state takes its types."""

        def one_step(key: Array, meaning: Any) -> tuple[Any, ...]:
            observations, first = self._reset(key, meaning)
            moment = self._first_moment(observations, first)
            step, presence = self._step(key, first, moment, jnp.zeros(len(self.agents), jnp.int32))
            return first, step.state, presence, step.info

        try:
            first, later, *entries = jax.eval_shape(one_step, jax.random.key(0), self.any_meaning)
        except (
            jax.errors.ConcretizationTypeError,
            jax.errors.TracerIntegerConversionError,
        ) as error:
            raise Error(
                f"{self._name} uses an array as a Python value, as `if` and int() do. It runs "
                f"under jax.jit, so use jnp.where. {str(error).splitlines()[1]}"
            ) from error
        before, after = (jax.tree.map(jnp.shape, state) for state in (first, later))
        if jax.tree.flatten(before) != jax.tree.flatten(after):  # A state may have its own ==.
            raise Error(
                f"{self._name}.step_env() must give a state with the shapes that reset() gave, "
                f"{before}. It gave {after}."
            )
        types = jax.tree.map(
            lambda x, y: x.dtype if x.dtype == y.dtype else jnp.result_type(x, y), first, later
        )
        return _Form(types, *map(tuple, entries))

    def reset(self, key: Array, meaning: Array | None = None) -> tuple[Any, Moment]:
        observations, state = self._reset(key, meaning)
        state = self._typed(state)
        return state, self._first_moment(observations, state)

    def step(self, key: Array, state: Any, moment: Moment, actions: Array) -> Transition:
        """An episode that has ended stays, and an agent whose part has ended is paid no more."""
        step, _ = self._step(key, state, moment, actions)
        later = self._typed(step.state)
        state = jax.tree.map(lambda x, y: jnp.where(moment.goes_on, x, y), later, state)
        pays_all = getattr(self.environment, "pays_after_done", None)
        if pays_all is None:
            pays_all = jaxmarl.pays_the_fallen(self.environment)
        is_paid = moment.goes_on if pays_all else ~moment.is_done
        return step._replace(state=state, rewards=jnp.where(is_paid, step.rewards, 0))

    def _typed(self, state: Any) -> Any:
        return jax.tree.map(jnp.asarray, state, self._form.types)

    def _reset(self, key: Array, meaning: Array | None) -> tuple[Any, Any]:
        arguments = (key, meaning) if self.attributes else (key,)
        if not takes(self.environment.reset, len(arguments)):
            wanted = "(key, meaning), since there are" if self.attributes else "(key), without"
            raise Error(f"{self._name}.reset() must take {wanted} meanings() in the experiment.")
        if not isinstance(found := self.environment.reset(*arguments), tuple) or len(found) != 2:
            raise Error(
                f"{self._name}.reset() must give (observations, state), not {describe(found)}."
            )
        self._by_agent(found[0], "reset()", "observations")
        return found

    def _first_moment(self, observations: Any, state: Any) -> Moment:
        nobody = jnp.zeros(len(self.agents), bool)
        is_alive = ~nobody
        if who_starts := getattr(self.environment, "who_starts", None):
            what = f"{self._name}.who_starts()"
            is_alive = info.for_each_agent(who_starts(state), self.agents, what)
        return self._moment(observations, state, nobody, is_alive, nobody)

    def _step(
        self, key: Array, state: Any, before: Moment, actions: Array
    ) -> tuple[Transition, dict[str, Array]]:
        """The environment's own step, and the entries of its `info` by which agents come and go."""
        found = self.environment.step_env(key, state, dict(zip(self.agents, actions, strict=True)))
        if not isinstance(found, tuple) or len(found) != 5:
            raise Error(
                f"{self._name}.step_env() must give (observations, state, rewards, dones, info), "
                f"not {describe(found)}."
            )
        observations, state, rewards, dones, entries = found
        self._by_agent(observations, "step_env()", "observations")
        if not isinstance(dones, Mapping) or "__all__" not in dones:
            raise Error(f'{self._name}.step_env() must give its dones as a dict with "__all__".')
        done = [self._number(dones.get(x, False), "done") for x in (*self.agents, "__all__")]
        is_done = before.is_done | (jnp.stack(done[:-1]) + done[-1] != 0)
        rewards = [
            self._number(x, "reward") for x in self._by_agent(rewards, "step_env()", "rewards")
        ]
        presence, numbers = info.read(entries, self.agents, f"{self._name}.step_env()")
        is_alive = presence.get("alive", jnp.ones_like(is_done))
        is_new = ~before.is_alive | presence.get("completed", False)
        moment = self._moment(observations, state, is_done, is_alive, is_new)
        return Transition(state, moment, jnp.stack(rewards), numbers), presence

    def _number(self, value: Any, what: str) -> Array:
        if np.size(value) != 1:
            raise Error(
                f"In {self._name}.step_env(), a {what} must be one number, not {describe(value)}."
            )
        return jnp.asarray(value, jnp.float32).reshape(())

    def _by_agent(self, values: Any, method: str, what: str) -> list[Any]:
        for name in self.agents:
            if not isinstance(values, Mapping) or name not in values:
                raise Error(
                    f"{self._name}.{method} must give its {what} as a dict by the agents' names, "
                    f"and has none for {name!r}."
                )
        return [values[name] for name in self.agents]

    def _vectors(self, observations: Mapping[str, Any]) -> list[Array]:
        """An observation from a `Discrete` space becomes one-hot. Any other is flattened."""

        def vector(name: str) -> Array:
            seen, space = observations[name], None
            if np.ndim(jax.tree.leaves(seen)[0]) == 0 and hasattr(
                self.environment, "observation_space"
            ):
                space = self.environment.observation_space(name)
            if hasattr(space, "n"):
                return jax.nn.one_hot(seen, space.n)  # type: ignore[union-attr]
            return jnp.concatenate([jnp.float32(jnp.ravel(x)) for x in jax.tree.leaves(seen)])

        return list(map(vector, self.agents))

    def _moment(
        self, observations: Any, state: Any, is_done: Array, is_alive: Array, is_new: Array
    ) -> Moment:
        vectors, count = self._vectors(observations), len(self.agents)
        for name, vector, size in zip(self.agents, vectors, self.features, strict=True):
            if len(vector) != size:
                raise Error(
                    f"{self._name}.step_env() gives {name!r} an observation of {len(vector)} "
                    f"numbers, and reset() gave it {size}."
                )
        seen = jnp.stack([jnp.pad(x, (0, max(self.features) - len(x))) for x in vectors])
        hearing = self.hearing or getattr(self.environment, "who_hears", None)
        hears = jnp.asarray(hearing(state) if hearing else ~np.eye(count, dtype=bool), bool)
        check_shape(hears, "Who hears whom must be", hearers=count, senders=count)
        is_playing = is_alive & ~is_done
        own = tuple(observations[name] for name in self.agents)
        seen, hears = jnp.where(is_playing[:, None], seen, 0), hears & is_playing[:, None]
        return Moment(own, seen, self._allowed(state, is_playing), hears, is_done, is_alive, is_new)

    def _allowed(self, state: Any, is_playing: Array) -> Array:
        """The environment takes an action from everyone. Those who have no say give their first."""
        most, legal = max(self.actions), self._legal(state)
        masks = jnp.stack([jnp.pad(jnp.asarray(x) != 0, (0, most - len(x))) for x in legal])
        chooses = is_playing & np.isin(self.agents, self.idle, invert=True) & masks.any(axis=1)
        return jnp.where(chooses[:, None], masks, masks.argmax(axis=1)[:, None] == np.arange(most))

    def _legal(self, state: Any) -> list[Any]:
        """Each agent's mask over its own actions."""
        for method in (x for x in _MASKS if hasattr(self.environment, x)):
            with contextlib.suppress(NotImplementedError):  # JaxMARL's base class has the first.
                given = getattr(self.environment, method)(state)
                masks = list(map(jnp.asarray, self._by_agent(given, f"{method}()", "masks")))
                for name, mask, count in zip(self.agents, masks, self.actions, strict=True):
                    check_shape(mask, f"{self._name}.{method}() must give {name!r}", actions=count)
                return masks
        return [np.ones(count, bool) for count in self.actions]
