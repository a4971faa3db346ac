"""The reconstruction game: the listener names every attribute (Perkins, 2021, §5.1.1)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax import channels, losses
from emjax.checks import check_shape
from emjax.decoding import as_turn, sent_at_once
from emjax.games.data import Data
from emjax.games.rules import Rules
from emjax.games.splits import Pool, Split
from emjax.games.views import view
from emjax.interaction import Batch, Interaction, Turn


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

    held_out_score = "holdout_acc_discrete"

    @property
    def holds_out(self) -> bool:
        """Here `holdout` may be 0, and then there are no held-out scores."""
        return self.holdout != 0

    def split(self, key: Array, data: Data) -> Split:
        train, holdout = super().split(key, data)
        if (most_shared := self.most_shared) is None or not self.holds_out:
            return Split(train, holdout)
        meanings = jnp.asarray(data.meanings)
        columns = meanings[train.rows].T

        def exclude(keep: Array, meaning: Array) -> tuple[Array, None]:
            return keep & (jnp.sum(columns == meaning[:, None], axis=0) <= most_shared), None

        everything = jnp.arange(len(train.rows)) < train.size
        keep, _ = jax.lax.scan(exclude, everything, meanings[holdout.filled()])
        return Split(Pool.of(train.rows, keep), holdout)

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        rows = pool.rows[targets]
        shown = view(self.views, "speaker", key, data, rows)
        return Batch(rows, jnp.asarray(data.meanings)[rows], shown)

    def mark(
        self, key: Array | None, batch: Batch, turns: tuple[Turn, ...], guess: Array
    ) -> Interaction:
        (rounds, attributes), values = batch.meanings.shape, max(self.sizes)
        what = "The listener() must give logits"
        check_shape(guess, what, rounds=rounds, attributes=attributes, values=values)
        choice = self._sampled(key, guess)
        answer = jnp.argmax(guess if choice is None else choice.message, axis=-1)
        right = jnp.float32(answer == batch.meanings)
        loss = losses.cross_entropy(guess, jax.nn.one_hot(batch.meanings, values))
        return Interaction(batch, turns, guess, right, loss, choice=choice)

    def _sampled(self, key: Array | None, logits: Any) -> Turn | None:
        """Where the listener samples its answer, that answer as a message, with a symbol a slot."""
        if key is None or not self.samples:
            return None
        channel = channels.Sampled()
        send = channel.sender(key, logits.shape, jnp.int32(0))
        return as_turn(channel, sent_at_once(channel, send, logits), logits, None)

    def answer(self, interaction: Interaction) -> Array:
        """The meaning that the listener understood, [rounds, attributes]."""
        return jnp.argmax(interaction.guess, axis=-1)

    def accuracies(self, train: Array, holdout: Pool, right: Array) -> dict[str, Array]:
        if not self.holds_out:
            return {"train_acc": train}
        return {
            "train_acc": train,
            "holdout_acc": holdout.mean(right.mean(axis=1)),
            "holdout_acc_discrete": holdout.mean(right.mean(axis=1)),
            "holdout_acc_exact": holdout.mean(right.prod(axis=1)),
        }
