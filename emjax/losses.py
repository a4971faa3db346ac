"""Losses and rewards. Each returns one number a round; those of a message sum over its symbols."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


def cross_entropy(logits: Array, targets: Array) -> Array:
    """The surprise at one-hot `targets`, summed over the slots of [rounds, slots, choices]."""
    chex.assert_rank(logits, 3)
    chex.assert_equal_shape([logits, targets])
    return -jnp.sum(targets * jax.nn.log_softmax(logits), axis=(1, 2))


def reinforce(logits: Array, message: Array, advantage: Array) -> Array:
    """The surrogate whose gradient is the policy gradient (Williams, 1992).

    Args:
        logits: [rounds, length, vocab], the policy that the message was sampled from.
        message: [rounds, length, vocab], one-hot.
        advantage: [rounds], the reward less its baseline. No gradient flows into it.
    """
    chex.assert_rank(advantage, 1)
    return jax.lax.stop_gradient(advantage) * cross_entropy(logits, message)


def entropy(logits: Array) -> Array:
    """The entropy, in nats, of a policy given as logits [rounds, length, vocab]."""
    chex.assert_rank(logits, 3)
    log_p = jax.nn.log_softmax(logits)
    return -jnp.sum(jnp.exp(log_p) * log_p, axis=(1, 2))


def kl(logits: Array, anchor_logits: Array) -> Array:
    """KL(policy || anchor), which holds a policy near its own past (Chaabouni et al., 2022).

    Args:
        logits: [rounds, length, vocab].
        anchor_logits: the same shape, on the same prefixes. No gradient flows into it.
    """
    chex.assert_rank(logits, 3)
    chex.assert_equal_shape([logits, anchor_logits])
    log_p = jax.nn.log_softmax(logits)
    log_q = jax.nn.log_softmax(jax.lax.stop_gradient(anchor_logits))
    return jnp.sum(jnp.exp(log_p) * (log_p - log_q), axis=(1, 2))


def choice_loss(scores: Array) -> Array:
    """The listener's cross-entropy, for scores [rounds, candidates] with the target first."""
    chex.assert_rank(scores, 2)
    return -jax.nn.log_softmax(scores)[:, 0]


def success(scores: Array) -> Array:
    """Whether the target, first of scores [rounds, candidates], has the highest score.

    A tie of k candidates earns 1/k, as a random pick among them would on average.
    """
    chex.assert_rank(scores, 2)
    best = scores == jnp.max(scores, axis=1, keepdims=True)
    return best[:, 0] / jnp.sum(best, axis=1)
