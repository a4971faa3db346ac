import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

from emjax import losses

LOGITS, OTHER = np.random.default_rng(0).normal(size=(2, 5, 2, 3)).astype(np.float32)


def test_entropy_and_kl_match_scipy_and_sum_over_symbols():
    p, q = special.softmax(LOGITS, axis=-1), special.softmax(OTHER, axis=-1)
    np.testing.assert_allclose(losses.entropy(LOGITS), stats.entropy(p, axis=-1).sum(1), 1e-5)
    np.testing.assert_allclose(losses.kl(LOGITS, OTHER), stats.entropy(p, q, axis=-1).sum(1), 1e-5)
    assert not jax.grad(lambda anchor: losses.kl(LOGITS, anchor).sum())(OTHER).any()


def test_the_mean_reinforce_gradient_is_the_gradient_of_the_mean_reward():
    messages = jax.nn.one_hot(jnp.array(list(itertools.product(range(3), repeat=2))), 3)
    reward = jnp.sin(jnp.arange(9.0))

    def probabilities(logits):
        return (messages * jax.nn.softmax(logits)).sum(-1).prod(-1)

    def surrogate(logits):
        log_prob = -losses.cross_entropy(jnp.broadcast_to(logits, messages.shape), messages)
        each = losses.reinforce(log_prob, reward)
        return probabilities(LOGITS[0]) @ each

    exact = jax.grad(lambda logits: -probabilities(logits) @ reward)(LOGITS[0])
    chex.assert_trees_all_close(jax.grad(surrogate)(LOGITS[0]), exact, atol=1e-6)


def test_a_tie_does_not_favour_the_target():
    scores = jnp.array([[2.0, 1, 0, 0], [1, 2, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0]])
    np.testing.assert_allclose(losses.success(scores), [1, 0, 0.5, 0.25, 0])


def test_choice_loss_is_the_surprise_at_the_target():
    np.testing.assert_allclose(losses.choice_loss(jnp.log(jnp.array([[1.0, 3]]))), np.log(4), 1e-6)


def test_each_round_may_have_its_target_elsewhere():
    scores, target = jnp.log(jnp.array([[1.0, 3], [1, 3], [2, 2]])), jnp.array([1, 0, 1])
    np.testing.assert_allclose(losses.choice_loss(scores, target), np.log([4 / 3, 4, 2]), 1e-6)
    np.testing.assert_allclose(losses.success(scores, target), [1, 0, 0.5])
