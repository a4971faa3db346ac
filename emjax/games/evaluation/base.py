"""The evaluation that follows from how a game deals and marks a round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from emjax.games.data import Data
from emjax.games.evaluation.surveys import (
    Players,
    RoundArrays,
    Survey,
    in_blocks,
    in_turn,
    played,
    two_parts_of_loss,
    uses_key,
)
from emjax.games.splits import Pool, Split
from emjax.interaction import Batch, Interaction, Language, as_symbols
from emjax.support.legend import Legend

MOST_EVALUATED = 1024
"""The most objects of a side that an evaluation takes, where its game sets no other limit."""

ROUNDS_WITH_LUCK = 1024
"""The fewest rounds of an accuracy that has luck in it. Its standard error is then below 0.02."""

MOST_TRIALS = 256
"""The rounds on each side that are kept for the report."""

_ONLY_FOR_SCORES = ("right", "chance", "counts", "surprise")

Metrics = dict[str, Array]


class Question(struct.PyTreeNode):
    """Some rounds in a form that a person could answer: by one choice for each slot.

    Attributes:
        shown: [rounds, ...], the speaker's view.
        truth: [rounds, slots], the right choices.
        choices: how many there are for each slot.
        candidates: [rounds, choices, ...], the views to choose from. If it is None, each slot is an
            attribute of the meaning.
        rows: [rounds, choices], the candidates' rows in the meanings, or None if they have none.
        excluded: [rounds, choices], true for a place that does not count, or None.
    """

    shown: Array
    truth: Array
    choices: tuple[int, ...] = struct.field(pytree_node=False)
    candidates: Any = None
    rows: Any = None
    excluded: Any = None


@dataclass(frozen=True)
class AnyEvaluation:
    """What a learner asks of any game's evaluation. The `agents` are always in testing mode.

    Attributes:
        rules: those of the game.
        training_score: the score that --stop_at watches.
        score_word: what that is called in the name of another column.
    """

    rules: Any
    training_score: ClassVar[str] = "train_acc"
    score_word: ClassVar[str] = "accuracy"

    @property
    def undefined_scores(self) -> tuple[str, ...]:
        """The scores that may be NaN in a sound run."""
        return ()

    def progress(self, rounds: Interaction) -> Metrics:
        """How well a training batch went, for the learning curve."""
        raise NotImplementedError

    def results(self, key: Array, agents: Any, split: Any, data: Any) -> Metrics:
        """Every score of an evaluation, by name."""
        raise NotImplementedError

    def language_with_trials(self, agents: Any, split: Any, data: Any) -> Language:
        """What the agents say, with some rounds for the report."""
        raise NotImplementedError

    def held_out_score(self, scores: Metrics) -> Array:
        """The one of `scores` that is on held-out objects, with the messages of testing."""
        raise NotImplementedError

    def namings(self, key: Array, agents: Any, split: Any, data: Any) -> Survey | None:
        """The speaker's "message" in rounds on the training objects, if the game has objects."""
        raise NotImplementedError

    def utterances(self, key: Array, agents: Any, split: Any, data: Any) -> Array:
        """The symbols of some training rounds or episodes, a row for each. -1 is silence."""
        raise NotImplementedError

    def shared_by(self, key: Array, teams: int) -> tuple[Any, Array]:
        """The rules and the keys with which each of so many teams is evaluated."""
        return self.rules, jnp.broadcast_to(key, (teams, *key.shape))

    def finished(self, language: Language, ends: bool) -> Language:
        """The language of episodes, as it is to be measured and stored. Symbol 0 may be an end."""
        return language

    def legend(self) -> Legend:
        """The names in a meaning, in the language of a game without objects."""
        return Legend([], [])


class Evaluation(AnyEvaluation):
    """The evaluation of a game of one round. A game that can tell more overrides some of it."""

    @property
    def block_size(self) -> int:
        """The most rounds to evaluate at once."""
        return MOST_EVALUATED

    @property
    def block_sizes(self) -> tuple[int, int]:
        """The fewest and the most rounds that are dealt as one batch in an evaluation."""
        return 1, self.block_size

    def progress(self, rounds: Interaction) -> Metrics:
        return {"batch_acc": rounds.right.mean()}

    def results(self, key: Array, agents: Players, split: Split, data: Data) -> Metrics:
        found = self.evaluate(key, agents, split, data := split.applied_to(data))
        if split.validation is None:
            return found
        return found | {"val_acc": self.validate(key, agents, split, data)}

    def language_with_trials(self, agents: Players, split: Split, data: Data) -> Language:
        language = self.language(agents, split, data := split.applied_to(data))
        trials = self.trials(agents, split, data, language)
        return language._replace(trials=trials | self._chance(agents, split, data))

    def question(self, batch: Batch) -> Question | None:
        """The rounds that were dealt as `batch`, if a person could answer them."""
        return None

    def answer(self, batch: Batch, guess: Array) -> Array:
        """The choices [rounds, slots] that a listener's `guess` makes in those questions."""
        raise NotImplementedError

    def _chance(self, agents: Players, split: Split, data: Data) -> dict[str, Any]:
        """The accuracy of guessing, if every round has the same, and the play leaves that so."""
        batch = self.rules.batch(key := jax.random.key(0), data, split)
        if (question := self.question(batch)) is None or question.excluded is not None:
            return {}
        if not (agents.play_plainly(batch) or agents.play(key, batch).is_marked_by_game):
            return {}
        return {"chance": np.float32(np.mean(1 / np.array(question.choices)))}

    def utterances(self, key: Array, agents: Players, split: Split, data: Data) -> Array:
        (draw_key, deal_key, key), size = jax.random.split(key, 3), self.block_size
        batch = self.rules.batch(
            deal_key, data, split, size, lambda pool: pool.draw(draw_key, size)
        )
        return as_symbols(agents.play(key, batch).spoken)

    def evaluate(self, key: Array, agents: Players, split: Split, data: Data) -> Metrics:
        """The scores on the training side and on any held-out one, by name."""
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
        return [pool.first(MOST_EVALUATED) for pool in self.sides(split)]

    def sides(self, split: Split) -> Sequence[Pool]:
        """The training side, and the held-out one if the game has that."""
        return split[: 1 + self.rules.holds_out]

    def fewest_rounds(self, agents: Players, split: Split, data: Data) -> int:
        """On each side. Without luck, one round for each object tells all."""
        is_dealt_alike = not uses_key(lambda key: self.rules.batch(key, data, split))
        return 0 if is_dealt_alike and self.is_plain(agents, split, data) else ROUNDS_WITH_LUCK

    def is_plain(self, agents: Players, split: Split, data: Data) -> bool:
        """Whether the speaker just names what it is shown, and the listener guesses from that."""
        return agents.play_plainly(self.rules.batch(jax.random.key(0), data, split))

    def speaks_of_views(self, agents: Players, split: Split, data: Data) -> bool:
        """Whether a round has one turn, in which the speaker is given its view of the target."""
        played = agents.play(key := jax.random.key(0), self.rules.batch(key, data, split))
        first, *others = played.turns
        return not others and jnp.shape(first.shown) == played.batch.shown.shape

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

        def block(key: Array, pool: Pool, targets: Array) -> RoundArrays:
            deal_key, play_key = jax.random.split(key)
            rounds = agents.play(play_key, self.rules.deal(deal_key, data, pool, targets))
            record = self.record(rounds) | (self.details(rounds) if for_report else {})
            counts = self.counts(pool, rounds.batch.objects)
            return record if counts is None else record | {"counts": counts}

        targets, weights = zip(*turns, strict=True)
        records = played(block, key, pools, targets, self.block_sizes)
        return list(map(Survey, records, weights))

    def counts(self, pool: Pool, objects: Array) -> Array | None:
        """Whether the round about each of `objects` counts in a score, or None if all do."""
        return None

    def record(self, rounds: Interaction) -> RoundArrays:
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

    def held_out_score(self, scores: Metrics) -> Array:
        return scores["gen_acc"]

    def namings(self, key: Array, agents: Players, split: Split, data: Data) -> Survey:
        train, data = split.train.first(MOST_EVALUATED), split.applied_to(data)
        rounds = max(len(train.rows), self.fewest_rounds(agents, split, data))
        return self.play(key, agents, data, [train], [in_turn(train, rounds)])[0]

    def usual_view(self, data: Data, objects: Array) -> Array:
        """The speaker's view that stands for each of `objects` in the language."""
        everything = Pool.whole(jnp.arange(len(data.meanings)))

        def of_one(row: Array) -> Array:
            key = jax.random.fold_in(jax.random.key(0), row)
            return self.rules.deal_to_speaker(key, data, everything, row[None]).shown[0]

        return jax.vmap(of_one)(objects)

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
                rounds = agents.play(key, self.rules.deal(deal_key, data, everything, rows))
                turns, spoken = rounds.turns, rounds.spoken
            every_turn = tuple(as_symbols(x.message) for x in turns) if len(turns) > 1 else None
            return as_symbols(spoken), spoken if agents.channel.continuous else None, every_turn

        messages, vectors, turns = in_blocks(block, objects, self.block_size)
        holdout = split.holdout.mask(len(objects))
        return Language(data.meanings, messages, holdout, None, vectors, turns)

    def trials(self, agents: Players, split: Split, data: Data, language: Language) -> RoundArrays:
        """Some rounds for the report, the held-out ones last."""
        pools = self.evaluated(split)
        turns = [in_turn(pool, MOST_TRIALS) for pool in pools]
        return as_trials(self.play(jax.random.key(0), agents, data, pools, turns, for_report=True))

    def details(self, rounds: Interaction) -> RoundArrays:
        """What the report shows of each round, besides its `record`."""
        (first, *others), attention = rounds.turns, rounds.turns[0].weights
        is_of_object = not others and first.shown is rounds.batch.shown and attention is not None
        return {"speaker_attention": attention} if is_of_object else {}


def as_trials(surveys: Sequence[Survey]) -> RoundArrays:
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
