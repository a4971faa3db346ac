"""The loss of a batch, as the sum of a learner's terms, and each agent's gradient of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax.distinct import each_row_once
from emjax.games.evaluation.surveys import LOSS_PARTS
from emjax.interaction import SAMPLES, Batch, Interaction
from emjax.learners.cast import Cast, Networks
from emjax.learners.every_message import every_message
from emjax.learners.optimizers import statistics, trainable, with_trainable
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics
from emjax.learners.state import TrainState
from emjax.support.checks import check_shape
from emjax.support.errors import Error
from emjax.terms import Sum
from emjax.terms.rounds import policy_entropy
from emjax.terms.sums import Summands, Trainees

# The other columns of a learning curve.
_TAKEN = {
    *("run", "seed", "generation", "phase", "step", "train_acc", "gen_acc", "holdout_acc"),
    *("holdout_acc_discrete", "holdout_acc_exact", "cross_play", "agreement", "ease_of_teaching"),
    *("batch_acc", "weighted_acc", "chance", "train_chance", "train_mse", "holdout_mse"),
    *("val_acc", *LOSS_PARTS),
}


class Feedback(NamedTuple):
    """What a batch gives besides its gradients."""

    metrics: Metrics
    interaction: Interaction
    statistics: Networks  # The next running statistics of each agent.


@dataclass(frozen=True, eq=False)
class Objective:
    """A learner's loss. The `terms`, `curves` and `samples` are those of a `Learner`."""

    cast: Cast
    terms: Mapping[str, Any]
    curves: Mapping[str, Callable[[Interaction], Array]]
    samples: int

    def gradients(
        self, key: Array, state: TrainState, deal: Callable[[], Batch]
    ) -> tuple[Networks, Feedback]:
        """One pass back for each set of agents that some terms train. Usually there is one: all.

        `deal` gives the batch. Only from its code can one tell that many rounds have few objects.
        """
        weights, sets = trainable(state.params), list[Trainees]()

        def loss(index: int, weights: Networks) -> tuple[Array, Feedback]:
            by_agents, feedback = self.losses(key, weights, state, deal())
            sets[:] = by_agents
            return jnp.float32(list(by_agents.values())[index] if by_agents else 0), feedback

        def gradient(index: int) -> tuple[Networks, Feedback]:
            return jax.grad(partial(each_row_once, loss, index), has_aux=True)(weights)

        first, feedback = gradient(0)
        others = (gradient(index)[0] for index in range(1, len(sets)))
        grads: Networks = {}
        for agents, found in zip(list(sets), (first, *others), strict=False):
            for place in (x for x in found if agents is None or self.cast.name_of(x) in agents):
                own = found[place]
                grads[place] = optax.tree.add(grads[place], own) if place in grads else own
        return grads, feedback

    def losses(
        self, key: Array, weights: Networks, state: TrainState, batch: Batch
    ) -> tuple[dict[Trainees, Any], Feedback]:
        """The terms' sums on `batch`, by whom they train, as functions of the `weights`.

        They are means over the samples. What does not depend on a sample's key, such as the
        encoding of the objects, is computed once.
        """
        if self.samples == 1:
            return self._losses_of_sample(key, weights, state, batch)
        sets = list[Trainees]()

        def sample(key: Array) -> tuple[list[Any], Feedback]:
            by_agents, feedback = self._losses_of_sample(key, weights, state, batch)
            sets[:] = by_agents
            return list(by_agents.values()), feedback

        sums, each = jax.vmap(sample, axis_name=SAMPLES)(jax.random.split(key, self.samples))
        sums, metrics = jax.tree.map(jnp.mean, (sums, each.metrics))
        first, running = jax.tree.map(lambda x: x[0], (each.interaction, each.statistics))
        return dict(zip(sets, sums, strict=True)), Feedback(metrics, first, running)

    def _losses_of_sample(
        self, key: Array, weights: Networks, state: TrainState, batch: Batch
    ) -> tuple[dict[Trainees, Any], Feedback]:
        agents_key, play_key = jax.random.split(key)
        agents = Agents(self.cast, with_trainable(state.params, weights), agents_key, state.steps)
        interaction = agents.play(play_key, batch)
        running = statistics(agents.variables)
        every = every_message(agents, interaction) if self.cast.channel.enumerates else None
        for_terms = interaction.replace(samples=self.samples, every_message=every)
        summands = Sum(self.terms).each(for_terms, state.terms)
        metrics = self._metrics(interaction, summands)
        return summands.by_agents, Feedback(metrics, interaction.replace(agents=None), running)

    def _metrics(self, interaction: Interaction, summands: Summands) -> Metrics:
        """Everything that a step records: the terms, their further curves, and the `curves`."""
        named = {} if self.cast.channel.continuous else {"entropy": policy_entropy(interaction)}
        curves = {name: curve(interaction) for name, curve in self.curves.items()}
        origins = ("terms()", summands.values), ("terms()", summands.curves), ("curves()", curves)
        for origin, found in origins:
            for name, value in found.items():
                if name in _TAKEN or name in named:
                    raise Error(f"In {origin}, {name!r} needs another name: a curve has that one.")
                check_shape(value, f"Each of {origin} must give a scalar, and {name!r} did not")
                named[name] = jnp.asarray(value, jnp.float32)
        return self.cast.game.evaluation.progress(interaction) | named
