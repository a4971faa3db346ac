"""Proximal policy optimisation (Schulman et al., 2017), for a game of episodes."""

from dataclasses import dataclass, fields, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.interaction import Batch
from emjax.learners.learner import Learner
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics
from emjax.learners.state import TrainState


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

    def step(self, key: Array, state: TrainState, data: Data) -> tuple[TrainState, Metrics]:
        play_key, learn_key = jax.random.split(key)
        agents = Agents(self.cast, state.params, play_key, state.steps)
        rows = jnp.arange(self.batch_size // self.minibatches)
        keys = jax.random.split(play_key, self.minibatches)
        game: Any = self.game
        experience = game.experience(keys, agents, len(rows))

        def update(before: TrainState, number: Array) -> tuple[TrainState, Metrics]:
            own = jax.tree.map(lambda x: x[number % self.minibatches], experience)
            batch = Batch(rows, rows[:, None], own.steps.moment.seen, aux=own)
            own_key = jax.random.fold_in(learn_key, number)
            found = self.objective.gradients(own_key, before, lambda: batch)
            after, metrics = self.updated(before, *found)
            return after._replace(steps=state.steps), metrics

        state, metrics = jax.lax.scan(update, state, jnp.arange(self.epochs * self.minibatches))
        return state._replace(steps=state.steps + 1), jax.tree.map(jnp.mean, metrics)

    def unflattened(self) -> "Proximal":
        return replace(self, transformation=self.optimizers.unflattened())
