"""Episodes that were played for learning, with how much better than expected each step went."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax import losses
from emjax.games.unrolling import Step


class Experience(NamedTuple):
    """The `aux` of the batch that is learnt from.

    Attributes:
        key: the one that the episodes were played with.
        steps: their record, [steps, episodes, agents, ...].
        advantages, targets: for the policy and for the critic, [steps, episodes, agents].
    """

    key: Array
    steps: Step
    advantages: Array
    targets: Array


class Estimates(NamedTuple):
    advantages: Array
    targets: Array


def is_valued(steps: Step) -> Array:
    """Where an agent has a return. One whose part has ended may still be paid."""
    return steps.moment.is_alive & steps.moment.goes_on[..., None]


def estimates(
    steps: Step,
    rewards: Array,
    predictions: Array,
    counts: Array,
    discount: Any,
    decay: Any,
    are_alike: bool,
) -> Estimates:
    """Generalised advantages, in units of their own spread, so the rewards' scale has no effect.

    Args:
        steps: the record of the episodes, with the steps first and the agents last.
        rewards: what the agents are to learn from, in that shape.
        predictions: the critic's, of how a return differs from the usual one at that step.
        counts: true where an agent has a choice, or is heard.
        discount, decay: those of `losses.advantages`.
        are_alike: whether the agents have one mean and spread, or each its own.
    """
    moments: Callable[..., Any] = _joint_moments if are_alike else _moments
    valued, is_new = is_valued(steps), steps.moment.is_new
    discount = discount * ~jnp.concatenate([is_new[1:], is_new[:1]])
    rewards = jnp.where(valued, rewards, 0)
    returns = losses.advantages(rewards, jnp.zeros_like(rewards), discount, 1)
    mean = jnp.expand_dims(jax.vmap(moments)(returns, valued)[0], range(1, rewards.ndim - 1))
    _, spread = moments(returns - mean, valued)
    values = valued * (mean + spread * predictions)
    advantages = losses.advantages(rewards, values, discount, decay)
    targets = (advantages + values - mean) * _inverse(spread, mean)
    mean, spread = moments(advantages, counts)
    return Estimates((advantages - mean) * _inverse(spread, mean) * counts, targets)


def _moments(values: Array, counts: Array) -> tuple[Array, Array]:
    """Each agent's mean and deviation, over the places that `counts` marks."""
    weights, values = (x.reshape(-1, x.shape[-1]) for x in (counts, values))
    total = jnp.maximum(weights.sum(axis=0), 1)
    mean = jnp.sum(weights * values, axis=0) / total
    return mean, jnp.sqrt(jnp.sum(weights * (values - mean) ** 2, axis=0) / total)


def _joint_moments(values: Array, counts: Array) -> tuple[Array, ...]:
    found = _moments(values[..., None], counts[..., None])
    return tuple(jnp.broadcast_to(x, values.shape[-1:]) for x in found)


def _inverse(spread: Array, mean: Array) -> Array:
    """1 / `spread`, or 0 if the values differ from their `mean` only by rounding."""
    varies = spread > 1e-5 * abs(mean)
    return varies / jnp.where(varies, spread, 1)
