"""A stack of members under each agent's name, who play in pairs that are matched for each step."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.data import Data
from emjax.interaction import Interaction, Language, as_symbols
from emjax.learners import graphs, population_scores
from emjax.learners.cast import Cast, Networks
from emjax.learners.imitation import Imitation
from emjax.learners.learner import Learner
from emjax.learners.matching import Matching, checked_pairs, random_pairs
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics
from emjax.learners.stacks import by_member, descended, where_played
from emjax.learners.state import TrainState
from emjax.support.errors import Error
from emjax.support.trees import take


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Population:
    """A learner with several members for some agents. Each gets the mean gradient of its pairs.

    Its state is that of `learner`, with a first axis on whatever belongs to an agent. The terms'
    states belong to the speakers. A reset replaces the oldest listener. In episodes, a pair is a
    team, whose speaker and listener are the first two agents of the environment.

    Attributes:
        speakers, listeners: the members of the agents in those roles. An agent that has both roles
            has one stack, of the greater number, whose members play one another.
        sizes: the members of any other agents, by name. The rest have one.
        match: who plays whom in a step.
        graph: in place of that, weights [members, members] by which each speaker draws its
            listener, and a member for any further role. Number n of each counts as one member.
        chances: by name or role, the chance that a member takes its update in a step. It is one
            number for all of them, or one for each.
    """

    learner: Learner
    speakers: int = 1
    listeners: int = 1
    _: KW_ONLY
    sizes: Mapping[str, int] = field(default_factory=dict)
    match: Matching = random_pairs
    graph: Any = None
    chances: Mapping[str, Any] = field(default_factory=dict)
    plays: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if min(self.speakers, self.listeners, *self.sizes.values()) < 1:
            raise Error("A Population needs at least one speaker and one listener.")
        if self.graph is not None:
            if self.match is not random_pairs:
                raise Error("--graph cannot apply beside a matching() of your own.")
            graphs.check(self.graph, *self._shape)
        for agent, chances in self.chances.items():
            if np.size(chances) not in (1, size := self.members(agent)):
                raise Error(
                    f"--{agent}_chances has {np.size(chances)} numbers, for {size} members."
                )

    @property
    def cast(self) -> Cast:
        return self.learner.cast

    @property
    def _pair(self) -> tuple[str, ...]:
        """The roles of the speaker and of the listener. A game may have only one."""
        return (self.cast.game.roles * 2)[:2]

    @property
    def _shape(self) -> tuple[int, int]:
        """The number of speakers, and of listeners."""
        return self.members(self._pair[0]), self.members(self._pair[1])

    @cached_property
    def _members(self) -> dict[str, int]:
        """By the agent's name, for those that were given a number."""
        found: dict[str, int] = {}
        pair = zip(self._pair, (self.speakers, self.listeners), strict=True)
        for agent, size in (*pair, *self.sizes.items()):
            name = self.cast.name_of(agent)
            found[name] = max(size, found.get(name, 1))
        return found

    def members(self, agent: str) -> int:
        """How many there are of the agent with this name or role."""
        return self._members.get(self.cast.name_of(agent), 1)

    def _places(self, params: Networks) -> dict[str, tuple[str, str]]:
        """For each seat, the name of its stack, and where the state of a pair has its member."""
        seats = {name: self.cast.seats_of(name) for name in params}
        return {x: (name, x if len(own) > 1 else name) for name, own in seats.items() for x in own}

    def member(
        self, state: TrainState, speaker: Any = 0, listener: Any = 0, **others: Any
    ) -> TrainState:
        """The state of one pair, as `learner` takes it. `others` are other agents' numbers.

        Any further role of the game has the listener's number, unless it is among those.
        """
        first, *rest = self.cast.game.roles
        numbers = {first: speaker} | dict.fromkeys(rest, listener)
        return self._seated(state, numbers | {self.cast.seat_of(x): others[x] for x in others})

    def _seated(self, state: TrainState, numbers: Mapping[str, Any]) -> TrainState:
        """The state of the members that have these `numbers` in each seat."""
        places = self._places(state.params).items()

        def seated(tree: Any, seat: str) -> Any:
            return jax.tree.map(lambda x: x[numbers.get(seat, 0)], tree)

        params, opt_state = (
            {place: seated(stacks[name], seat) for seat, (name, place) in places}
            for stacks in (state.params, state.opt_state)
        )
        terms = seated(state.terms, self._pair[0])
        return TrainState(params, opt_state, terms, state.steps, state.split)

    def init(self, key: Array, data: Data) -> TrainState:
        """A population's first state. Its first members are the agents of the plain game."""
        split = self.learner.split(key, data)
        keys = _keys(key, max(self._members.values()))
        return self._stacked(jax.vmap(lambda own: self.learner.joining(own, data, split))(keys))

    def with_agents(self, state: TrainState, params: Networks) -> TrainState:
        """The first `state`, as it would be if some stacks had started as `params`."""
        state = state.inheriting(params)

        def start(number: Array) -> TrainState:
            own = {x: take(stack, number % self.members(x)) for x, stack in state.params.items()}
            return self.learner.starting_from(own, state.split)

        return self._stacked(jax.vmap(start)(jnp.arange(max(self._members.values()))))

    def _stacked(self, states: TrainState) -> TrainState:
        """The population's state, from the states of as many learners as its largest stack."""
        params, opt_state = (
            {name: take(own, slice(self.members(name))) for name, own in stacks.items()}
            for stacks in (states.params, states.opt_state)
        )
        terms = take(states.terms, slice(self._shape[0]))
        return TrainState(params, opt_state, terms, *take((states.steps, states.split), 0))

    def pairing(self, key: Array) -> dict[str, Array]:
        """The member in each seat of each pair, in the step that has this key."""
        cast, key = self.cast, jax.random.split(key, 5)[4]
        sizes = {seat: size for name, size in self._members.items() for seat in cast.seats_of(name)}
        by_graph = partial(graphs.pairs, self.graph, cast.game.roles)
        return checked_pairs(self.match if self.graph is None else by_graph, key, sizes)

    def step(self, key: Array, state: TrainState, data: Data) -> tuple[TrainState, Metrics]:
        learner, pairs = self.learner, self.pairing(key)
        speakers, size = pairs[self._pair[0]], self._shape[0]
        keys, nobody = _keys(key, len(speakers)), jnp.zeros(len(speakers), int)
        everyone = {seat: pairs.get(seat, nobody) for seat in self._places(state.params)}

        def oldest(resets: Array, old: Array, new: Array) -> Array:
            return old.at[resets % self.listeners].set(new)

        def gather(key: Array, pair: dict[str, Array]) -> Any:
            return learner.gathered(key, self._seated(state, pair), data)

        def update(state: TrainState, number: Any) -> tuple[TrainState, Metrics]:
            def play(own: Any, key: Array, pair: dict[str, Array]) -> Any:
                return learner.gradients_on(own, number, key, self._seated(state, pair), data)

            def next_terms(interaction: Interaction, pair: dict[str, Array]) -> Any:
                own = self._seated(after, pair)
                return learner.next_terms(own.terms, interaction, own.params)

            grads, (metrics, interactions, running) = jax.vmap(play)(gathered, keys, pairs)
            after = self._descend(state, everyone, grads, running, self._updating(key))
            terms = by_member(jax.vmap(next_terms)(interactions, pairs), speakers, size)
            terms = where_played(speakers, size, terms, state.terms)
            return after._replace(terms=terms), jax.tree.map(jnp.mean, metrics)

        state = learner.after_reset(key, state, data, oldest)
        gathered = jax.vmap(gather)(keys, pairs)
        return learner.in_updates(update, state)

    def _updating(self, key: Array) -> dict[str, Array]:
        """For each stack that has chances, whether each member takes its update in this step."""
        found: dict[str, Array] = {}
        for number, (agent, chances) in enumerate(self.chances.items()):
            if np.any(np.asarray(chances) != 1):
                own = jax.random.fold_in(jax.random.split(key, 5)[4], 2**16 + number)
                takes = jax.random.bernoulli(own, jnp.float32(chances), (self.members(agent),))
                name = self.cast.name_of(agent)
                found[name] = found.get(name, True) & takes
        return found

    def _descend(
        self,
        state: TrainState,
        pairs: dict[str, Array],
        grads: Networks,
        running: Networks,
        updating: dict[str, Array],
    ) -> TrainState:
        """Updates each stack that has gradients in all its seats."""
        params, opt_state = dict(state.params), dict(state.opt_state)
        places, optimizers = self._places(state.params), self.learner.optimizers
        for name in state.params:
            seats = {seat: place for seat, (own, place) in places.items() if own == name}
            if all(grads.get(place) for place in seats.values()):
                played = [(pairs[seat], grads[x], running[x]) for seat, x in seats.items()]
                old, size = (params[name], opt_state[name]), self.members(name)
                params[name], opt_state[name] = descended(
                    optimizers, name, size, old, played, updating.get(name)
                )
        return state._replace(params=params, opt_state=opt_state, steps=state.steps + 1)

    def imitate(
        self, key: Array, state: TrainState, data: Data, teacher: Any, students: Any
    ) -> TrainState:
        """Each of the speakers `students` takes one supervised step, with its own optimiser.

        They learn the greedy messages of the speaker `teacher`, on one batch of training objects.
        """
        learner, lessons = self.learner, Imitation(self.learner, "speaker", 1.0)
        teachers, train = self.member(state, teacher).params, state.split.train
        lessons.check_teachable(teachers, state.split, data)
        draw_key, deal_key, dropout_key = jax.random.split(key, 3)
        targets = train.draw(draw_key, learner.batch_size)
        data = state.split.applied_to(data, training=True)
        batch = lessons.game.deal_to_speaker(deal_key, data, train, targets)
        messages = as_symbols(Agents(learner.cast, teachers).speak_of(batch.shown).message)
        name, place = self._places(state.params)["speaker"]

        def learn(student: Array) -> Any:
            own_key = jax.random.fold_in(dropout_key, student)
            taught, _ = lessons.learn(own_key, self.member(state, student), lambda: batch, messages)
            return taught.params[place], taught.opt_state[place]

        students = jnp.asarray(students)
        params, opt_state = jax.tree.map(
            lambda everyone, taught: everyone.at[students].set(taught),
            (state.params[name], state.opt_state[name]),
            jax.vmap(learn)(students),
        )
        return state._replace(
            params=state.params | {name: params}, opt_state=state.opt_state | {name: opt_state}
        )

    def evaluate(self, key: Array, state: TrainState, data: Data) -> Metrics:
        roles = self.cast.game.roles

        def team(*numbers: Any) -> TrainState:
            return self._seated(state, dict(zip(roles, numbers, strict=False)))

        sizes = list(map(self.members, roles))
        return population_scores.scores(self.learner, key, team, sizes, self.graph, data)

    def language(self, state: TrainState, data: Data) -> Language:
        """The first speaker's, with those of the `others`. Each has its own listener's trials."""

        def of_one(speaker: Array) -> Language:
            pair = self.member(state, speaker, speaker % self._shape[1])
            return self.learner.language(pair, data)

        languages = jax.lax.map(of_one, jnp.arange(size := self._shape[0]))
        first, *others = (take(languages, speaker) for speaker in range(size))
        return first._replace(others=tuple(others))

    # For the engine. `protocol.AnyLearner` explains these.

    @property
    def losses(self) -> tuple[str, ...]:
        return self.learner.losses

    @property
    def observed(self) -> tuple[str, ...]:
        own = "cross_play", *population_scores.by_distance(self.learner, self.graph)
        return (*self.learner.observed, *own) if self.learner.observed else ()

    @property
    def goals(self) -> dict[str, Any]:
        return self.learner.goals

    def done(self, metrics: Metrics) -> Array:
        return self.learner.done(metrics)

    def unflattened(self) -> "Population":
        return replace(self, learner=self.learner.unflattened())


def _keys(key: Array, count: int) -> Array:
    """The first pair has the plain game's key. A learner and the matching take five from that."""
    return jax.random.split(key, 5 + count)[5:].at[0].set(key)
