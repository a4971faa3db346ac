"""The referential game: the listener picks the speaker's object from among candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax import losses
from emjax.agents.shortcuts import scores_tables
from emjax.games.data import Data
from emjax.games.distractors import InBatch, Request, Shared, Uniform
from emjax.games.evaluation.discrimination import DiscriminationEvaluation
from emjax.games.rules import Marks, Rules
from emjax.games.splits import Peers, Pool, Split
from emjax.games.views import tells_rows_apart
from emjax.interaction import Batch
from emjax.support.checks import check_shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Discrimination(Rules):
    """The candidates of a round are distinct objects from the target's side of the split.

    Attributes:
        candidates: the objects that the listener chooses from, the target included.
        eval_rounds: the fewest rounds on each side in an evaluation that must be sampled.
        per_round: whether uniform distractors have a view of their own in each round.
        distractors: how the others are chosen, if not uniformly. With `InBatch`, a training round
            has all of its batch, and `candidates` is the size of a batch in testing.
        by_meaning: whether the listener must find another object with the target's meaning.
    """

    candidates: int = 16
    eval_rounds: int = 1500
    per_round: bool = False
    distractors: Shared | InBatch | None = None
    by_meaning: bool = False

    @property
    def evaluation(self) -> DiscriminationEvaluation:
        return DiscriminationEvaluation(self)

    @property
    def fewest(self) -> int:
        return 2 if self.distractors == InBatch() else self.candidates

    def begin(self, key: Array, data: Data) -> Split:
        """An object's peers have its meaning, and are on its side."""
        train, holdout = split = super().begin(key, data)
        if not self.by_meaning:
            return split
        meanings, aside = jnp.asarray(data.meanings), split.validation
        sides = [pool.mask(len(meanings)) for pool in (holdout, aside) if pool]
        peers = Peers.of(jnp.column_stack([meanings, *sides]))
        train = train._replace(peers=peers, set_aside=aside and aside._replace(peers=peers))
        return Split(train, holdout._replace(peers=peers))

    def deal_to_speaker(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        rows = pool.rows[targets]
        return Batch(rows, jnp.asarray(data.meanings)[rows], self.view("speaker", key, data, rows))

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        peer_key, draw_key, view_key = jax.random.split(key, 3)
        objects = pool.rows[targets]
        sought = pool.peers.draw(peer_key, objects) if pool.peers else objects
        by_meaning = self.by_meaning or not tells_rows_apart(self.views, "listener")
        see = partial(self.view, "listener", jax.random.key(0), data._replace(training=None))
        request = Request(data, pool, targets, sought, self.candidates, by_meaning, see)
        drawn = (self.distractors or Uniform(self.per_round))(draw_key, request)
        found = jnp.take_along_axis(drawn.places, drawn.target[:, None], axis=1)[:, 0]
        seen = self.views.views_of_round(view_key, data, objects, drawn.rows, found)
        return Batch(
            objects,
            jnp.asarray(data.meanings)[objects],
            seen.speaker,
            seen.listener,
            drawn.places,
            drawn.target,
            drawn.excluded,
            table_objects=drawn.rows,
            whole_table=self.distractors == InBatch(),
        )

    @property
    def deals_one_hot(self) -> bool:
        return self.views.parts_are_one_hot and type(self).deal is Discrimination.deal

    @property
    def marks_the_choice(self) -> bool:
        """Whether a round is still won by giving its target the highest score."""
        kind = type(self)
        return kind.deal is Discrimination.deal and kind.mark is Discrimination.mark

    def listener_call(self, listener: Any, batch: Batch) -> tuple[str, tuple[Any, ...]]:
        if not scores_tables(listener):
            return super().listener_call(listener, batch)
        return "score_table", (batch.table, None if batch.whole_table else batch.places)

    def guesses_on_each(
        self, listen: Callable[[Array, Batch], Array], listener: Any, messages: Array, batch: Batch
    ) -> Array | None:
        """A shortcut for the exact gradient: a listener that scores tables reads a message once."""
        if not scores_tables(listener) or batch.places is None:
            return None
        return listen(messages, batch.replace(whole_table=True))[:, batch.places]

    def mark(self, key: Array | None, batch: Batch, guess: Array) -> Marks:
        rounds = len(batch.objects)
        candidates = self.candidates if batch.places is None else batch.places.shape[1]
        check_shape(guess, "The listener() must give scores", rounds=rounds, candidates=candidates)
        if batch.excluded is not None:
            guess = jnp.where(batch.excluded, -1e9, guess)
        right = losses.success(guess, batch.target)[:, None]
        return Marks(right, losses.choice_loss(guess, batch.target), guess)
