"""The reconstruction game: the listener names every attribute (Perkins, 2021, §5.1.1)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax import channels, losses
from emjax.agents.decoding import as_turn
from emjax.games.data import Data
from emjax.games.evaluation.reconstruction import ReconstructionEvaluation
from emjax.games.rules import Marks, Rules
from emjax.games.splits import Pool, Split
from emjax.interaction import Batch, Turn
from emjax.support.checks import check_shape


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

    @property
    def evaluation(self) -> ReconstructionEvaluation:
        return ReconstructionEvaluation(self)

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

    @property
    def loss_is_surprise(self) -> bool:
        """Whether the loss is minus the log of the chance that the listener gives the meaning."""
        return type(self).mark is Reconstruction.mark

    def mark_each(self, batch: Batch, guesses: Array) -> tuple[Array, Array] | None:
        """A shortcut for the exact gradient: one product marks every guess in every round."""
        if guesses.shape[1] > 1:
            return None
        truth = jax.nn.one_hot(batch.meanings, max(self.sizes))
        loss = -jnp.einsum("mav,rav->mr", jax.nn.log_softmax(guesses[:, 0]), truth)
        return jnp.float32(jnp.argmax(guesses, axis=-1) == batch.meanings), loss

    def _sampled(self, key: Array | None, logits: Any) -> Turn | None:
        """Where the listener samples its answer, that answer as a message, with a symbol a slot."""
        if key is None or not self.samples:
            return None
        channel = channels.Sampled()
        return as_turn(channel, channel.send(key, logits, jnp.int32(0)), logits, None)
