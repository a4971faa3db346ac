"""A kind of game: how it splits its objects, deals and marks a round, and scores its agents."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.checks import describe
from emjax.errors import Error
from emjax.games import splits
from emjax.games.data import Data
from emjax.games.features import scalings_of
from emjax.games.splits import Holdout, Pool, Split
from emjax.games.surveys import (
    Players,
    Record,
    Survey,
    in_blocks,
    in_turn,
    played,
    two_parts_of_loss,
    uses_key,
)
from emjax.games.views import Game, view
from emjax.interaction import Batch, Interaction, Language, Turn, as_symbols

MOST_EVALUATED = 1024
"""The most objects of a side that an evaluation takes, where its game sets no other limit."""

ROUNDS_WITH_LUCK = 1024
"""The fewest rounds of an accuracy that has luck in it. Its standard error is then below 0.02."""

MOST_TRIALS = 256
"""The rounds on each side that are kept for the report."""

USUAL_SHARE = 0.25
"""The `holdout` of rules that name none. An experiment knows this very object from any 0.25 that
a user wrote, and puts its flags in its place."""

ROLES = ("speaker", "listener")
_ONLY_FOR_SCORES = ("right", "chance", "counts", "surprise")

Metrics = dict[str, Array]

Listen = Callable[[Array, Batch], Array]
"""Takes a message for each round of a batch, and gives the listener's guess."""


class Marks(NamedTuple):
    """What a game makes of a guess.

    Attributes:
        right: [rounds, slots], how right it is, from 0 to 1.
        loss: [rounds], what the listener learns from.
        guess: the guess as it is to be recorded, if that is not as it was given.
        choice: the listener's answer as a turn, if it samples one.
    """

    right: Array
    loss: Array
    guess: Array | None = None
    choice: Turn | None = None


@dataclass(frozen=True, eq=False)
class Rules:
    """A subclass defines `deal` and `mark`. All else follows from those, and may be overridden.

    Attributes:
        views: how the agents see the meanings.
        holdout: how many objects are held out, or as a float what share of them. It may also be a
            function from a key to a bool for each object, or to the held-out rows.
        validation: the share of the training objects that is set aside to validate on.
        scaled: the data's arrays that each run scales by its own training objects.
    """

    views: Game
    _: KW_ONLY
    holdout: Holdout = USUAL_SHARE
    validation: float = 0.0
    scaled: tuple[str, ...] = ()

    # The agents that the others see through, which learn and are inherited with the speaker.
    seen_through: ClassVar[tuple[str, ...]] = ()
    undefined_scores: ClassVar[tuple[str, ...]] = ()  # Those that may be NaN in a sound run.
    training_score: ClassVar[str] = "train_acc"  # The one that can end a run.

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """A round for each of `targets`, which are places in `pool`."""
        raise NotImplementedError

    def mark(self, key: Array | None, batch: Batch, guess: Array) -> Marks | tuple[Array, Array]:
        """How `right` the listener's `guess` is, and its `loss`. `key` is None in testing."""
        raise NotImplementedError

    def view(self, agent: str, key: Array, data: Data, objects: Array) -> Array:
        """What the "speaker" or the "listener" sees of some rows, [n, parts, features]."""
        return view(self.views, agent, key, data, objects)

    @property
    def roles(self) -> tuple[str, ...]:
        """Those that it asks for."""
        return ROLES

    def progress(self, rounds: Interaction) -> Metrics:
        """How well a training batch went, for the learning curve."""
        return {"batch_acc": rounds.right.mean()}

    # The split.

    @property
    def fewest(self) -> int:
        """The fewest objects that each side of the split needs."""
        return 1

    @property
    def holds_out(self) -> bool:
        """Whether the split has a held-out side."""
        return self.holdout != 0

    def split(self, key: Array, data: Data) -> Split:
        """It depends on the key and the meanings, and on none of the data's arrays."""
        if not isinstance(data, Data):
            raise Error(f"data must be emjax.Data.of(meanings). It is {describe(data)}.")
        return splits.of(self.holdout, key, data, self.fewest)

    def begin(self, key: Array, data: Data) -> Split:
        """A run's split, with how it draws its training objects and what it takes from them."""
        split = self.split(key, data)
        if self.validation:
            split = self.with_validation(jax.random.fold_in(key, 2), data, split)
        train, holdout = split
        if data.frequencies is not None:
            train = train.weighted(data.frequencies)
        if self.scaled and data.arrays is not None:
            train = train._replace(scalings=scalings_of(self.scaled, data, train))
        return Split(train, holdout)

    def with_validation(self, key: Array, data: Data, split: Split) -> Split:
        """Sets aside training objects that are as new to the agents as the held-out ones are."""
        return splits.with_validation(key, data, split, self.validation, self.holdout)

    # A round.

    @property
    def deals_one_hot(self) -> bool:
        """Whether every part of a batch's `shown` and `table` is one-hot, for shortcuts."""
        return False

    def deal_to_speaker(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """Rounds of which only the speaker's part is needed."""
        return self.deal(key, data, pool, targets)

    def example(self, key: Array, data: Data, train: Pool) -> Batch:
        """One round about a training object, to make the agents' parameters on."""
        return self.deal(key, data, train, jnp.arange(1))

    def usual_view(self, data: Data, objects: Array) -> Array:
        """The speaker's view that stands for each of `objects` in the language."""
        everything = Pool.whole(jnp.arange(len(data.meanings)))

        def of_one(row: Array) -> Array:
            key = jax.random.fold_in(jax.random.key(0), row)
            return self.deal_to_speaker(key, data, everything, row[None]).shown[0]

        return jax.vmap(of_one)(objects)

    def perceive(self, batch: Batch, agents: Players) -> Batch:
        """The batch as a play gets it."""
        return batch

    def listener_call(self, listener: Any, batch: Batch) -> tuple[str, tuple[Any, ...]]:
        """The method with which the module `listener` guesses, and its inputs after the message."""
        return "__call__", () if batch.table is None else (batch.candidates,)

    def guesses_on_each(
        self, listen: Listen, listener: Any, messages: Array, batch: Batch
    ) -> Array:
        """The guess [messages, rounds, ...] on each message, with one round if all are alike."""
        if not self.listener_call(listener, batch)[1]:
            return listen(messages, batch)[:, None]
        shape = len(batch.objects), *messages.shape[1:]
        return jax.vmap(lambda x: listen(jnp.broadcast_to(x, shape), batch))(messages)

    def mark_each(self, batch: Batch, guesses: Array) -> tuple[Array, Array]:
        """What `mark` gives for each of those, as `right` and `loss` with an axis of messages."""

        def marks(guess: Array) -> tuple[Array, Array]:
            guess = jnp.broadcast_to(guess, (len(batch.objects), *guess.shape[1:]))
            right, loss, *_ = self.mark(None, batch, guess)
            return jnp.float32(right), jnp.float32(loss)

        return jax.vmap(marks)(guesses)

    def in_lessons(self) -> "Rules":
        """The game as a student of iterated learning meets it."""
        return self

    def lesson_loss(self, interaction: Interaction) -> Array:
        """The listener's supervised loss in iterated learning, [rounds]."""
        return interaction.loss

    # Evaluation.

    @property
    def block_size(self) -> int:
        """The most rounds to evaluate at once."""
        return MOST_EVALUATED

    def evaluate(self, key: Array, agents: Players, split: Split, data: Data) -> Metrics:
        """The scores by name. `agents` are in testing mode."""
        key, weighted_key = jax.random.split(key)
        train, *others = self.surveys(key, agents, split, data)
        found = self.scores(data, train, *others)
        is_exact = len(train.weights) == len(split.train.rows) < ROUNDS_WITH_LUCK
        if is_exact and "surprise" in train.record and not agents.channel.continuous:
            found |= two_parts_of_loss(train, self.sought(data, train.record["object"]))
        if data.frequencies is None:
            return found
        weighted = self.weighted_survey(weighted_key, agents, split, data)
        return found | {"weighted_acc": self.accuracy(data, weighted)}

    def validate(self, key: Array, agents: Players, split: Split, data: Data) -> Array:
        """The accuracy on the validation objects, measured as that on the training objects is."""
        sides = Split(split.train.set_aside, split.holdout)
        return self.evaluate(jax.random.fold_in(key, 1), agents, sides, data)["train_acc"]

    def accuracy_with(self, messages: Array, agents: Players, pool: Pool, data: Data) -> Array:
        """The accuracy on `pool`, if the listener hears `messages` [objects, length] of them."""
        rounds = max(len(pool.rows), self.fewest_rounds(agents, Split(pool, pool), data))
        turns, key = [in_turn(pool, rounds)], jax.random.key(0)
        return self.accuracy(data, *self.play(key, agents.told(messages), data, [pool], turns))

    def sought(self, data: Data, objects: Array) -> Array:
        """What the listener must tell of each of `objects`, as whole numbers [n, columns]."""
        return objects[:, None]

    def surveys(self, key: Array, agents: Players, split: Split, data: Data) -> Sequence[Survey]:
        """Rounds on the training side, and then on any held-out one."""
        pools = self.evaluated(split)
        fewest = self.fewest_rounds(agents, split, data)
        turns = [in_turn(pool, max(fewest, len(pool.rows))) for pool in pools]
        return self.play(key, agents, data, pools, turns)

    def evaluated(self, split: Split) -> list[Pool]:
        """The objects that are scored on each side."""
        return [pool.first(MOST_EVALUATED) for pool in split[: 1 + self.holds_out]]

    def fewest_rounds(self, agents: Players, split: Split, data: Data) -> int:
        """On each side. Without luck, one round for each object tells all."""
        is_dealt_alike = not uses_key(lambda key: self.example(key, data, split.train))
        return 0 if is_dealt_alike and self.is_plain(agents, split, data) else ROUNDS_WITH_LUCK

    def is_plain(self, agents: Players, split: Split, data: Data) -> bool:
        """Whether the speaker just names what it is shown, and the listener guesses from that."""
        return agents.play_plainly(self.example(jax.random.key(0), data, split.train))

    def weighted_survey(self, key: Array, agents: Players, split: Split, data: Data) -> Survey:
        """Rounds on the training objects, in which each counts by its frequency.

        Where there is luck, the targets are drawn as in training, so that the frequent ones get
        the rounds that their weight needs.
        """
        (draw_key, key), train, most = jax.random.split(key), split.train, 4 * MOST_EVALUATED
        if len(train.rows) > most or self.fewest_rounds(agents, split, data):
            targets, weights = train.draw(draw_key, most), jnp.ones(most)
        else:
            targets, weights = in_turn(train, len(train.rows))
            weights *= jnp.asarray(data.frequencies)[train.rows[targets]]
        return self.play(key, agents, data, [train], [(targets, weights)])[0]

    def play(
        self,
        key: Array,
        agents: Players,
        data: Data,
        pools: Sequence[Pool],
        turns: Sequence[tuple[Array, Array]],
        for_report: bool = False,
    ) -> list[Survey]:
        """A survey of each pool, given the places of its targets and their weights."""

        def block(key: Array, pool: Pool, targets: Array) -> Record:
            deal_key, play_key = jax.random.split(key)
            rounds = agents.play(play_key, self.deal(deal_key, data, pool, targets))
            record = self.record(rounds) | (self.details(rounds) if for_report else {})
            counts = self.counts(pool, rounds.batch.objects)
            return record if counts is None else record | {"counts": counts}

        targets, weights = zip(*turns, strict=True)
        records = played(block, key, pools, targets, self.block_sizes)
        return list(map(Survey, records, weights))

    @property
    def block_sizes(self) -> tuple[int, int]:
        """The fewest and the most rounds that are dealt as one batch in an evaluation."""
        return 1, self.block_size

    def counts(self, pool: Pool, objects: Array) -> Array | None:
        """Whether the round about each of `objects` counts in a score, or None if all do."""
        return None

    def record(self, rounds: Interaction) -> Record:
        """What the scores need of each round.

        A game may add the "surprise", which is minus the log of the probability that the listener
        gives to what is `sought`, out of everything on that side of the split.
        """
        message = as_symbols(rounds.spoken)
        return {"object": rounds.batch.objects, "message": message, "right": rounds.right}

    def accuracy(self, data: Data, survey: Survey) -> Array:
        return survey.mean(survey.record["right"].mean(axis=1))

    def scores(self, data: Data, train: Survey, holdout: Survey | None = None) -> Metrics:
        found = {"train_acc": self.accuracy(data, train)}
        return found | ({} if holdout is None else {"gen_acc": self.accuracy(data, holdout)})

    def lesson_scores(self, data: Data, lesson: Survey, exam: Survey | None) -> Metrics:
        """How far a student agrees with its teacher, on its lesson and on held-out objects."""
        return self.scores(data, lesson, exam)

    def held_out_accuracy(self, scores: Metrics) -> Array:
        """The one of `scores` that is on held-out objects, with the messages of testing."""
        return scores["gen_acc"]

    # The language.

    def language(self, agents: Players, split: Split, data: Data) -> Language:
        """What the speaker says of each object, with no trials."""
        objects = jnp.arange(len(data.meanings))
        is_plain, everything = self.is_plain(agents, split, data), Pool.whole(objects)

        def block(rows: Array) -> tuple[Any, Any, Any]:
            if is_plain:
                turns: Any = [agents.speak_of(self.usual_view(data, rows))]
                spoken = turns[0].message
            else:  # What is said may depend on the rest of a round, so whole rounds are played.
                deal_key, key = jax.random.split(jax.random.fold_in(jax.random.key(0), rows[0]))
                rounds = agents.play(key, self.deal(deal_key, data, everything, rows))
                turns, spoken = rounds.turns, rounds.spoken
            every_turn = tuple(as_symbols(x.message) for x in turns) if len(turns) > 1 else None
            return as_symbols(spoken), spoken if agents.channel.continuous else None, every_turn

        messages, vectors, turns = in_blocks(block, objects, self.block_size)
        holdout = split.holdout.mask(len(objects))
        return Language(data.meanings, messages, holdout, None, vectors, turns)

    def trials(self, agents: Players, split: Split, data: Data, language: Language) -> Record:
        """Some rounds for the report, the held-out ones last."""
        pools = self.evaluated(split)
        turns = [in_turn(pool, MOST_TRIALS) for pool in pools]
        return as_trials(self.play(jax.random.key(0), agents, data, pools, turns, for_report=True))

    def details(self, rounds: Interaction) -> Record:
        """What the report shows of each round, besides its `record`."""
        (first, *others), attention = rounds.turns, rounds.turns[0].attention
        is_of_object = not others and first.shown is rounds.batch.shown and attention is not None
        return {"speaker_attention": attention} if is_of_object else {}


def as_trials(surveys: Sequence[Survey]) -> Record:
    """The records of the training side and of any held-out one, joined."""
    each = []
    for side, (record, weights) in enumerate(surveys):
        kept = {name: x for name, x in record.items() if name not in _ONLY_FOR_SCORES}
        marks = {
            "success": record["right"].mean(axis=1),
            "holdout": jnp.full(len(weights), side > 0),
        }
        each.append(kept | marks)
    return jax.tree.map(lambda *sides: jnp.concatenate(sides), *each)
