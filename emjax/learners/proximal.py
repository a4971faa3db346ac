"""Proximal policy optimisation (Schulman et al., 2017), for a game of episodes."""

from dataclasses import dataclass, fields, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.interaction import Batch
from emjax.learners.cast import Networks
from emjax.learners.learner import Learner, Update
from emjax.learners.objective import Feedback
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics
from emjax.learners.state import TrainState
from emjax.support.trees import take


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False, kw_only=True)
class Proximal(Learner):
    """A step plays `batch_size` episodes, and then takes the learner's own update several times.

    Attributes:
        epochs: how often it goes through those episodes.
        minibatches: the parts into which it cuts them, each of which gives one update.
    """

    epochs: int = 2
    minibatches: int = 2

    @classmethod
    def of(cls, learner: Learner, epochs: int, minibatches: int) -> "Proximal":
        """A PPO learner with the game, the agents and all else of `learner`."""
        parts = {field.name: getattr(learner, field.name) for field in fields(Learner)}
        return cls(**parts, epochs=epochs, minibatches=minibatches)

    def gathered(self, key: Array, state: TrainState, data: Data) -> Batch:
        """New episodes. Each array has a first axis for the minibatches."""
        (target_key, play_key, _), size = jax.random.split(key, 3), self.batch_size
        game: Any = self.game
        dealt = game.batch(key, data, state.split, size, lambda pool: pool.draw(target_key, size))
        parts = jax.tree.map(lambda x: x.reshape(self.minibatches, -1, *x.shape[1:]), dealt)
        agents = Agents(self.cast, state.params, play_key, state.steps)
        keys = jax.random.split(play_key, self.minibatches)
        return parts.replace(aux=game.experience(keys, agents, parts.meanings))

    def gradients_on(
        self, gathered: Batch, number: Any, key: Array, state: TrainState, data: Data
    ) -> tuple[Networks, Feedback]:
        batch = take(gathered, number % self.minibatches)
        batch = batch.replace(shown=batch.aux.steps.moment.seen)
        own_key = jax.random.fold_in(jax.random.split(key, 3)[2], number)
        return self.objective.gradients(own_key, state, lambda: batch)

    def in_updates(self, update: Update, state: TrainState) -> tuple[TrainState, Metrics]:
        def within_step(before: TrainState, number: Array) -> tuple[TrainState, Metrics]:
            after, metrics = update(before, number)
            return after._replace(steps=state.steps), metrics

        numbers = jnp.arange(self.epochs * self.minibatches)
        after, metrics = jax.lax.scan(within_step, state, numbers)
        return after._replace(steps=state.steps + 1), jax.tree.map(jnp.mean, metrics)

    def unflattened(self) -> "Proximal":
        return replace(self, transformation=self.optimizers.unflattened())
