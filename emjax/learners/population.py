"""Several speakers and listeners, who play in pairs that are drawn anew for each step."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.rules import MOST_EVALUATED
from emjax.interaction import Interaction
from emjax.learners.imitation import Imitation
from emjax.learners.learner import Learner, State
from emjax.learners.play import Networks, as_symbols
from emjax.learners.protocol import Language, Metrics
from emjax.learners.rounds import speakers_part
from emjax.terms import Sum


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Population:
    """A learner with several agents of each kind. Each gets the mean gradient of its pairs.

    Its state is that of `learner`, with a first axis on whatever belongs to an agent. The terms'
    states belong to the speakers. A reset replaces the oldest listener.
    """

    learner: Learner
    speakers: int
    listeners: int

    def __post_init__(self) -> None:
        if min(self.speakers, self.listeners) < 1:
            raise Error("A Population needs at least one speaker and one listener.")

    @property
    def losses(self) -> tuple[str, ...]:
        return self.learner.losses

    @property
    def observed(self) -> tuple[str, ...]:
        return self.learner.observed

    @property
    def _sizes(self) -> dict[str, int]:
        return {"speaker": self.speakers, "listener": self.listeners}

    def _keys(self, key: Array) -> Array:
        """A key for each pair. The first pair's is that of the plain game."""
        others = jax.random.split(jax.random.fold_in(key, 2**31), max(self._sizes.values()))
        return others.at[0].set(key)

    def init(self, key: Array, data: Data) -> State:
        _, split = self.learner.pair.begin(key, data)
        states = jax.vmap(lambda own: self.learner.joining(own, data, split))(self._keys(key))
        return self._of_pairs(states)

    def _of_pairs(self, states: State) -> State:
        """The population's state, from one for each pair. All take the first pair's split."""
        steps, split = jax.tree.map(lambda x: x[0], (states.steps, states.split))
        states = states._replace(steps=steps, split=split)
        return self.member(states, slice(self.speakers), slice(self.listeners))

    def member(self, state: State, speaker: Any = 0, listener: Any = 0) -> State:
        """The state of one pair, as `learner` takes it."""

        def take(tree: Any, index: Any) -> Any:
            return jax.tree.map(lambda x: x[index], tree)

        params, opt_state = (
            {"speaker": take(own["speaker"], speaker), "listener": take(own["listener"], listener)}
            for own in (state.params, state.opt_state)
        )
        return State(params, opt_state, take(state.terms, speaker), state.steps, state.split)

    def pairing(self, key: Array) -> dict[str, Array]:
        """Each pair's speaker and listener. Everyone plays, and the fewer kind more than once."""
        keys = jax.random.split(jax.random.fold_in(key, 2**31 + 1), (2, 2))
        return {
            role: jax.random.permutation(who, size)[
                jax.random.permutation(where, max(self._sizes.values())) % size
            ]
            for (role, size), (who, where) in zip(self._sizes.items(), keys, strict=True)
        }

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        learner, pairs = self.learner, self.pairing(key)

        def oldest(resets: Array, old: Array, new: Array) -> Array:
            return old.at[resets % self.listeners].set(new)

        state = learner.after_reset(key, state, data, oldest)
        grads, (metrics, interactions, running) = jax.vmap(
            lambda key, *pair: learner.gradients(key, self.member(state, *pair), data)
        )(self._keys(key), *pairs.values())

        def by_agent(tree: Any, role: str) -> Any:
            """Each agent's mean over its pairs."""
            shares = jax.nn.one_hot(pairs[role], self._sizes[role], axis=0)
            shares /= shares.sum(axis=1, keepdims=True)

            def mean(x: Array) -> Array:
                found = jnp.tensordot(shares, x, 1, precision="highest")
                return (found if jnp.issubdtype(x.dtype, jnp.floating) else found.round()).astype(
                    x.dtype
                )

            return jax.tree.map(mean, tree)

        params, opt_state = {}, {}
        for role in pairs:
            own = state.params[role], state.opt_state[role]
            own += by_agent((grads[role], running[role]), role)
            descend = jax.vmap(learner.optimizers.descend, axis_size=self._sizes[role])
            params[role], opt_state[role] = (x[role] for x in descend(*({role: x} for x in own)))
        state = state._replace(params=params, opt_state=opt_state, steps=state.steps + 1)

        def next_terms(interaction: Interaction, *pair: Array) -> Any:
            own = self.member(state, *pair)
            return Sum(learner.terms).update(own.terms, interaction, own.params)

        terms = by_agent(jax.vmap(next_terms)(interactions, *pairs.values()), "speaker")
        return state._replace(terms=terms), jax.tree.map(jnp.mean, metrics)

    def imitate(self, key: Array, state: State, data: Data, teacher: Any, students: Any) -> State:
        """Each of the speakers `students` takes one supervised step, with its own optimiser.

        They learn the greedy messages of the speaker `teacher`, on one batch of training objects.
        """
        pair, lessons = self.learner.pair, Imitation(self.learner, "speaker", 1.0)
        teachers, train = self.member(state, teacher).params, state.split.train
        lessons.check_teachable(teachers, state.split, data)
        data = state.split.applied_to(data)
        draw_key, deal_key, dropout_key = jax.random.split(key, 3)
        targets = train.draw(draw_key, self.learner.batch_size)
        batch = pair.game.deal_to_speaker(deal_key, data, train, targets)
        messages = as_symbols(pair.speak(teachers, batch.shown))

        def learn(student: Array) -> Any:
            own_key = jax.random.fold_in(dropout_key, student)
            taught, _ = lessons.learn(own_key, self.member(state, student), batch, messages)
            return taught.params["speaker"], taught.opt_state["speaker"]

        students = jnp.asarray(students)
        params, opt_state = jax.tree.map(
            lambda everyone, taught: everyone.at[students].set(taught),
            (state.params["speaker"], state.opt_state["speaker"]),
            jax.vmap(learn)(students),
        )
        return state._replace(
            params=state.params | {"speaker": params},
            opt_state=state.opt_state | {"speaker": opt_state},
        )

    def with_agents(self, state: State, params: Networks) -> State:
        """The first `state`, as it would be if some kinds of agent had started as `params`."""
        state = state.inheriting(params)

        def of_pair(pair: Array) -> State:
            own = self.member(state, pair % self.speakers, pair % self.listeners)
            return self.learner.with_agents(own, {})

        return self._of_pairs(jax.vmap(of_pair)(jnp.arange(max(self._sizes.values()))))

    def unflattened(self) -> "Population":
        return replace(self, learner=self.learner.unflattened())

    def done(self, metrics: Metrics) -> Array:
        return self.learner.done(metrics)

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        """The first pair's accuracies, and then the whole population's measures."""
        pairs = np.indices((self.speakers, self.listeners)).reshape(2, -1).T
        scores = jax.lax.map(
            lambda pair: self.learner.evaluate(key, self.member(state, *pair), data), pairs
        )
        found = jax.tree.map(lambda x: x[0], scores)
        if (game := self.learner.game).holds_out:
            found["cross_play"] = scores.get(game.held_out_score, scores.get("holdout_acc")).mean()
        if self.speakers > 1 and not self.learner.channel.continuous:
            found["agreement"] = self._agreement(key, state, state.split.applied_to(data))
        return found

    def _agreement(self, key: Array, state: State, data: Data) -> Array:
        """The chance that two speakers give an object the same message, in the same round."""
        pair, train = self.learner.pair, state.split.train
        places = pair.tested(train.first(MOST_EVALUATED))

        def said(speaker: Array) -> Array:
            params = self.member(state, speaker).params

            def block(numbers: Array) -> Array:
                own = jax.random.fold_in(key, numbers[0])
                turns = pair.test(own, params, data, train, places.rows[numbers]).turns
                return jnp.argmax(speakers_part(turns), axis=-1)

            return pair.in_blocks(block, jnp.arange(len(places.rows)))

        messages = jax.lax.map(said, jnp.arange(self.speakers))
        first, second = np.triu_indices(self.speakers, 1)
        return places.mean((messages[first] == messages[second]).all(axis=-1).mean(axis=0))

    def language(self, state: State, data: Data) -> Language:
        """The first speaker's language."""
        return self.learner.language(self.member(state), data)
