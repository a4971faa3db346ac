"""Losses and rewards. Each returns one number a round, and sums over the symbols of a message."""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

__all__ = ["choice_loss", "cross_entropy", "entropy", "kl", "reinforce", "success"]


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
