"""A student learns a teacher's language, supervised (Perkins, 2021, §3.1 and §3.3)."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax import losses
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.regression import Regression
from emjax.games.rules import MOST_EVALUATED
from emjax.games.splits import Pool, Split
from emjax.interaction import Batch, Turn
from emjax.learners.evaluation import as_explained, evaluated, language_of, undefined_scores
from emjax.learners.learner import Learner, reaches
from emjax.learners.optimizers import statistics, trainable, with_trainable
from emjax.learners.play import Agents, Keys, Networks, one_turn
from emjax.learners.protocol import Language, Metrics


class State(NamedTuple):
    params: Networks
    opt_state: Networks  # Of the networks that are learning.
    split: Split
    lesson: Pool  # Its rows are (places in the training set [n], messages [n, length]).
    exam: Array  # The teacher's messages for the held-out meanings, for evaluation alone.


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Imitation:
    """Trains one agent on a lesson, which is a teacher's messages for some training meanings.

    Perception learns with the speaker. For the listener it is frozen, running statistics and all.

    Attributes:
        learner: gives the agents, the game, the optimisers and the batch size.
        role: the "speaker" learns to say the messages, and the "listener" to understand them.
        lesson_fraction: the share of the training meanings that is in the lesson.
        remove_duplicates: whether the lesson keeps only the first meaning of each message.
        threshold: a batch accuracy that ends the phase. 0 means none.
        untrained_founder: with no teacher, whether the messages are an untrained speaker's, or
            else random.
    """

    learner: Learner
    role: str
    lesson_fraction: float
    remove_duplicates: bool = False
    threshold: Any = 0.0
    untrained_founder: bool = False

    @property
    def convolves(self) -> bool:
        return self.learner.convolves

    @property
    def observed(self) -> tuple[str, ...]:
        return undefined_scores(self.learner.pair)

    def init(self, key: Array, data: Data) -> State:
        return self.taught_by(None, key, data)

    def taught_by(self, teacher: Any, key: Array, data: Data) -> State:
        """A fresh student, with a lesson from the state `teacher`, which may be None."""
        pair = self.learner.pair
        params, split = pair.begin(key, data, teacher.split if teacher else None)
        self.check_teachable(params, split, data)
        # `begin` takes the first four, so that a seed has the same split under every method.
        choose_key, babble_key = jax.random.split(key, 6)[4:]

        numbers, size = split.train.rows, split.train.size
        if data.frequencies is None:
            order = jax.random.permutation(choose_key, len(numbers))
        else:  # This is drawing without replacement, so frequent meanings tend to be taught.
            odds = jnp.log(jnp.asarray(data.frequencies)[numbers])
            order = jnp.argsort(-odds - jax.random.gumbel(choose_key, odds.shape))
        capacity = math.ceil(self.lesson_fraction * len(numbers))
        places = Pool.of(order, order < size).rows[:capacity]
        rows = jnp.concatenate([numbers[places], split.holdout.rows])
        if teacher or self.untrained_founder:
            known = teacher.params if teacher else pair.begin(babble_key, data, split)[0]
            messages = pair.name(known, split.applied_to(data), rows)
        else:
            shape = len(rows), pair.speaker.message_length
            babble = jax.random.randint(babble_key, shape, 0, pair.speaker.vocab_size)
            messages = pair.vectors(babble).argmax(axis=-1)

        keep = jnp.arange(capacity) < jnp.maximum(1, jnp.round(self.lesson_fraction * size))
        if self.remove_duplicates:
            keep &= first_occurrences(messages[:capacity])
        lesson = Pool.of((places, messages[:capacity]), keep)
        opt_state = self.learner.optimizers.init(self.own(params))
        return State(params, opt_state, split, lesson, messages[capacity:])

    def check_teachable(self, params: Networks, split: Split, data: Data) -> None:
        pair = self.learner.pair
        remedy = "Use --generations=1 or --method=equal_steps, and no --teaching_steps."
        if pair.channel.continuous:
            raise Error(f"A lesson needs discrete symbols, and channel() is continuous. {remedy}")
        if pair.play is one_turn:
            return
        played = pair.example(params, split, data)
        first, *others = played.turns
        if others or jnp.shape(first.shown) != played.batch.shown.shape:
            raise Error(
                "A lesson needs one message about batch.shown in each round, and play() has a "
                f"dialogue, or gives the speaker something else. {remedy}"
            )

    def own(self, params: Networks) -> Networks:
        """The networks that this role trains."""
        listens = self.role == "listener"
        return {name: x for name, x in params.items() if (name == "listener") == listens}

    def _attempt(self, agents: Agents, batch: Batch, messages: Array) -> tuple[Array, Array]:
        """The student's loss, and how right it is in each slot, [n, slots]."""
        pair = self.learner.pair
        batch, symbols = pair.game.perceive(batch, agents.apply), pair.vectors(messages)
        if self.role == "listener":
            heard = Turn(symbols, symbols, None, symbols, messages)
            marked = pair.game.mark(None, batch, (heard,), agents.listen(symbols, batch))
            return pair.game.lesson_loss(marked).mean(), marked.right

        turn = agents.dictate(batch.shown, symbols)
        right = jnp.float32(jnp.argmax(turn.logits, axis=-1) == messages)
        if pair.channel.ends:  # The places after the end are no achievement.
            said = jnp.arange(right.shape[1]) <= turn.length[:, None]
            right = jnp.where(said, right, right.mean(axis=1, keepdims=True, where=said))
        return losses.cross_entropy(turn.logits, symbols).mean(), right

    def _deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        pair = self.learner.pair
        deal = pair.deal if self.role == "listener" else pair.game.deal_to_speaker
        return deal(key, data, pool, targets)

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        draw_key, deal_key, dropout_key = jax.random.split(key, 3)
        drawn = state.lesson.draw(draw_key, self.learner.batch_size)
        places, messages = (column[drawn] for column in state.lesson.rows)
        batch = self._deal(deal_key, state.split.applied_to(data), state.split.train, places)
        return self.learn(dropout_key, state, batch, messages)

    def learn(
        self, dropout_key: Array, state: Any, batch: Batch, messages: Array
    ) -> tuple[Any, Metrics]:
        """One update towards `messages` [rounds, length], of a state's `params` and `opt_state`."""
        keys = Keys(*[dropout_key] * 4)  # A lesson samples nothing but its dropout.

        def loss(weights: Networks) -> tuple[Array, tuple[Metrics, Networks]]:
            params = with_trainable(state.params, weights)
            agents = Agents(self.learner.pair.cast, params, keys, learning=tuple(weights))
            loss, right = self._attempt(agents, batch, messages)
            metrics = {"batch_acc": right.mean(), f"{self.role}_loss": loss}
            return loss, (metrics, statistics(agents.params))

        grads, (metrics, running) = jax.grad(loss, has_aux=True)(trainable(self.own(state.params)))
        descend = self.learner.optimizers.descend
        params, opt_state = descend(state.params, state.opt_state, grads, running)
        return state._replace(params=params, opt_state=opt_state), metrics

    def unflattened(self) -> "Imitation":
        return replace(self, learner=self.learner.unflattened())

    def done(self, metrics: Metrics) -> Array:
        return reaches(metrics["batch_acc"], self.threshold)

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        """Agreement with the teacher, on the lesson and on the held-out meanings."""
        pair, (train, holdout) = self.learner.pair, state.split
        holdout, data = evaluated(pair, holdout), state.split.applied_to(data)
        places, taught = state.lesson.first(MOST_EVALUATED).rows
        lesson = Pool(train.rows[places], jnp.minimum(state.lesson.size, len(places)))
        exam, revision, pool = pair.tested(holdout), pair.tested(lesson), holdout.followed_by(train)
        targets = jnp.concatenate([exam.rows, holdout.size + places[revision.rows]])
        messages = jnp.concatenate([state.exam[exam.rows], taught[revision.rows]])

        def attempt(block: Array) -> Array:
            batch = self._deal(jax.random.fold_in(key, block[0]), data, pool, targets[block])
            return self._attempt(Agents(pair.cast, state.params), batch, messages[block])[1]

        held, known = jnp.split(pair.in_blocks(attempt, jnp.arange(len(targets))), [len(exam.rows)])
        found = pair.game.accuracies(revision.mean(known.mean(axis=1)), exam, held)
        if self.role == "listener" and isinstance(pair.game, Regression):
            return as_explained(pair.game, found, data, lesson, holdout)
        return found

    def language(self, state: State, data: Data) -> Language:
        """It has no trials, because there may be no trained listener to play them."""
        return language_of(
            self.learner.pair, state.params, state.split, state.split.applied_to(data)
        )


def first_occurrences(messages: Array) -> Array:
    """True for each row of `messages` [n, length] that no earlier row equals."""
    order = jnp.lexsort(messages.T)
    new = jnp.any(messages[order[1:]] != messages[order[:-1]], axis=1)
    return jnp.ones(len(messages), bool).at[order[1:]].set(new)
