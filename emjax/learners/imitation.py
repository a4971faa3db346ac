"""A student learns a teacher's language, supervised (Perkins, 2021, §3.1 and §3.3)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from emjax import channels
from emjax.games.reconstruction import Pool, Split
from emjax.learners.pair import MOST_EVALUATED
from emjax.learners.protocol import Data, Metrics
from emjax.learners.student import Student, accuracies, with_statistics
from emjax.learners.tasks import Naming, Task


class State(NamedTuple):
    params: dict[str, Any]
    opt_state: optax.OptState  # of the networks that are learning
    split: Split
    lesson: Pool  # of (object numbers [n], messages [n, length])
    exam: Array  # the teacher's messages for the held-out meanings, for evaluation alone


class Imitation(Student):
    """Trains one `role`: the "speaker" to say the messages, or the "listener" to decode them.

    Perception learns with the speaker. For the listener it is frozen, running statistics and all.
    """

    role: str = struct.field(pytree_node=False)
    lesson_fraction: float = struct.field(pytree_node=False)
    remove_duplicates: bool = struct.field(pytree_node=False)
    untrained_founder: bool = struct.field(pytree_node=False, default=False)

    def init(self, key: Array, data: Data) -> State:
        return self.taught_by(None, key, data)

    def taught_by(self, teacher: Any, key: Array, data: Data) -> State:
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
        rows = jnp.concatenate([shuffled[:capacity], split.holdout])
        if teacher or self.untrained_founder:
            known = teacher.params if teacher else self.begin(babble_key, data)[0]
            messages = self.name(known, data, rows)
        else:
            shape = len(rows), self.speaker.message_length
            messages = jax.random.randint(babble_key, shape, 0, self.speaker.vocab_size)

        keep = jnp.arange(capacity) < jnp.maximum(1, jnp.round(self.lesson_fraction * size))
        if self.remove_duplicates:
            keep &= first_occurrences(messages[:capacity])
        lesson = Pool.of((rows[:capacity], messages[:capacity]), keep)
        return State(params, self.tx.init(self.own(params)), split, lesson, messages[capacity:])

    def own(self, params: dict[str, Any]) -> dict[str, Any]:
        """The parameters that this role trains."""
        listens = self.role == "listener"
        return {name: x for name, x in params.items() if (name == "listener") == listens}

    def _attempt(
        self, params: Any, data: Data, rows: Array, messages: Array, key: Array | None = None
    ) -> tuple[Array, Array, Any]:
        """The loss, what was right [n, slots], and new statistics. A `key` means training."""
        symbols = jax.nn.one_hot(messages, self.speaker.vocab_size)
        if self.role == "speaker":
            seen = self.see(params, self.game.stimuli(data, rows), training=key is not None)
            guess = self.say(params, seen.shown, channels.forced(symbols), key).logits
            task: Task = Naming()
            truth = messages
        else:
            seen = self.see(params, self.game.examples(data, rows))
            guess, task, truth = self.guess(params, symbols), self.task, seen.truth
        return task.lesson_loss(guess, truth), task.right(guess, truth), seen.statistics

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        deal_key, dropout_key = jax.random.split(key)
        rows, messages = state.lesson.draw(deal_key, self.batch_size)

        def loss(own: Any) -> tuple[Array, tuple[Metrics, Any]]:
            params = state.params | own
            loss, right, statistics = self._attempt(params, data, rows, messages, dropout_key)
            return loss, ({"batch_acc": right.mean(), f"{self.role}_loss": loss}, statistics)

        grads, (metrics, statistics) = jax.grad(loss, has_aux=True)(self.own(state.params))
        own, opt_state = self.descend(self.own(state.params), state.opt_state, grads)
        params = with_statistics(state.params | own, statistics)
        return state._replace(params=params, opt_state=opt_state), metrics

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        """Agreement with the teacher, on the lesson and on the held-out meanings."""
        lesson, held = state.lesson.first(MOST_EVALUATED), len(state.split.holdout)
        exam = state.split.holdout, state.exam
        rows, messages = map(jnp.concatenate, zip(exam, lesson.rows, strict=True))
        right = self.in_blocks(
            lambda block: self._attempt(state.params, data, rows[block], messages[block])[1],
            jnp.arange(len(rows)),
        )
        return accuracies(lesson.mean(right[held:].mean(axis=1)), right[:held], right[:held])


def first_occurrences(messages: Array) -> Array:
    """True for each row of `messages` [n, length] that no earlier row equals."""
    order = jnp.lexsort(messages.T)
    new = jnp.any(messages[order[1:]] != messages[order[:-1]], axis=1)
    return jnp.ones(len(messages), bool).at[order[1:]].set(new)
