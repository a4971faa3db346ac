"""Losses and rewards. Each returns one number a round, and sums over the symbols of a message."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

__all__ = [
    "advantages",
    "choice_loss",
    "clipped_policy",
    "cross_entropy",
    "entropy",
    "kl",
    "reinforce",
    "success",
]


def cross_entropy(logits: Array, targets: Array) -> Array:
    """The negative log-probability of `targets`, summed over the slots.

    Args:
        logits: [rounds, slots, choices]. A slot is a place in a message, or an attribute.
        targets: the same shape, one-hot.
    """
    chex.assert_rank(logits, 3)
    chex.assert_equal_shape([logits, targets])
    return -jnp.sum(targets * jax.nn.log_softmax(logits), axis=(1, 2))


def reinforce(log_prob: Array, advantage: Array) -> Array:
    """The surrogate loss whose gradient is the policy gradient (Williams, 1992).

    Args:
        log_prob: [rounds], the log-probability of what was sampled.
        advantage: [rounds], the reward less its baseline. No gradient flows into it.
    """
    chex.assert_rank(advantage, 1)
    chex.assert_equal_shape([log_prob, advantage])
    return -jax.lax.stop_gradient(advantage) * log_prob


def clipped_policy(
    log_prob: Array, old_log_prob: Array, advantage: Array, clip: ArrayLike
) -> Array:
    """PPO's surrogate loss (Schulman et al., 2017). Only `log_prob` gets a gradient.

    Args:
        log_prob, old_log_prob: [rounds], of what was sampled, now and when it was.
        advantage: [rounds].
        clip: how far the ratio of the two probabilities may move from 1, and still gain.
    """
    chex.assert_equal_shape([log_prob, old_log_prob, advantage])
    ratio = jnp.exp(log_prob - jax.lax.stop_gradient(old_log_prob))
    advantage = jax.lax.stop_gradient(advantage)
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def advantages(rewards: Array, values: Array, discount: ArrayLike, decay: ArrayLike) -> Array:
    """Generalised advantage estimates (Schulman et al., 2016), for whole episodes.

    Args:
        rewards: [steps, ...], with zeros after an episode's end.
        values: the same shape and zeros, predicted before each step.
        discount: what a reward is multiplied by for each step until it. It may have the same shape,
            with 0 after the steps at which a return ends.
        decay: λ. With 1, the estimate is the return less the value.
    """
    chex.assert_equal_shape([rewards, values])
    later = jnp.concatenate([values[1:], jnp.zeros_like(values[:1])])

    def add(following: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        surprise, kept = step
        return (surprise + kept * following,) * 2

    surprises = rewards + discount * later - values
    steps = surprises, jnp.broadcast_to(jnp.multiply(discount, decay), surprises.shape)
    return jax.lax.scan(add, jnp.zeros_like(surprises[0]), steps, reverse=True)[1]


def length_log_prob(logits: Array, message: Array) -> Array:
    """The log-probability of ending where `message` [..., length, vocab] does, by symbol 0."""
    log_probs, goes_on = jax.nn.log_softmax(logits), message.argmax(axis=-1) > 0
    each = jnp.where(goes_on, jax.nn.logsumexp(log_probs[..., 1:], axis=-1), log_probs[..., 0])
    length = jnp.cumprod(goes_on, axis=-1).sum(axis=-1, keepdims=True)
    return jnp.sum(each, axis=-1, where=jnp.arange(each.shape[-1]) <= length)


def entropy(logits: Array) -> Array:
    """The entropy, in nats, of a policy given as logits [rounds, length, vocab]."""
    chex.assert_rank(logits, 3)
    log_p = jax.nn.log_softmax(logits)
    return -jnp.sum(jnp.exp(log_p) * log_p, axis=(1, 2))


def kl(logits: Array, anchor_logits: Array) -> Array:
    """The Kullback-Leibler divergence KL(policy || anchor), in nats.

    Args:
        logits: [rounds, length, vocab], the policy.
        anchor_logits: the same shape, on the same prefixes. No gradient flows into it.
    """
    chex.assert_rank(logits, 3)
    chex.assert_equal_shape([logits, anchor_logits])
    log_p = jax.nn.log_softmax(logits)
    log_q = jax.nn.log_softmax(jax.lax.stop_gradient(anchor_logits))
    return jnp.sum(jnp.exp(log_p) * (log_p - log_q), axis=(1, 2))


def choice_loss(scores: Array, target: ArrayLike = 0) -> Array:
    """The cross-entropy of a listener that chooses among candidates.

    Args:
        scores: [rounds, candidates], the logits of the choice.
        target: the place of the right candidate, [rounds] or one number for all rounds.
    """
    chex.assert_rank(scores, 2)
    return -_at(jax.nn.log_softmax(scores), target)


def success(scores: Array, target: ArrayLike = 0) -> Array:
    """Whether the target has the highest score. The arguments are those of `choice_loss`.

    A tie of k candidates earns 1/k, as a random pick among them would on average.
    """
    chex.assert_rank(scores, 2)
    best = scores == jnp.max(scores, axis=1, keepdims=True)
    return _at(best, target) / jnp.sum(best, axis=1)


def _at(values: Array, place: ArrayLike) -> Array:
    """One of each row's `values`. A masked sum has a cheaper gradient than indexing has."""
    chosen = jnp.arange(values.shape[1]) == jnp.asarray(place)[..., None]
    return jnp.sum(jnp.where(chosen, values, 0), axis=1)
