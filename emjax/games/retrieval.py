"""Discrimination among many objects, where a step's cost does not depend on how many there are.

The rounds of a batch take their distractors from one small set, which is encoded once. An object
that would be as right as the target is never a distractor: it is left out of that round.

`data.arrays["copies"]` has the first row that is identical to each row, if any rows are identical.
`data.arrays["positions"]` is [objects, ...]. Hard distractors are close to the target in it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.discrimination import Discrimination
from emjax.games.features import Scaling, scalings_of
from emjax.games.splits import Peers, Pool, Split, below
from emjax.games.views import view
from emjax.interaction import Batch

NEIGHBOURHOOD = 1024
"""Hard distractors are the closest of so many random objects, or of all if there are fewer."""

_ROUNDS_AT_ONCE = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class Retrieval(Discrimination):
    """Candidates come from the target's side of the split.

    Attributes:
        distractors: "random", "hard", or "batch" for the targets of the other rounds. With that,
            `candidates` is the size of a batch.
        by_meaning: whether the listener must find another object with the target's meaning.
    """

    distractors: str = "random"
    by_meaning: bool = False

    @property
    def fewest(self) -> int:
        return 2 if self.distractors == "batch" else self.candidates

    @property
    def block_size(self) -> int:
        return self.candidates if self.distractors == "batch" else _ROUNDS_AT_ONCE

    def split(self, key: Array, data: Data) -> Split:
        train, holdout = super().split(key, data)
        if not self.by_meaning:
            return Split(train, holdout)
        meanings = jnp.asarray(data.meanings)
        peers = Peers.of(jnp.column_stack([meanings, holdout.mask(len(meanings))]))
        return Split(train._replace(peers=peers), holdout._replace(peers=peers))

    def scalings(self, data: Data, train: Pool) -> dict[str, Scaling]:
        return scalings_of(data, train)

    def example(self, key: Array, data: Data, train: Pool) -> Batch:
        return self._batch(key, data, train.rows[:1], jnp.zeros((1, 2), int))

    def deal_to_speaker(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        rows = pool.rows[targets]
        shown = view(self.views, "speaker", key, data, rows)
        return Batch(rows, jnp.asarray(data.meanings)[rows], shown)

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        speaker_key, listener_key, peer_key, draw_key = jax.random.split(key, 4)
        batch = self.deal_to_speaker(speaker_key, data, pool, targets)
        rounds = jnp.arange(len(targets))
        sought = pool.peers.draw(peer_key, batch.objects) if self.by_meaning else batch.objects
        if self.distractors == "batch":
            repeated = jnp.tril(sought[:, None] == sought, -1).any(axis=1)
            excluded = (self._alike(data, sought, sought) | repeated) & (rounds[:, None] != rounds)
            rows, target = sought, rounds
            places = jnp.broadcast_to(rounds, excluded.shape)
        else:
            others, places, excluded = self._distractors(draw_key, data, pool, sought)
            rows, target = jnp.concatenate([sought, others]), jnp.zeros_like(rounds)
            places = jnp.column_stack([rounds, len(rounds) + places])
            excluded = jnp.pad(excluded, ((0, 0), (1, 0)))
        return batch.replace(
            table=view(self.views, "listener", listener_key, data, rows),
            places=places,
            target=target,
            excluded=excluded,
            table_objects=rows,
            whole_table=self.distractors == "batch",
        )

    def _distractors(
        self, key: Array, data: Data, pool: Pool, sought: Array
    ) -> tuple[Array, Array, Array]:
        """Some rows, each round's places among them, and which of those places are no use."""
        draw_key, lot_key = jax.random.split(key)
        hard = self.distractors == "hard"
        count = min(max(4 * self.candidates, NEIGHBOURHOOD * hard), len(pool.rows))
        rows, real = _distinct(draw_key, pool, count)
        if hard:
            own, others = (
                jnp.float32(data.arrays["positions"][x].reshape(len(x), -1)) for x in (sought, rows)
            )
            own, others = own - others[0], others - others[0]  # This keeps the products small.
            merit = 2 * own @ others.T - jnp.sum(others**2, axis=1)
        else:
            merit = jax.random.uniform(lot_key, (len(sought), count))
        merit = jnp.where(real & ~self._alike(data, sought, rows), merit, -jnp.inf)
        best, places = jax.lax.top_k(merit, self.candidates - 1)
        if places.size < count:
            rows, places = rows[places.ravel()], jnp.arange(places.size).reshape(places.shape)
        return rows, places, jnp.isneginf(best)

    def _alike(self, data: Data, some: Array, others: Array) -> Array:
        """[some, others], true where finding the one would be as right as finding the other."""
        copies = data.arrays.get("copies")
        a, b = (x if copies is None else jnp.asarray(copies)[x] for x in (some, others))
        alike = a[:, None] == b
        if self.by_meaning:
            meanings = jnp.asarray(data.meanings)
            alike |= jnp.all(meanings[some][:, None] == meanings[others], axis=-1)
        return alike


def _distinct(key: Array, pool: Pool, count: int) -> tuple[Array, Array]:
    """`count` rows of the pool, and which of them are no repeats. If it has enough, none is.

    The pool is in random order. It is cut into `count` stretches, and a row is drawn from each.
    """
    slots = jnp.arange(count)
    width, longer = jnp.divmod(pool.size, count)
    starts, widths = slots * width + jnp.minimum(slots, longer), width + (slots < longer)
    places = starts + below(key, (count,), jnp.maximum(widths, 1))
    return pool.rows[places % pool.size], widths > 0
