"""A stack of members under each agent's name, who play in pairs that are matched for each step."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from emjax.checks import check_shape, describe
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.rules import MOST_EVALUATED
from emjax.games.surveys import in_turn
from emjax.interaction import Interaction, Language, as_symbols
from emjax.learners import graphs
from emjax.learners.cast import Networks
from emjax.learners.imitation import Imitation
from emjax.learners.learner import Learner, State
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics

Matching = Callable[[Array, dict[str, int]], Mapping[str, Array]]
"""Takes a key, and the members that each role can draw on. Gives each role's members, [pairs]."""


def random_pairs(key: Array, sizes: dict[str, int]) -> dict[str, Array]:
    """The usual matching. Everyone plays, and those of a smaller stack more than once."""
    keys, pairs = jax.random.split(key, (len(sizes), 2)), max(sizes.values())
    return {
        role: jax.random.permutation(who, size)[jax.random.permutation(where, pairs) % size]
        for (role, size), (who, where) in zip(sizes.items(), keys, strict=True)
    }


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Population:
    """A learner with several members for some agents. Each gets the mean gradient of its pairs.

    Its state is that of `learner`, with a first axis on whatever belongs to an agent. The terms'
    states belong to the speakers. A reset replaces the oldest listener.

    Attributes:
        speakers, listeners: the members of the agents in those roles. An agent that has both roles
            has one stack, of the greater number, whose members play one another.
        sizes: the members of any other agents, by name. The rest have one.
        match: who plays whom in a step.
        graph: in place of that, weights [members, members] by which each speaker draws its
            listener. Speaker n and listener n count as one member.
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

    def __post_init__(self) -> None:
        if min(self.speakers, self.listeners, *self.sizes.values()) < 1:
            raise Error("A Population needs at least one speaker and one listener.")
        if self.graph is not None:
            if self.match is not random_pairs:
                raise Error("--graph cannot apply beside a matching() of your own.")
            graphs.check(self.graph, self.members("speaker"), self.members("listener"))
        for agent, chances in self.chances.items():
            if np.size(chances) not in (1, size := self.members(agent)):
                raise Error(
                    f"--{agent}_chances has {np.size(chances)} numbers, for {size} members."
                )

    @cached_property
    def _members(self) -> dict[str, int]:
        """By the agent's name, for those that were given a number."""
        found: dict[str, int] = {}
        for agent, size in {
            "speaker": self.speakers,
            "listener": self.listeners,
            **self.sizes,
        }.items():
            name = self.learner.cast.name_of(agent)
            found[name] = max(size, found.get(name, 1))
        return found

    def members(self, agent: str) -> int:
        """How many there are of the agent with this name or role."""
        return self._members.get(self.learner.cast.name_of(agent), 1)

    def _places(self, params: Networks) -> dict[str, tuple[str, str]]:
        """For each seat, the name of its stack, and where the state of a pair has its member."""
        seats = {name: self.learner.cast.seats_of(name) for name in params}
        return {x: (name, x if len(own) > 1 else name) for name, own in seats.items() for x in own}

    def member(self, state: State, speaker: Any = 0, listener: Any = 0, **others: Any) -> State:
        """The state of one pair, as `learner` takes it. `others` are other agents' numbers."""
        seat_of, places = self.learner.cast.seat_of, self._places(state.params).items()
        numbers = {"speaker": speaker, "listener": listener} | {
            seat_of(x): others[x] for x in others
        }

        def take(tree: Any, seat: str) -> Any:
            return jax.tree.map(lambda x: x[numbers.get(seat, 0)], tree)

        params, opt_state = (
            {place: take(stacks[name], seat) for seat, (name, place) in places}
            for stacks in (state.params, state.opt_state)
        )
        return State(params, opt_state, take(state.terms, "speaker"), state.steps, state.split)

    def init(self, key: Array, data: Data) -> State:
        """Its first members are the agents of the plain game."""
        split = self.learner.split(key, data)
        keys = _keys(key, max(self._members.values()))
        return self._stacked(jax.vmap(lambda own: self.learner.joining(own, data, split))(keys))

    def with_agents(self, state: State, params: Networks) -> State:
        """The first `state`, as it would be if some stacks had started as `params`."""
        state = state.inheriting(params)

        def start(number: Array) -> State:
            own = {x: _take(stack, number % self.members(x)) for x, stack in state.params.items()}
            return self.learner.starting_from(own, state.split)

        return self._stacked(jax.vmap(start)(jnp.arange(max(self._members.values()))))

    def _stacked(self, states: State) -> State:
        """The population's state, from the states of as many learners as its largest stack."""
        params, opt_state = (
            {name: _take(own, slice(self.members(name))) for name, own in stacks.items()}
            for stacks in (states.params, states.opt_state)
        )
        terms = _take(states.terms, slice(self.members("speaker")))
        return State(params, opt_state, terms, *_take((states.steps, states.split), 0))

    def pairing(self, key: Array) -> dict[str, Array]:
        """The member in each seat of each pair, in the step that has this key."""
        cast, key = self.learner.cast, jax.random.split(key, 5)[4]
        sizes = {seat: size for name, size in self._members.items() for seat in cast.seats_of(name)}
        match = self.match if self.graph is None else partial(graphs.pairs, self.graph)
        if not isinstance(pairs := match(key, sizes), Mapping) or set(pairs) != set(sizes):
            roles = ", ".join(sizes)
            raise Error(f"A matching must give a dict for {roles}. It gave {describe(pairs)}.")
        for seat, members in pairs.items():
            what = f"A matching must give the {seat}'s members as"
            check_shape(members, what, pairs=jnp.size(pairs["speaker"]))
        return {seat: jnp.asarray(members) % sizes[seat] for seat, members in pairs.items()}

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        learner, pairs = self.learner, self.pairing(key)
        count = len(pairs["speaker"])

        def oldest(resets: Array, old: Array, new: Array) -> Array:
            return old.at[resets % self.listeners].set(new)

        def play(key: Array, pair: dict[str, Array]) -> Any:
            return learner.gradients(key, self.member(state, **pair), data)

        state = learner.after_reset(key, state, data, oldest)
        grads, (metrics, interactions, running) = jax.vmap(play)(_keys(key, count), pairs)
        everyone = {x: pairs.get(x, jnp.zeros(count, int)) for x in self._places(state.params)}
        state = self._descend(state, everyone, grads, running, self._updating(key))

        def next_terms(interaction: Interaction, pair: dict[str, Array]) -> Any:
            own = self.member(state, **pair)
            return learner.next_terms(own.terms, interaction, own.params)

        speakers, size = pairs["speaker"], self.members("speaker")
        terms = _by_member(jax.vmap(next_terms)(interactions, pairs), speakers, size)
        terms = _where_played(speakers, size, terms, state.terms)
        return state._replace(terms=terms), jax.tree.map(jnp.mean, metrics)

    def _updating(self, key: Array) -> dict[str, Array]:
        """For each stack that has chances, whether each member takes its update in this step."""
        found: dict[str, Array] = {}
        for number, (agent, chances) in enumerate(self.chances.items()):
            if np.any(np.asarray(chances) != 1):
                own = jax.random.fold_in(jax.random.split(key, 5)[4], 2**16 + number)
                takes = jax.random.bernoulli(own, jnp.float32(chances), (self.members(agent),))
                name = self.learner.cast.name_of(agent)
                found[name] = found.get(name, True) & takes
        return found

    def _descend(
        self,
        state: State,
        pairs: dict[str, Array],
        grads: Networks,
        running: Networks,
        updating: dict[str, Array],
    ) -> State:
        """A member's gradients in its several seats add up. One that has not played is kept."""
        params, opt_state, places = (
            dict(state.params),
            dict(state.opt_state),
            self._places(state.params),
        )
        for name, size in ((name, self.members(name)) for name in state.params):
            seats = {seat: place for seat, (own, place) in places.items() if own == name}
            if not all(grads.get(place) for place in seats.values()):
                continue
            each = (_by_member(grads[place], pairs[seat], size) for seat, place in seats.items())
            members = jnp.concatenate([pairs[seat] for seat in seats])
            statistics = jax.tree.map(
                lambda *x: jnp.concatenate(x), *map(running.get, seats.values())
            )
            old = params[name], opt_state[name]
            new = *old, _total(*each), _by_member(statistics, members, size)
            descend = jax.vmap(self.learner.optimizers.descend, axis_size=size)
            stepped = tuple(x[name] for x in descend(*({name: x} for x in new)))
            if name in updating:
                stepped = _where(updating[name], stepped, old)
            params[name], opt_state[name] = _where_played(members, size, stepped, old)
        return state._replace(params=params, opt_state=opt_state, steps=state.steps + 1)

    def imitate(self, key: Array, state: State, data: Data, teacher: Any, students: Any) -> State:
        """Each of the speakers `students` takes one supervised step, with its own optimiser.

        They learn the greedy messages of the speaker `teacher`, on one batch of training objects.
        """
        learner, lessons = self.learner, Imitation(self.learner, "speaker", 1.0)
        teachers, train = self.member(state, teacher).params, state.split.train
        lessons.check_teachable(teachers, state.split, data)
        draw_key, deal_key, dropout_key = jax.random.split(key, 3)
        targets = train.draw(draw_key, learner.batch_size)
        batch = learner.game.deal_to_speaker(deal_key, state.split.applied_to(data), train, targets)
        messages = as_symbols(Agents(learner.cast, teachers).speak_of(batch.shown).message)
        name, place = self._places(state.params)["speaker"]

        def learn(student: Array) -> Any:
            own_key = jax.random.fold_in(dropout_key, student)
            taught, _ = lessons.learn(own_key, self.member(state, student), batch, messages)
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

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        """The game's scores are means over the pairs, each counted as often as it plays."""
        learner, shape = self.learner, (self.members("speaker"), self.members("listener"))
        pairs = np.array([*np.ndindex(shape)])
        scores = jax.lax.map(lambda x: learner.evaluate(key, self.member(state, *x), data), pairs)
        shares = None if self.graph is None else graphs.shares(self.graph).ravel()
        found = {name: jnp.average(x, weights=shares) for name, x in scores.items()}
        if learner.game.holds_out:
            found["cross_play"] = learner.game.held_out_accuracy(scores).mean()
        matrices = {"accuracy": scores["train_acc"].reshape(shape)}
        if shape[0] > 1 and not learner.channel.continuous:
            matrices["agreement"] = self._agreement(key, state, state.split.applied_to(data))
            found["agreement"] = matrices["agreement"][np.triu_indices(shape[0], 1)].mean()
        return found | {
            name: matrices[measure][apart].mean()
            for name, (measure, apart) in self._by_distance.items()
            if measure in matrices
        }

    @cached_property
    def _by_distance(self) -> dict[str, tuple[str, np.ndarray]]:
        """On a graph, each further score's measure, and the pairs that it is the mean of."""
        distances = {} if self.graph is None else graphs.at_each_distance(self.graph)
        return {
            f"{measure}_by_distance.{distance}": (measure, apart)
            for measure, least in (("accuracy", 0), ("agreement", 1))
            for distance, apart in distances.items()
            if distance >= least
        }

    def _agreement(self, key: Array, state: State, data: Data) -> Array:
        """For each two speakers, the chance that they give a training object the same message."""
        game, train = self.learner.game, state.split.train.first(MOST_EVALUATED)

        def said(speaker: Array) -> Any:
            agents = Agents(self.learner.cast, self.member(state, speaker).params)
            rounds = max(len(train.rows), game.fewest_rounds(agents, state.split, data))
            return game.play(key, agents, data, [train], [in_turn(train, rounds)])[0]

        surveys = jax.lax.map(said, jnp.arange(self.members("speaker")))
        messages = surveys.record["message"].swapaxes(0, 1)
        same = (messages[:, :, None] == messages[:, None]).all(axis=-1)
        return _take(surveys, 0).mean(jnp.float32(same))

    def language(self, state: State, data: Data) -> Language:
        """The first speaker's, with those of the `others`. Each has its own listener's trials."""

        def of_one(speaker: Array) -> Language:
            pair = self.member(state, speaker, speaker % self.members("listener"))
            return self.learner.language(pair, data)

        languages = jax.lax.map(of_one, jnp.arange(size := self.members("speaker")))
        first, *others = (_take(languages, speaker) for speaker in range(size))
        return first._replace(others=tuple(others))

    # For the engine. `protocol.AnyLearner` explains these.

    @property
    def losses(self) -> tuple[str, ...]:
        return self.learner.losses

    @property
    def observed(self) -> tuple[str, ...]:
        own = "cross_play", *self._by_distance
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


def _take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)


def _total(first: Any, *others: Any) -> Any:
    return optax.tree.add(first, *others) if others else first


def _by_member(tree: Any, members: Array, size: int) -> Any:
    """For arrays [pairs, ...], each of `size` members' mean over the pairs that it was in."""
    shares = jax.nn.one_hot(members, size, axis=0)
    shares /= jnp.maximum(shares.sum(axis=1, keepdims=True), 1)

    def mean(x: Array) -> Array:
        found = jnp.tensordot(shares, x, 1, precision="highest")
        return (found if jnp.issubdtype(x.dtype, jnp.floating) else found.round()).astype(x.dtype)

    return jax.tree.map(mean, tree)


def _where_played(members: Array, size: int, new: Any, old: Any) -> Any:
    return _where(jnp.zeros(size, bool).at[members].set(True), new, old)


def _where(chosen: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda x, y: jax.vmap(jnp.where)(chosen, x, y), new, old)
