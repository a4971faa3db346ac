"""Several speakers and listeners, who play in pairs that are drawn anew for each step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from emjax.learners.end_to_end import EndToEnd, State
from emjax.learners.pair import MOST_EVALUATED
from emjax.learners.protocol import Data, Language, Metrics


class Population(struct.PyTreeNode):
    """Its state is the learner's, with a first axis on whatever belongs to an agent."""

    learner: EndToEnd
    speakers: int = struct.field(pytree_node=False)
    listeners: int = struct.field(pytree_node=False)
    held_out: str = struct.field(pytree_node=False)  # the accuracy that cross-play averages

    def _keys(self, key: Array) -> Array:
        """One for each pair. The first pair's is that of the plain game."""
        others = jax.random.split(
            jax.random.fold_in(key, 2**31), max(self.speakers, self.listeners)
        )
        return others.at[0].set(key)

    def init(self, key: Array, data: Data) -> State:
        states = jax.vmap(self.learner.init, (0, None))(self._keys(key), data)
        steps, split = jax.tree.map(lambda x: x[0], (states.steps, states.split))
        states = states._replace(steps=steps, split=split)
        return self.member(states, slice(self.speakers), slice(self.listeners))

    def member(self, state: State, speaker: Any = 0, listener: Any = 0) -> State:
        """The state of one pair."""

        def take(tree: Any, index: Any) -> Any:
            return jax.tree.map(lambda x: x[index], tree)

        params, opt_state = (
            {"speaker": take(own["speaker"], speaker), "listener": take(own["listener"], listener)}
            for own in (state.params, state.opt_state)
        )
        ema, reward = take((state.ema_speaker, state.average_reward), speaker)
        return State(params, opt_state, ema, reward, state.steps, state.split)

    def pairing(self, key: Array) -> dict[str, Array]:
        """Each pair's speaker and listener. Everyone plays, and the fewer kind more than once."""
        sizes = {"speaker": self.speakers, "listener": self.listeners}
        keys = jax.random.split(jax.random.fold_in(key, 2**31 + 1), (2, 2))
        return {
            role: jax.random.permutation(who, size)[
                jax.random.permutation(where, max(sizes.values())) % size
            ]
            for (role, size), (who, where) in zip(sizes.items(), keys, strict=True)
        }

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        learner, pairs = self.learner, self.pairing(key)

        def oldest(resets: Array, old: Array, new: Array) -> Array:
            return old.at[resets % self.listeners].set(new)

        state = learner.after_reset(key, state, data, oldest)
        grads, (metrics, rewards, _) = jax.vmap(
            lambda key, *pair: learner.play(key, self.member(state, *pair), data)
        )(self._keys(key), pairs["speaker"], pairs["listener"])

        def by_agent(tree: Any, role: str, size: int) -> Any:
            """Each agent's mean over its pairs."""
            shares = jax.nn.one_hot(pairs[role], size, axis=0)
            shares /= shares.sum(axis=1, keepdims=True)
            return jax.tree.map(lambda x: jnp.tensordot(shares, x, 1, precision="highest"), tree)

        params, opt_state = {}, {}
        for role, size in (("speaker", self.speakers), ("listener", self.listeners)):
            own = state.params[role], state.opt_state[role], by_agent(grads[role], role, size)
            stepped = jax.vmap(learner.optimizer.descend)(*({role: x} for x in own))
            params[role], opt_state[role] = (x[role] for x in stepped)
        reward = by_agent(rewards, "speaker", self.speakers)
        return learner.updated(state, params, opt_state, reward), jax.tree.map(jnp.mean, metrics)

    def done(self, metrics: Metrics) -> Array:
        return self.learner.done(metrics)

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        """The first pair's accuracies, and then the whole population's measures."""
        pairs = np.indices((self.speakers, self.listeners)).reshape(2, -1).T
        scores = jax.lax.map(
            lambda pair: self.learner.evaluate(key, self.member(state, *pair), data), pairs
        )
        found = jax.tree.map(lambda x: x[0], scores) | {"cross_play": scores[self.held_out].mean()}
        return found | ({"agreement": self._agreement(state, data)} if self.speakers > 1 else {})

    def _agreement(self, state: State, data: Data) -> Array:
        """The chance that two speakers give an object the same message."""
        train = state.split.train.first(MOST_EVALUATED)
        messages = jax.lax.map(
            lambda index: self.learner.pair.name(
                self.member(state, index).params, data, train.rows
            ),
            jnp.arange(self.speakers),
        )
        first, second = np.triu_indices(self.speakers, 1)
        return train.mean((messages[first] == messages[second]).all(axis=-1).mean(axis=0))

    def language(self, state: State, data: Data) -> Language:
        return self.learner.language(self.member(state), data)
