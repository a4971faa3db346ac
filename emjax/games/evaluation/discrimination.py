"""The evaluation of the referential game, which is exact wherever the listener allows that."""

import math
from collections.abc import Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from emjax.agents.shortcuts import scores_tables
from emjax.analysis import interventions
from emjax.games.data import Data
from emjax.games.distractors import InBatch
from emjax.games.evaluation.base import (
    MOST_EVALUATED,
    MOST_TRIALS,
    Evaluation,
    Metrics,
    Question,
    as_trials,
)
from emjax.games.evaluation.surveys import (
    Players,
    RoundArrays,
    Survey,
    in_blocks,
    in_turn,
    uses_key,
)
from emjax.games.splits import Pool, Split
from emjax.interaction import Batch, Interaction, Language, as_symbols
from emjax.support.shapes import parts_and_features

_SHARED_ROUNDS = 256  # So many rounds of an evaluation draw on one set of distractors.

_SCORES_AT_ONCE = 2**20


class DiscriminationEvaluation(Evaluation):
    @property
    def block_size(self) -> int:
        if self.rules.distractors == InBatch():
            return self.rules.candidates
        return _SHARED_ROUNDS if self.rules.distractors else MOST_EVALUATED

    @property
    def block_sizes(self) -> tuple[int, int]:
        return self.block_size if self.rules.distractors == InBatch() else 1, self.block_size

    def usual_view(self, data: Data, objects: Array) -> Array:
        own = self.rules.views.usual_view(data, objects)
        return super().usual_view(data, objects) if own is None else own

    def evaluated(self, split: Split) -> list[Pool]:
        """Shared distractors cost the same among any number of objects."""
        most = max(MOST_EVALUATED, self.rules.candidates)
        return [pool if self.rules.distractors else pool.first(most) for pool in self.sides(split)]

    def fewest_rounds(self, agents: Players, split: Split, data: Data) -> int:
        return self.rules.eval_rounds

    def surveys(self, key: Array, agents: Players, split: Split, data: Data) -> Sequence[Survey]:
        pools = self.evaluated(split)
        if self._is_exact(agents, split, data):
            return self._against_all_distractors(key, agents, data, pools, self.rules.eval_rounds)
        counts = (
            max(self.rules.eval_rounds, min(len(pool.rows), MOST_EVALUATED)) for pool in pools
        )
        return self.play(key, agents, data, pools, list(map(in_turn, pools, counts)))

    def accuracy_with(self, messages: Array, agents: Players, pool: Pool, data: Data) -> Array:
        def see(key: Array) -> Array:
            return self.rules.view("listener", key, data, pool.filled())

        if not self._is_exact(agents, Split(pool, pool), data) or uses_key(see):
            return super().accuracy_with(messages, agents, pool, data)
        heard = agents.given(messages[pool.filled()]).heard
        table = agents.perceived(see(jax.random.key(0)))
        scores = agents.apply("listener", heard, table, method="score_table")
        return pool.mean(chance_of_success(scores, self.rules.candidates, pool.size))

    def question(self, batch: Batch) -> Question | None:
        if not self.rules.marks_the_choice:
            return None
        rows = None if batch.table_objects is None else batch.table_objects[batch.places]
        truth, candidates = batch.target[:, None], batch.candidates
        return Question(batch.shown, truth, candidates.shape[1:2], candidates, rows, batch.excluded)

    def answer(self, batch: Batch, guess: Array) -> Array:
        return self.rules.mark(None, batch, guess).guess.argmax(axis=-1, keepdims=True)

    def counts(self, pool: Pool, objects: Array) -> Array | None:
        """A round is no test if the listener must find another object, and there is none."""
        return pool.peers.size[objects] > 1 if pool.peers else None

    def record(self, rounds: Interaction) -> RoundArrays:
        if (excluded := rounds.batch.excluded) is None:
            return super().record(rounds)
        return super().record(rounds) | {"chance": 1 / jnp.sum(~excluded, axis=1)}

    def scores(self, data: Data, train: Survey, holdout: Survey | None = None) -> Metrics:
        """Where rounds differ in their candidates, it also says what guessing would score."""
        sides = {"train_chance": train, "chance": holdout}.items()
        chances = {n: x.mean(x.record["chance"]) for n, x in sides if x and "chance" in x.record}
        return super().scores(data, train, holdout) | chances

    def _is_exact(self, agents: Players, split: Split, data: Data) -> bool:
        """A listener that scores each candidate alone has an accuracy with a closed form."""
        scores_alone = scores_tables(agents.module("listener"))
        return scores_alone and not self.rules.distractors and self.is_plain(agents, split, data)

    def _against_all_distractors(
        self, key: Array, agents: Players, data: Data, pools: Sequence[Pool], rounds: int
    ) -> list[Survey]:
        """Each object is the target once, or for so many `rounds` if its view is random."""
        objects, border = jnp.concatenate([pool.filled() for pool in pools]), len(pools[0].rows)
        sides = [slice(border), slice(border, None)][: len(pools)]

        def see(key: Array) -> Any:
            return self.rules.views.views_of_round(
                key, data, objects, objects, jnp.arange(len(objects))
            )

        def once(key: Array) -> list[RoundArrays]:
            turn = agents.speak_of((seen := see(key)).speaker)
            table = agents.perceived(seen.listener)
            matches = agents.apply("listener", turn.message, table, method="score_table")
            # The listener attends over the speaker's input if it can, so that the two compare.
            attended = turn.shown if self.rules.views.listener_sees_alike else table
            record = {"object": objects, "image": seen.image, "message": as_symbols(turn.message)}
            record |= _attention(agents, turn, attended)
            return [
                {name: x[side] for name, x in record.items()} | marks(matches[side, side], pool)
                for side, pool in zip(sides, pools, strict=True)
            ]

        def marks(scores: Array, pool: Pool) -> RoundArrays:
            found = {"right": chance_of_success(scores, self.rules.candidates, pool.size)[:, None]}
            if is_random:
                return found
            total = jax.nn.logsumexp(scores, axis=1, where=jnp.arange(len(scores)) < pool.size)
            return found | {"surprise": total - jnp.diagonal(scores)}

        is_random = uses_key(see)
        repeats = math.ceil(rounds / min(len(x.rows) for x in pools)) if is_random else 1
        records = jax.lax.map(once, jax.random.split(key, repeats))
        records = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), records)
        weights = (jnp.tile(in_turn(pool, len(pool.rows))[1], repeats) for pool in pools)
        return list(map(Survey, records, weights))

    def details(self, rounds: Interaction) -> RoundArrays:
        found, listener = super().details(rounds), rounds.agents.module("listener")
        if found and self.rules.views.listener_sees_alike and scores_tables(listener):
            return _attention(rounds.agents, rounds.turns[0], rounds.batch.shown)
        return found

    def trials(self, agents: Players, split: Split, data: Data, language: Language) -> RoundArrays:
        if self._is_exact(agents, split, data):
            pools, rounds = self.evaluated(split), min(self.rules.eval_rounds, MOST_TRIALS)
            surveys = self._against_all_distractors(jax.random.key(0), agents, data, pools, rounds)
            found = as_trials(surveys)
        else:
            found = super().trials(agents, split, data, language)
        # Another listener is not shown every object at once, since it may need a fixed number.
        can_probe = scores_tables(agents.module("listener")) and not agents.channel.continuous
        if can_probe and self.is_plain(agents, split, data):
            found |= self._probe(agents, data, language.messages)
        return found

    def _probe(self, agents: Players, data: Data, messages: Array) -> RoundArrays:
        """The meanings that the listener finds in the changed messages that test a dictionary."""

        def see(objects: Array) -> Array:
            return agents.perceived(self.rules.view("listener", jax.random.key(0), data, objects))

        parts, _ = parts_and_features(jax.eval_shape(see, jnp.arange(1)).shape[1:])
        objects = interventions.sample(len(messages), parts)
        table = see(jnp.asarray(objects))
        meanings, messages = jnp.asarray(data.meanings)[objects], messages[objects]

        def choose(some: Array) -> Array:
            scores = agents.apply("listener", agents.given(some).heard, table, method="score_table")
            return meanings[scores.argmax(axis=1)]

        questions = interventions.Plan.of(messages.shape).questions(messages, agents.channel.ends)
        size = max(1, _SCORES_AT_ONCE // (len(table) * parts * messages.shape[1]))
        answers = in_blocks(choose, questions, min(size, self.block_size))
        return {"probe_meanings": meanings, "probe_messages": messages, "probe_answers": answers}


def _attention(agents: Players, turn: Any, objects: Array) -> RoundArrays:
    """Both agents' weights over the parts of each round's object, if they have any."""
    found = {} if turn.weights is None else {"speaker_attention": turn.weights}
    if hasattr(agents.module("listener"), "attention"):
        weights = agents.apply("listener", turn.message, objects, method="attention")
        found["listener_attention"] = weights
    return found


def chance_of_success(scores: Array, candidates: int, size: Array | int) -> Array:
    """For each target, [n], the exact accuracy over every set of distractors.

    A target that beats r of the other objects wins when all the distractors come from those r. A
    tie is broken at random.

    Args:
        scores: [n, n], where `scores[i, j]` matches the message for object i with object j.
        candidates: the objects in a round.
        size: how many of the n objects are distinct. The rest repeat them, in order.
    """
    places = jnp.arange(len(scores))
    chex.assert_shape(scores, (len(places), len(places)))
    drawn = jnp.arange(candidates - 1)
    beaten = jnp.minimum(places, size - 1)[:, None]
    wins = jnp.prod(1 - jnp.minimum((size - 1 - beaten) / (size - 1 - drawn), 1), axis=1)

    rivals = (places < size) & (places != places[:, None] % size)
    target = jnp.diagonal(scores)[:, None]
    beats = jnp.sum(rivals & (scores < target), axis=1, keepdims=True)
    ties = jnp.sum(rivals & (scores == target), axis=1, keepdims=True)
    possible = (places >= beats) & (places <= beats + ties)
    chance = jnp.sum(jnp.where(possible, wins, 0), axis=1) / (1 + ties[:, 0])
    return jnp.where(jnp.isnan(target[:, 0]), jnp.nan, chance)
