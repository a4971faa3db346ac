"""REINFORCE, for a speaker's messages and for a listener's answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax import losses
from emjax.interaction import Interaction
from emjax.support.checks import check_shape, is_zero
from emjax.support.errors import Error
from emjax.terms.rounds import length_of, slots_right
from emjax.terms.sums import Term

BASELINES = ("none", "batch_mean", "moving_average", "standardized")


@dataclass(frozen=True)
class Reinforce(Term):
    """REINFORCE on every turn. Its state is the moving average of the reward.

    If the channel enumerates the messages, it is minus the expected reward, and needs no baseline.

    Attributes:
        baseline: what is taken from the reward: "none", the "batch_mean", the "moving_average",
            or with "standardized" the batch's mean before dividing by its deviation. Where a step
            has several samples, it is always the mean reward of the others in the same round.
        decay: the decay of the moving average.
        length_cost: what each symbol before the end takes from the reward.
        reward: a function from the Interaction to the reward of each round, [rounds].
    """

    baseline: str = "batch_mean"
    decay: Any = 0.99
    length_cost: Any = 0.0
    reward: Callable[[Interaction], Array] = slots_right

    def __post_init__(self) -> None:
        if self.baseline not in BASELINES:
            raise Error(
                f"baseline={self.baseline!r} is unknown: choose from {', '.join(BASELINES)}."
            )

    def advantage(self, interaction: Interaction, reward: Array, average: Array) -> Array:
        """The reward [rounds] less its baseline."""
        if interaction.samples > 1:  # The others do not depend on this one, so they add no bias.
            return reward - interaction.mean_of_other_samples(reward)
        if self.baseline == "none":
            return reward
        if self.baseline == "moving_average":
            # The average from before this batch does not depend on its samples, so adds no bias.
            return reward - average
        centred = reward - reward.mean()
        return centred if self.baseline == "batch_mean" else centred / (reward.std() + 1e-8)

    def _net_reward(self, interaction: Interaction) -> Array:
        reward = self.reward(interaction)
        check_shape(reward, "The reward of Reinforce must give", rounds=len(interaction.right))
        if is_zero(self.length_cost):
            return reward
        return reward - self.length_cost * length_of(interaction)

    def init(self, params: dict[str, Any]) -> Array:
        return jnp.float32(0)

    def __call__(self, interaction: Interaction, state: Array) -> Array:
        if (every := interaction.every_message) is not None:
            rewards = jax.lax.stop_gradient(interaction.for_each_message(self._net_reward))
            return -jnp.sum(every.chance * rewards, axis=0).mean()
        if any(turn.log_prob is None for turn in interaction.turns):
            raise Error("The term Reinforce needs a channel() with a log_prob, such as Sampled.")
        log_prob = jnp.asarray(sum(turn.log_prob for turn in interaction.turns))
        advantage = self.advantage(interaction, self._net_reward(interaction), state)
        return losses.reinforce(log_prob, advantage).mean()

    def update(self, state: Array, interaction: Interaction, params: dict[str, Any]) -> Any:
        return optax.incremental_update(self._net_reward(interaction).mean(), state, 1 - self.decay)


@dataclass(frozen=True)
class ReinforceChoice(Reinforce):
    """REINFORCE for a listener that samples its answer, with an entropy bonus (Perkins, 2021).

    Each slot of the answer has its own reward. The moving average follows the speaker's reward, so
    that both agents have one baseline.

    Attributes:
        entropy_weight: the weight of the bonus for the entropy of the listener's answer.
    """

    entropy_weight: Any = 0.0

    def __call__(self, interaction: Interaction, state: Array) -> Array:
        choice: Any = interaction.choice
        if choice is None:
            raise Error(
                "The term ReinforceChoice needs a listener that samples its answer, as in "
                "Reconstruction(samples=True) or with --listener_loss=reinforce."
            )
        right = interaction.right
        advantage = self.advantage(interaction, right, state / right.shape[1])
        weighted = jax.lax.stop_gradient(advantage[..., None] * choice.message)
        loss = losses.cross_entropy(choice.logits, weighted)
        return jnp.mean(loss - self.entropy_weight * losses.entropy(choice.logits))
