"""What the supervised phases of iterated learning share, in any game (Perkins, 2021, §3.1)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from emjax.distinct import each_row_once
from emjax.games.splits import Pool
from emjax.learners.cast import CHANNEL, Cast, Networks
from emjax.learners.learner import Learner
from emjax.learners.optimizers import statistics, trainable, with_trainable
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics, reaches
from emjax.support.errors import Error

REMEDY = "Use --generations=1 or --method=equal_steps, and no --teaching_steps."


@dataclass(frozen=True, eq=False)
class Lessons:
    """Fresh agents imitate a teacher, on a share of the training meanings.

    Attributes:
        learner: gives the agents, the game, the optimisers and the batch size.
        role: who learns. It names the phase, and the curve of its loss.
        lesson_fraction: that share.
        threshold: a batch accuracy that ends the phase. 0 means none.
    """

    learner: Learner
    role: str
    lesson_fraction: float
    threshold: Any = 0.0
    plays: ClassVar[bool] = False

    def taught_by(self, teacher: Any, key: Array, data: Any) -> Any:
        """A fresh student, with a lesson from the state `teacher`, which may be None."""
        raise NotImplementedError

    def own(self, params: Networks) -> Networks:
        """The agents that these lessons train."""
        raise NotImplementedError

    @property
    def cast(self) -> Cast:
        return self.learner.cast

    def members(self, agent: str) -> None:
        """A lesson has one student, and its state has no axis for members."""

    def member(self, state: Any, *numbers: Any) -> Any:
        return state

    @property
    def observed(self) -> tuple[str, ...]:
        return self.learner.observed

    def init(self, key: Array, data: Any) -> Any:
        return self.taught_by(None, key, data)

    def done(self, metrics: Metrics) -> Array:
        return reaches(metrics, {"batch_acc": self.threshold})

    def chosen(self, key: Array, train: Pool, frequencies: Any) -> tuple[Array, Array]:
        """Some places in the training set, and whether each is in the lesson."""
        if frequencies is None:
            order = jax.random.permutation(key, len(train.rows))
        else:  # This is drawing without replacement, so frequent meanings tend to be taught.
            odds = jnp.log(jnp.asarray(frequencies)[train.rows])
            order = jnp.argsort(-odds - jax.random.gumbel(key, odds.shape))
        capacity = math.ceil(self.lesson_fraction * len(train.rows))
        size = jnp.maximum(1, jnp.round(self.lesson_fraction * train.size))
        return Pool.of(order, order < train.size).rows[:capacity], jnp.arange(capacity) < size

    def check_channel(self, params: Networks) -> None:
        if self.learner.channel.continuous:
            raise Error(f"A lesson needs discrete symbols, and channel() is continuous. {REMEDY}")
        if CHANNEL in params and self.role != "listener":
            raise Error(
                f"A speaker's lesson has its logits stand for symbols, and channel() learns what "
                f"they stand for. {REMEDY}"
            )

    def improved(
        self, key: Array, state: Any, attempt: Callable[[Agents], tuple[Array, Array]]
    ) -> tuple[Any, Metrics]:
        """One update of a state's `params` and `opt_state`. `attempt` gives loss and accuracy."""

        def loss(weights: Networks) -> tuple[Array, tuple[Metrics, Networks]]:
            params = with_trainable(state.params, weights)
            agents = Agents(self.cast, params, key, learning=tuple(weights))
            loss, accuracy = attempt(agents)
            metrics = {"batch_acc": accuracy, f"{self.role}_loss": loss}
            return loss, (metrics, statistics(agents.variables))

        gradient = jax.grad(partial(each_row_once, loss), has_aux=True)
        grads, (metrics, running) = gradient(trainable(self.own(state.params)))
        descend = self.learner.optimizers.descend
        params, opt_state = descend(state.params, state.opt_state, grads, running)
        return state._replace(params=params, opt_state=opt_state), metrics
