"""The trained agents of a game of episodes."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.analysis import dictionary_arrays
from emjax.analysis.dictionaries import Dictionary
from emjax.api.trained import TrainedAgent
from emjax.games.data import checked_meanings
from emjax.games.evaluation.episodes import HEARING
from emjax.games.unrolling import Deal, Script
from emjax.interaction import as_symbols
from emjax.job import Job
from emjax.learners import guests
from emjax.learners.cast import Cast, Networks
from emjax.learners.play import Agents
from emjax.support.checks import describe
from emjax.support.errors import Error
from emjax.support.settings import Spec


class Played(NamedTuple):
    """Some episodes. Each array is [episodes, steps, agents, ...], in the environment's order."""

    seen: np.ndarray
    hears: np.ndarray
    messages: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    is_playing: np.ndarray


class PlayedEpisodes(Played):
    """Those, with each episode's `meanings` or None, and the numbers in its last step's `info`."""

    meanings: np.ndarray | None
    info: dict[str, np.ndarray]


class Team:
    """A run's agents, in their environment.

    Attributes:
        agents: the environment's names.
        named: each network, by its own.
        meanings: all of the game's, or None if it has none.
        holdout: for each of those, whether the run held it out.
    """

    def __init__(self, job: Job, cast: Cast, params: Networks, split: Any) -> None:
        self._job, self._cast, self._params, self._split = job, cast, params, split
        self._rules: Any = cast.game
        self.agents, self._data = cast.game.roles, job.inputs.read()
        self.named = {name: TrainedAgent(cast, params, name) for name in cast.modules}
        self.meanings = self._data and np.array(self._data.meanings)
        self.holdout = self._data and np.array(split.holdout.mask(len(self.meanings)))

    def play(
        self,
        episodes: int | None = None,
        seed: int = 0,
        hearing: str = "all",
        *,
        meanings: Any = None,
        messages: Mapping[str, Any] | None = None,
    ) -> PlayedEpisodes:
        """New episodes in testing mode.

        Args:
            episodes: how many. By default there is one for each of `meanings`, or just one.
            seed: decides the environment's luck.
            hearing: "all", "muted" or "scrambled".
            meanings: [n, attributes], which the episodes go through in turn. By default they are
                the run's training meanings.
            messages: what some agents are made to say, by their names: [length] in every step,
                [episodes, length] in every step of each episode, or [episodes, steps, length].
                A symbol of -1 leaves that place to the agent. On a continuous channel each has a
                last axis for its vectors, and NaN does that.
        """
        if hearing not in HEARING:
            raise Error(f"hearing={hearing!r} is unknown: choose from {', '.join(HEARING)}.")
        given = None if meanings is None else self._checked_meanings(meanings)
        episodes = (1 if given is None else len(given)) if episodes is None else episodes
        episodes = Spec(1, "", least=2 if hearing == "scrambled" else 1).parse("episodes", episodes)
        key = jax.random.key(Spec(0, "").parse("seed", seed))
        if given is None:
            pool = self._split and jax.device_put(self._split.train)
            deal, _ = self._rules.evaluation.dealt(key, self._data, pool, episodes)
        else:
            deal = Deal(jnp.arange(episodes), given[np.arange(episodes) % len(given)])
        script = Script(messages=self._script(messages, episodes) if messages else None)
        *arrays, info = jax.device_get(
            _played(self._cast, hearing, self._params, key, deal, script)
        )
        played = PlayedEpisodes(*arrays)
        played.meanings, played.info = jax.device_get(deal.meanings), info
        return played

    def with_agent(self, name: str, other: "Team") -> "Team":
        """This team, in which the agent `name` is that of another run."""
        self._check_agent(name)
        if not isinstance(other, Team):
            raise Error(f"with_agent() takes a team from emjax.load, not {describe(other)}.")
        if difference := guests.misfit(self._cast, other._cast):
            raise Error(f"{name} cannot join this team: the two runs differ in their {difference}.")
        cast, params = guests.with_guest(self._cast, self._params, name, other._cast, other._params)
        return Team(self._job, cast, params, self._split)

    def tested_dictionary(self, by_place: bool) -> Dictionary:
        """What `emjax.dictionary` gives for this team."""
        language = jax.device_get(_language(self._cast, self._params, self._split, self._data))
        measures = self._job.measures
        trials = measures.finish(language).trials
        if (found := dictionary_arrays.stored(trials, by_place, measures.legend())) is None:
            raise Error("A dictionary needs discrete symbols that someone hears.")
        return found

    def _check_agent(self, name: str) -> None:
        if name not in self.agents:
            raise Error(f"{name!r} is none of the agents {', '.join(self.agents)}.")

    def _checked_meanings(self, meanings: Any) -> np.ndarray:
        """They need not be among the game's, but their values must be in its range."""
        if self.meanings is None:
            raise Error("This game has no meanings(), so play() takes none.")
        rows = checked_meanings(meanings, "`meanings` must be")
        largest = self.meanings.max(axis=0)
        if rows.shape[1] != len(largest) or (rows > largest).any():
            raise Error(f"`meanings` needs rows with values up to {largest.tolist()}.")
        return rows

    def _script(self, messages: Mapping[str, Any], episodes: int) -> np.ndarray:
        """The forced messages [steps, episodes, agents, ...], with the other agents left free."""
        (length, vocab), is_real = self._rules.message_shape, self._cast.channel.continuous
        one, steps = (length, vocab) if is_real else (length,), self._rules.horizon
        free = np.float32(np.nan) if is_real else np.int32(-1)
        script = np.full((episodes, steps, len(self.agents), *one), free)
        shapes = [one, (episodes, *one), (episodes, steps, *one)]
        for name, given in messages.items():
            self._check_agent(name)
            said, what = np.asarray(given), f"messages[{name!r}]"
            if said.shape not in shapes:
                wanted = " or ".join(str(list(x)) for x in shapes)
                raise Error(f"{what} needs the shape {wanted}, and has {list(said.shape)}.")
            if not is_real and not (
                said.dtype.kind in "iu" and -1 <= said.min() <= said.max() < vocab
            ):
                raise Error(f"{what} needs symbols from 0 to {vocab - 1}, or -1.")
            script[:, :, self.agents.index(name)] = (
                said[:, None] if said.shape == shapes[1] else said
            )
        return script.swapaxes(0, 1)


@partial(jax.jit, static_argnums=(0, 1))
def _played(
    cast: Any, hearing: str, params: Networks, key: Array, deal: Deal, script: Script
) -> Any:
    steps = cast.game.unrolling(Agents(cast, params)).play(key, deal, script, HEARING[hearing])
    moment, said = (
        steps.moment,
        steps.message if cast.channel.continuous else as_symbols(steps.message),
    )
    each = moment.seen, moment.hears, said, steps.action, steps.reward, moment.is_playing
    return *(x.swapaxes(0, 1) for x in each), jax.tree.map(steps.at_the_end, steps.info)


@partial(jax.jit, static_argnums=0)
def _language(cast: Cast, params: Networks, split: Any, data: Any) -> Any:
    return cast.game.evaluation.language_with_trials(Agents(cast, params), split, data)
