"""A student learns a teacher's language, supervised (Perkins, 2021, §3.1 and §3.3)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax import losses
from emjax.distinct import known_below
from emjax.games.data import Data
from emjax.games.evaluation.base import MOST_EVALUATED
from emjax.games.evaluation.surveys import RoundArrays, Survey, in_blocks, in_turn
from emjax.games.rules import Rules
from emjax.games.splits import Pool, Split
from emjax.interaction import Batch, Language, as_symbols
from emjax.learners.cast import Networks
from emjax.learners.lessons import REMEDY, Lessons
from emjax.learners.play import Agents, check_can_sample, sampling
from emjax.learners.protocol import Metrics
from emjax.support.errors import Error


class LessonState(NamedTuple):
    params: Networks
    opt_state: Networks  # Of the networks that are learning.
    split: Split
    lesson: Pool  # Its rows are (places in the training set [n], messages [n, length]).
    exam: Array  # The teacher's messages for the held-out meanings, for evaluation alone.


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Imitation(Lessons):
    """Trains one agent on a lesson, which is a teacher's messages for some training meanings.

    The `role` "speaker" learns to say the messages, and "listener" to understand them. Perception
    learns with the speaker. For the listener it is frozen, running statistics and all.

    Attributes:
        remove_duplicates: whether the lesson keeps only the first meaning of each message.
        untrained_founder: with no teacher, whether the messages are an untrained speaker's, or
            else random.
        sampled: whether the teacher draws its messages at random, or else sends the likeliest.
    """

    remove_duplicates: bool = False
    untrained_founder: bool = False
    sampled: bool = False

    @property
    def game(self) -> Rules:
        return self.learner.game.one_round

    def taught_by(self, teacher: Any, key: Array, data: Data) -> LessonState:
        """A fresh student, with a lesson from the state `teacher`, which may be None."""
        learner = self.learner
        split = teacher.split if teacher else learner.split(key, data)
        params = learner.fresh(key, data, split)
        self.check_teachable(params, split, data)
        # The learner takes the first four, so that a seed has the same split under every method.
        choose_key, babble_key = jax.random.split(key, 6)[4:]

        places, keep = self.chosen(choose_key, split.train, data.frequencies)
        capacity, rows = (
            len(places),
            jnp.concatenate([split.train.rows[places], split.holdout.rows]),
        )
        if teacher or self.untrained_founder:
            known = teacher.params if teacher else learner.fresh(babble_key, data, split)
            messages = self._names(
                jax.random.fold_in(babble_key, 1), known, split.applied_to(data), rows
            )
        else:
            speaker = learner.cast.module("speaker")
            shape = len(rows), speaker.message_length
            babble = jax.random.randint(babble_key, shape, 0, speaker.vocab_size)
            messages = as_symbols(Agents(learner.cast, params).given(babble).message)

        if self.remove_duplicates:
            keep &= first_occurrences(messages[:capacity])
        lesson = Pool.of((places, messages[:capacity]), keep)
        opt_state = self.learner.optimizers.init(self.own(params))
        return LessonState(params, opt_state, split, lesson, messages[capacity:])

    def _names(self, key: Array, params: Networks, data: Data, objects: Array) -> Array:
        """The speaker's symbols [n, length] for each of `objects`, which are rows of the data."""
        game, agents = self.game, Agents(self.cast, params)
        if self.sampled:
            check_can_sample(self.cast.channel)

        def block(rows: Array) -> Array:
            views, own_key = (
                game.evaluation.usual_view(data, rows),
                jax.random.fold_in(key, rows[0]),
            )
            teacher = sampling(self.cast, params, own_key) if self.sampled else agents
            return as_symbols(teacher.speak_of(views).message)

        return in_blocks(block, objects, game.evaluation.block_size)

    def check_teachable(self, params: Networks, split: Split, data: Data) -> None:
        self.check_channel(params)
        if not self.game.evaluation.speaks_of_views(Agents(self.cast, params), split, data):
            raise Error(
                "A lesson needs one message about batch.shown in each round, and play() has a "
                f"dialogue, or gives the speaker something else. {REMEDY}"
            )

    def own(self, params: Networks) -> Networks:
        """The agents that this role trains."""
        cast = self.cast
        helpers = cast.seen_through if self.role == "speaker" else ()
        return {x: params[x] for x in (cast.place_of(self.role, params), *helpers)}

    def _attempt(self, agents: Agents, batch: Batch, messages: Array) -> tuple[Array, RoundArrays]:
        """The student's loss, and a record of the rounds, which says how "right" it is."""
        game, batch, turn = self.game, agents.meet(batch), agents.given(messages)
        if self.role == "listener":
            # Testing mode marks its best answer, where play might have it sample one.
            guess = agents.listen(turn.heard, batch)
            marked = Agents(self.cast, agents.variables).mark(batch, [turn], guess)
            return game.lesson_loss(marked).mean(), game.evaluation.record(marked)

        own = agents.dictate(batch.shown, turn.message)
        right = jnp.float32(jnp.argmax(own.logits, axis=-1) == messages)
        if self.learner.channel.ends:  # The places after the end are no achievement.
            said = jnp.arange(right.shape[1]) <= own.length[:, None]
            right = jnp.where(said, right, right.mean(axis=1, keepdims=True, where=said))
        return losses.cross_entropy(own.logits, turn.message).mean(), {"right": right}

    def _deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        game = self.game
        deal = game.deal if self.role == "listener" else game.deal_to_speaker
        return deal(key, data, pool, targets)

    def step(self, key: Array, state: LessonState, data: Data) -> tuple[LessonState, Metrics]:
        draw_key, deal_key, dropout_key = jax.random.split(key, 3)
        drawn = state.lesson.draw(draw_key, self.learner.batch_size)
        places, messages = (column[drawn] for column in state.lesson.rows)
        data = state.split.applied_to(data, training=True)
        deal = partial(self._deal, deal_key, data, state.split.train, places)
        return self.learn(dropout_key, state, deal, messages)

    def learn(
        self, dropout_key: Array, state: Any, deal: Callable[[], Batch], messages: Array
    ) -> tuple[Any, Metrics]:
        """One update towards `messages` [rounds, length], of a state's `params` and `opt_state`."""

        def attempt(agents: Agents) -> tuple[Array, Array]:
            symbols = known_below(self.cast.module("speaker").vocab_size, messages)
            loss, record = self._attempt(agents, deal(), symbols)
            return loss, record["right"].mean()

        return self.improved(dropout_key, state, attempt)

    def unflattened(self) -> "Imitation":
        return replace(self, learner=self.learner.unflattened())

    def evaluate(self, key: Array, state: LessonState, data: Data) -> Metrics:
        """Agreement with the teacher, on the lesson and on the held-out meanings."""
        game, split, agents = (
            self.game,
            state.split,
            Agents(self.cast, state.params),
        )
        data, lesson = split.applied_to(data), state.lesson.first(MOST_EVALUATED)
        fewest, (places, taught) = game.evaluation.fewest_rounds(agents, split, data), lesson.rows
        holdout = split.holdout.first(len(game.evaluation.evaluated(split)[-1].rows))
        revised, weights = in_turn(lesson, max(fewest, len(places)))
        asked, exam_weights = in_turn(holdout, max(fewest, len(holdout.rows)))
        pool = holdout.followed_by(split.train)
        targets = jnp.concatenate([holdout.size + places[revised], asked])
        messages = jnp.concatenate([taught[revised], state.exam[asked]])

        def attempt(block: Array) -> RoundArrays:
            batch = self._deal(jax.random.fold_in(key, block[0]), data, pool, targets[block])
            return self._attempt(agents, batch, messages[block])[1]

        record = in_blocks(attempt, jnp.arange(len(targets)), game.evaluation.block_size)
        known = Survey({name: x[: len(revised)] for name, x in record.items()}, weights)
        exam = Survey({name: x[len(revised) :] for name, x in record.items()}, exam_weights)
        return game.evaluation.lesson_scores(data, known, exam if game.holds_out else None)

    def language(self, state: LessonState, data: Data) -> Language:
        """The student's language. It has no trials, since there may be no trained listener."""
        agents = Agents(self.cast, state.params)
        found = self.game.evaluation.language(agents, state.split, state.split.applied_to(data))
        return self.learner.with_probabilities(found, agents, state.split, data)


def first_occurrences(messages: Array) -> Array:
    """True for each row of `messages` [n, length] that no earlier row equals."""
    order = jnp.lexsort(messages.T)
    new = jnp.any(messages[order[1:]] != messages[order[:-1]], axis=1)
    return jnp.ones(len(messages), bool).at[order[1:]].set(new)
