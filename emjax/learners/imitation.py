"""A student learns a teacher's language, supervised (Perkins, 2021, §3.1 and §3.3)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from emjax import channels
from emjax.games.splits import Pool, Split
from emjax.learners.optimizers import Networks, Optimizer
from emjax.learners.pair import MOST_EVALUATED, Pair, with_statistics
from emjax.learners.protocol import Data, Language, Metrics
from emjax.learners.tasks import Naming, Task


class State(NamedTuple):
    params: Networks
    opt_state: Networks  # of the networks that are learning
    split: Split
    lesson: Pool  # of (places in the training set [n], messages [n, length])
    exam: Array  # the teacher's messages for the held-out meanings, for evaluation alone


class Imitation(struct.PyTreeNode):
    """Trains one `role`: the "speaker" to say the messages, or the "listener" to decode them.

    Perception learns with the speaker. For the listener it is frozen, running statistics and all.
    """

    pair: Pair
    optimizer: Optimizer
    batch_size: int = struct.field(pytree_node=False)
    threshold: float  # the accuracy of a batch that ends the phase
    role: str = struct.field(pytree_node=False)
    lesson_fraction: float = struct.field(pytree_node=False)
    remove_duplicates: bool = struct.field(pytree_node=False)
    untrained_founder: bool = struct.field(pytree_node=False, default=False)

    @property
    def convolves(self) -> bool:
        return self.pair.convolves

    def init(self, key: Array, data: Data) -> State:
        return self.taught_by(None, key, data)

    def taught_by(self, teacher: Any, key: Array, data: Data) -> State:
        """A fresh student with a lesson from `teacher`, a state.

        With no teacher the messages are random, or those of an untrained speaker.
        """
        pair = self.pair
        params, split = pair.begin(key, data)
        # `begin` takes the first four, so that a seed has the same split under every method.
        choose_key, babble_key = jax.random.split(key, 6)[4:]
        split = teacher.split if teacher else split

        numbers, size = split.train
        order = jax.random.permutation(choose_key, len(numbers))
        capacity = math.ceil(self.lesson_fraction * len(numbers))
        places = Pool.of(order, order < size).rows[:capacity]
        rows = jnp.concatenate([numbers[places], split.holdout])
        if teacher or self.untrained_founder:
            known = teacher.params if teacher else pair.begin(babble_key, data)[0]
            messages = pair.name(known, data, rows)
        else:
            shape = len(rows), pair.speaker.message_length
            babble = jax.random.randint(babble_key, shape, 0, pair.speaker.vocab_size)
            messages = pair.symbols(babble).argmax(axis=-1)

        keep = jnp.arange(capacity) < jnp.maximum(1, jnp.round(self.lesson_fraction * size))
        if self.remove_duplicates:
            keep &= first_occurrences(messages[:capacity])
        lesson = Pool.of((places, messages[:capacity]), keep)
        opt_state = self.optimizer.init(self.own(params))
        return State(params, opt_state, split, lesson, messages[capacity:])

    def own(self, params: Networks) -> Networks:
        """The parameters that this role trains."""
        listens = self.role == "listener"
        return {name: x for name, x in params.items() if (name == "listener") == listens}

    def _attempt(
        self, params: Networks, batch: Any, messages: Array, key: Array | None = None
    ) -> tuple[Array, Array, Any]:
        """The loss, what was right [n, slots], and new statistics. A `key` means training."""
        pair, symbols = self.pair, self.pair.symbols(messages)
        if self.role == "speaker":
            seen = pair.see(params, batch, training=key is not None)
            guess = pair.say(params, seen.shown, channels.forced(symbols), key).logits
            task: Task = Naming()
            truth = messages
        else:
            seen = pair.see(params, batch)
            guess, task, truth = pair.guess(params, symbols, seen.truth), pair.task, seen.truth
        right = task.right(guess, truth)
        if self.role == "speaker" and pair.ends:  # the places after the end are no achievement
            said = jnp.arange(right.shape[1]) <= channels.length(symbols)[:, None]
            right = jnp.where(said, right, right.mean(axis=1, keepdims=True, where=said))
        return task.lesson_loss(guess, truth), right, seen.statistics

    def _deal(self, key: Array, data: Data, objects: Array, targets: Array) -> Any:
        return self.pair.deal(key, data, objects, targets, listening=self.role == "listener")

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        draw_key, deal_key, dropout_key = jax.random.split(key, 3)
        drawn = state.lesson.draw(draw_key, self.batch_size)
        places, messages = (column[drawn] for column in state.lesson.rows)
        batch = self._deal(deal_key, data, state.split.train.rows, places)

        def loss(own: Networks) -> tuple[Array, tuple[Metrics, Any]]:
            loss, right, statistics = self._attempt(
                state.params | own, batch, messages, dropout_key
            )
            return loss, ({"batch_acc": right.mean(), f"{self.role}_loss": loss}, statistics)

        grads, (metrics, statistics) = jax.grad(loss, has_aux=True)(self.own(state.params))
        params, opt_state = self.optimizer.descend(state.params, state.opt_state, grads)
        params = with_statistics(params, statistics)
        return state._replace(params=params, opt_state=opt_state), metrics

    def done(self, metrics: Metrics) -> Array:
        return metrics["batch_acc"] >= self.threshold

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        """Agreement with the teacher, on the lesson and on the held-out meanings."""
        lesson, held = state.lesson.first(MOST_EVALUATED), len(state.split.holdout)
        objects = jnp.concatenate([state.split.holdout, state.split.train.rows])
        targets = jnp.concatenate([jnp.arange(held), held + lesson.rows[0]])
        messages = jnp.concatenate([state.exam, lesson.rows[1]])

        def attempt(block: Array) -> Array:
            batch = self._deal(key, data, objects, targets[block])
            return self._attempt(state.params, batch, messages[block])[1]

        right = self.pair.in_blocks(attempt, jnp.arange(len(targets)))
        return self.pair.accuracies(lesson.mean(right[held:].mean(axis=1)), right[:held])

    def language(self, state: State, data: Data) -> Language:
        """With no trials: there may be no listener to play them."""
        return self.pair.language(state.params, state.split, data)._replace(trials=None)


def first_occurrences(messages: Array) -> Array:
    """True for each row of `messages` [n, length] that no earlier row equals."""
    order = jnp.lexsort(messages.T)
    new = jnp.any(messages[order[1:]] != messages[order[:-1]], axis=1)
    return jnp.ones(len(messages), bool).at[order[1:]].set(new)
