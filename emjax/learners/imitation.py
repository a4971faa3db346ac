"""A student learns a teacher's language, supervised (Perkins, 2021, §3.1 and §3.3)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from emjax import channels, losses
from emjax.games.reconstruction import Pool, Split
from emjax.learners.pair import MOST_EVALUATED
from emjax.learners.protocol import Metrics
from emjax.learners.reconstruction import Student, accuracies


class State(NamedTuple):
    params: dict[str, Any]
    opt_state: optax.OptState  # of the network that is learning
    split: Split
    lesson: Pool  # of (meanings [n, attributes], messages [n, length])
    exam: Array  # the teacher's messages for the held-out meanings, for evaluation alone


class Imitation(Student):
    """Trains one `role`: the "speaker" to say the messages, or the "listener" to decode them."""

    role: str = struct.field(pytree_node=False)
    lesson_fraction: float = struct.field(pytree_node=False)
    remove_duplicates: bool = struct.field(pytree_node=False)
    untrained_founder: bool = struct.field(pytree_node=False)

    def init(self, key: Array, data: Array) -> State:
        return self.taught_by(None, key, data)

    def taught_by(self, teacher: Any, key: Array, data: Array) -> State:
        """A fresh student with a lesson from `teacher`, a state.

        With no teacher the messages are random, or those of an untrained speaker.
        """
        params, split = self.begin(key, data)
        # `begin` takes the first four, so that a seed has the same split under every method.
        choose_key, babble_key = jax.random.split(key, 6)[4:]
        split = teacher.split if teacher else split

        numbers, size = split.train
        order = jax.random.permutation(choose_key, len(numbers))
        shuffled = Pool.of(numbers[order], order < size).rows
        capacity = math.ceil(self.lesson_fraction * len(numbers))
        meanings = data[jnp.concatenate([shuffled[:capacity], split.holdout])]
        if teacher or self.untrained_founder:
            known = teacher.params if teacher else self.begin(babble_key, data)[0]
            messages = self.speak(known, meanings)
        else:
            shape = len(meanings), self.speaker.message_length
            messages = jax.random.randint(babble_key, shape, 0, self.speaker.vocab_size)

        keep = jnp.arange(capacity) < jnp.maximum(1, jnp.round(self.lesson_fraction * size))
        if self.remove_duplicates:
            keep &= first_occurrences(messages[:capacity])
        lesson = Pool.of((meanings[:capacity], messages[:capacity]), keep)
        return State(params, self.tx.init(params[self.role]), split, lesson, messages[capacity:])

    def _answers(
        self, params: Any, meanings: Array, messages: Array, key: Array | None = None
    ) -> tuple[Array, Array]:
        """This role's logits [n, slots, choices], and the right choices [n, slots]."""
        symbols = jax.nn.one_hot(messages, self.speaker.vocab_size)
        if self.role == "speaker":
            return self.say(params, meanings, channels.forced(symbols), key).logits, messages
        return self.guess(params, symbols), meanings

    def step(self, key: Array, state: State, data: Array) -> tuple[State, Metrics]:
        deal_key, dropout_key = jax.random.split(key)
        meanings, messages = state.lesson.draw(deal_key, self.batch_size)

        def loss(own: Any) -> tuple[Array, Metrics]:
            logits, targets = self._answers({self.role: own}, meanings, messages, dropout_key)
            loss = losses.cross_entropy(logits, jax.nn.one_hot(targets, logits.shape[-1])).mean()
            accuracy = jnp.mean(jnp.argmax(logits, axis=-1) == targets)
            return loss, {"batch_acc": accuracy, f"{self.role}_loss": loss}

        grads, metrics = jax.grad(loss, has_aux=True)(state.params[self.role])
        own, opt_state = self.descend(state.params[self.role], state.opt_state, grads)
        return state._replace(params=state.params | {self.role: own}, opt_state=opt_state), metrics

    def evaluate(self, key: Array, state: State, data: Array) -> Metrics:
        """Agreement with the teacher, on the lesson and on the held-out meanings."""
        lesson, held = state.lesson.first(MOST_EVALUATED), self.game.holdout
        exam = data[state.split.holdout], state.exam
        meanings, messages = map(jnp.concatenate, zip(exam, lesson.rows, strict=True))
        logits, targets = self._answers(state.params, meanings, messages)
        right = jnp.argmax(logits, axis=-1) == targets
        return accuracies(lesson.mean(right[held:].mean(axis=1)), right[:held], right[:held])


def first_occurrences(messages: Array) -> Array:
    """True for each row of `messages` [n, length] that no earlier row equals."""
    order = jnp.lexsort(messages.T)
    new = jnp.any(messages[order[1:]] != messages[order[:-1]], axis=1)
    return jnp.ones(len(messages), bool).at[order[1:]].set(new)
