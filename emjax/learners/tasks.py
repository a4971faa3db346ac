"""What a listener is asked to do: how its guess is marked against the truth."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from emjax import channels, losses


class Task(Protocol):
    def answer(self, guess: Array, truth: Array) -> Array:
        """The best answer in each slot, [rounds, slots]."""

    def right(self, guess: Array, truth: Array) -> Array:
        """How right the best answer is in each slot, [rounds, slots]."""

    def lesson_loss(self, guess: Array, truth: Array) -> Array:
        """The listener's supervised loss."""

    def play(
        self, key: Array, guess: Array, truth: Array, advantage: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """How right the answer given in training is, and the listener's loss end to end."""


class Naming(struct.PyTreeNode):
    """Name every attribute. The guess is logits [rounds, attributes, values] for the meanings."""

    def answer(self, guess: Array, truth: Array) -> Array:
        return jnp.argmax(guess, axis=-1)

    def right(self, guess: Array, truth: Array) -> Array:
        return self.answer(guess, truth) == truth

    def lesson_loss(self, guess: Array, truth: Array) -> Array:
        return losses.cross_entropy(guess, jax.nn.one_hot(truth, guess.shape[-1])).mean()

    def play(
        self, key: Array, guess: Array, truth: Array, advantage: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        return self.right(guess, truth), self.lesson_loss(guess, truth)


class Choosing(struct.PyTreeNode):
    """Choose the target. The guess is scores [rounds, candidates], with the target's first."""

    reinforce: bool = struct.field(pytree_node=False, default=False)
    entropy_weight: float = 0.0

    def scores(self, guess: Array, truth: Any) -> Array:
        return guess

    def answer(self, guess: Array, truth: Any) -> Array:
        return jnp.argmax(self.scores(guess, truth), axis=-1, keepdims=True)

    def right(self, guess: Array, truth: Any) -> Array:
        return losses.success(self.scores(guess, truth))[:, None]

    def lesson_loss(self, guess: Array, truth: Any) -> Array:
        return losses.choice_loss(self.scores(guess, truth)).mean()

    def play(
        self, key: Array, guess: Array, truth: Any, advantage: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        scores = self.scores(guess, truth)
        if not self.reinforce:
            return self.right(guess, truth), losses.choice_loss(scores).mean()
        # The choice is a message of one symbol, from a vocabulary of candidates.
        policy = scores[:, None]
        choice = channels.sampled(key, (len(scores), 1, scores.shape[1]))(scores, 0)[:, None]
        right = choice[..., 0]
        loss = losses.reinforce(policy, choice, advantage(right[:, 0]))
        return right, jnp.mean(loss - self.entropy_weight * losses.entropy(policy))


def match(guess: Array, candidates: Array) -> Array:
    """Scores [rounds, n] of guessed vectors [rounds, 1, width] against [..., n, width]."""
    return jnp.sum(guess * candidates, axis=-1)


class Matching(Choosing):
    """Choose the target image by its perceived vector (Perkins, 2021, §3.4).

    The guess is such a vector, [rounds, 1, width]. The truth is the vectors of the speaker's
    image, the target and the distractors, [rounds, 2 + distractors, width].
    """

    def scores(self, guess: Array, truth: Array) -> Array:
        return match(guess, truth[:, 1:])

    def lesson_loss(self, guess: Array, truth: Array) -> Array:
        return jnp.mean(jnp.square(guess - truth[:, :1]))
