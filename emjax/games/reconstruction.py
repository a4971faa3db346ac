"""The reconstruction game: the listener names every attribute (Perkins, 2021, §5.1.1)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax import channels, interventions, losses
from emjax.agents.shortcuts import offers
from emjax.checks import check_shape
from emjax.decoding import as_turn
from emjax.games.data import Data
from emjax.games.rules import MOST_EVALUATED, Marks, Metrics, Rules
from emjax.games.splits import Pool, Split
from emjax.games.surveys import Players, Record, Survey, in_blocks, in_turn
from emjax.interaction import Batch, Interaction, Language, Turn

_EXAMPLE_ROUNDS = 6  # Held-out rounds that are kept for the report.


def _drawn(key: Array, logits: Array) -> Array:
    """One-hot samples from logits [..., values]. Gumbel noise takes a number for each value."""
    odds = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
    # However the sums are rounded, a value that has no chance is never drawn.
    up_to = jnp.where(odds > 0, jnp.cumsum(odds, axis=-1), 0)
    share = jax.random.uniform(key, (*logits.shape[:-1], 1))
    return channels.greedy(up_to > share * up_to.max(axis=-1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Reconstruction(Rules):
    """The listener hears the message alone, and gives logits for each attribute's value.

    Attributes:
        sizes: the number of values of each attribute.
        most_shared: if given, training leaves out each meaning that shares more attributes than
            this with a held-out one.
        most_evaluated: if given, the held-out accuracy is taken on at most so many meanings.
        samples: whether the listener samples its answer in training.
    """

    sizes: tuple[int, ...]
    _: KW_ONLY
    most_shared: int | None = None
    most_evaluated: int | None = None
    samples: bool = False

    def split(self, key: Array, data: Data) -> Split:
        train, holdout = super().split(key, data)
        if self.most_shared is None or not self.holds_out:
            return Split(train, holdout)
        kept, _ = self._apart(data, train, holdout)
        if train.set_aside is not None:
            kept, _ = self._apart(data, kept, train.set_aside)
        return Split(kept._replace(set_aside=train.set_aside), holdout)

    def with_validation(self, key: Array, data: Data, split: Split) -> Split:
        """Under `most_shared`, each validation meaning takes its neighbours out of training too.

        So there are only as many as it takes for training to lose the share `validation`.
        """
        plain = super().with_validation(key, data, split)
        if self.most_shared is None or self.most_shared >= len(self.sizes) - 1:
            return plain
        candidates = plain.train.set_aside
        kept, taken = self._apart(data, split.train, candidates, until=plain.train.size)
        return Split(kept._replace(set_aside=candidates._replace(size=taken)), split.holdout)

    def _apart(self, data: Data, train: Pool, tested: Pool, until: Any = 0) -> tuple[Pool, Array]:
        """`train` without the neighbours of the `tested` meanings, and how many of those it took.

        It takes them in turn, until training is down to `until` meanings.
        """
        meanings = jnp.asarray(data.meanings)
        columns, most_shared = meanings[train.rows].T, self.most_shared or 0

        def goes_on(carry: tuple[Array, Array]) -> Array:
            keep, taken = carry
            return (taken < tested.size) & (keep.sum() > until)

        def exclude(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            keep, taken = carry
            shared = jnp.sum(columns == meanings[tested.rows[taken]][:, None], axis=0)
            return keep & (shared <= most_shared), taken + 1

        everything = jnp.arange(len(train.rows)) < train.size
        keep, taken = jax.lax.while_loop(goes_on, exclude, (everything, jnp.int32(0)))
        return Pool.of(train.rows, keep), taken

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        rows = pool.rows[targets]
        return Batch(rows, jnp.asarray(data.meanings)[rows], self.view("speaker", key, data, rows))

    @property
    def deals_one_hot(self) -> bool:
        return self.views.parts_are_one_hot and type(self).deal is Reconstruction.deal

    def listener_call(self, listener: Any, batch: Batch) -> tuple[str, tuple[Any, ...]]:
        return "__call__", ()

    def mark(self, key: Array | None, batch: Batch, guess: Array) -> Marks:
        (rounds, attributes), values = batch.meanings.shape, max(self.sizes)
        what = "The listener() must give logits"
        check_shape(guess, what, rounds=rounds, attributes=attributes, values=values)
        choice = self._sampled(key, guess)
        answer = jnp.argmax(guess if choice is None else choice.message, axis=-1)
        loss = losses.cross_entropy(guess, jax.nn.one_hot(batch.meanings, values))
        return Marks(jnp.float32(answer == batch.meanings), loss, choice=choice)

    def mark_each(self, batch: Batch, guesses: Array) -> tuple[Array, Array]:
        """One matrix product weighs every message's guess against every round's meaning."""
        if guesses.shape[1] > 1 or not offers(self, "mark_each", in_place_of=["mark"]):
            return super().mark_each(batch, guesses)
        truth = jax.nn.one_hot(batch.meanings, max(self.sizes))
        loss = -jnp.einsum("mav,rav->mr", jax.nn.log_softmax(guesses[:, 0]), truth)
        return jnp.float32(jnp.argmax(guesses, axis=-1) == batch.meanings), loss

    def _sampled(self, key: Array | None, logits: Any) -> Turn | None:
        """Where the listener samples its answer, that answer as a message, with a symbol a slot."""
        if key is None or not self.samples:
            return None
        return as_turn(channels.Sampled(), _drawn(key, logits), logits, None)

    def evaluate(self, key: Array, agents: Players, split: Split, data: Data) -> Metrics:
        """Agents that trained on whole distributions are scored on those too (Perkins, 2021)."""
        found = super().evaluate(key, agents, split, data)
        if self.holds_out and not agents.channel.continuous:
            found["holdout_acc_discrete"] = found["holdout_acc"]
        if agents.channel.sends_distributions:
            found |= self.scores(
                data, *self.surveys(key, agents.hearing_distributions(), split, data)
            )
        return found

    def evaluated(self, split: Split) -> list[Pool]:
        held = split.holdout.first(self.most_evaluated or len(split.holdout.rows))
        return [split.train.first(MOST_EVALUATED), held][: 1 + self.holds_out]

    def record(self, rounds: Interaction) -> Record:
        is_surprise = rounds.is_marked_by_game and type(self).mark is Reconstruction.mark
        return super().record(rounds) | ({"surprise": rounds.loss} if is_surprise else {})

    def sought(self, data: Data, objects: Array) -> Array:
        return jnp.asarray(data.meanings)[objects]

    def scores(self, data: Data, train: Survey, holdout: Survey | None = None) -> Metrics:
        found = {"train_acc": self.accuracy(data, train)}
        if holdout is None:
            return found
        exact = holdout.mean(holdout.record["right"].prod(axis=1))
        return found | {"holdout_acc": self.accuracy(data, holdout), "holdout_acc_exact": exact}

    def lesson_scores(self, data: Data, lesson: Survey, exam: Survey | None) -> Metrics:
        """A lesson's messages are always discrete."""
        found = self.scores(data, lesson, exam)
        return found | ({} if exam is None else {"holdout_acc_discrete": found["holdout_acc"]})

    def held_out_accuracy(self, scores: Metrics) -> Array:
        return scores.get("holdout_acc_discrete", scores["holdout_acc"])

    def details(self, rounds: Interaction) -> Record:
        """The "answer" is the meaning that the listener understood."""
        is_meaning = rounds.guess.shape[:-1] == rounds.batch.meanings.shape
        return {"answer": jnp.argmax(rounds.guess, axis=-1)} if is_meaning else {}

    def trials(self, agents: Players, split: Split, data: Data, language: Language) -> Record:
        pool = split.holdout if self.holds_out else split.train
        turns = [in_turn(pool, min(_EXAMPLE_ROUNDS, len(pool.rows)))]
        (survey,) = self.play(jax.random.key(0), agents, data, [pool], turns, for_report=True)
        found = {n: x for n, x in survey.record.items() if n in ("object", "message", "answer")}
        found["holdout"] = jnp.full(len(survey.weights), self.holds_out)
        if agents.channel.continuous:  # The report would show its messages as symbols.
            return {name: x for name, x in found.items() if name != "answer"}
        return found | (self._probe(agents, language) if self.is_plain(agents, split, data) else {})

    def _probe(self, agents: Players, language: Language) -> Record:
        """The meanings that the listener finds in the changed messages that test a dictionary."""

        def decode(some: Array) -> Array:
            return agents.apply("listener", agents.given(some).heard).argmax(axis=-1)

        objects = interventions.sample(len(language.messages), 1)
        meanings, messages = jnp.asarray(language.meanings)[objects], language.messages[objects]
        questions = interventions.Plan.of(messages.shape).questions(messages, agents.channel.ends)
        answers = in_blocks(decode, questions, self.block_size)
        return {"probe_meanings": meanings, "probe_messages": messages, "probe_answers": answers}
