"""The game on rendered scenes (Perkins, 2021, §3.4 and §5.2). The dataset deals the rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from emjax import channels, losses
from emjax.checks import check_shape
from emjax.decoding import as_turn
from emjax.games.data import Data
from emjax.games.reconstruction import Reconstruction
from emjax.games.splits import Pool, Split
from emjax.interaction import Batch, Interaction, Turn


def match(guess: Array, candidates: Array) -> Array:
    """Scores [rounds, n] of guessed vectors [rounds, 1, width] against [..., n, width]."""
    return jnp.sum(guess * candidates, axis=-1)


def as_floats(images: Array) -> Array:
    return images.astype(jnp.float32) / 255


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenes(Reconstruction):
    """The listener reconstructs the vector that perception gives the speaker's image.

    Its answer is the candidate whose own vector matches that best. `data.arrays["images"]` is
    [examples, roles, size, size, 3], where the roles are the speaker's image, the target and the
    distractors. The last `holdout` examples are held out, in every run.

    Attributes:
        perception: the network that turns an image into a vector, for both agents.
        samples: whether the listener samples its answer in training.
        at_once: the most rounds to evaluate at once.
    """

    perception: Any
    samples: bool
    at_once: int

    @property
    def shared_networks(self) -> dict[str, Any]:
        return {"perception": self.perception}

    @property
    def block_size(self) -> int:
        return self.at_once

    def split(self, key: Array, data: Data) -> Split:
        held: Any = self.holdout
        rows = jnp.arange(len(data.meanings))
        return Split(Pool.whole(rows[:-held]), Pool.whole(rows[-held:]))

    def fixed_view(self, data: Data, objects: Array) -> Array:
        return as_floats(data.arrays["images"][objects, :1])

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """Until the batch is perceived, `shown` has the images of every role."""
        rows = pool.rows[targets]
        return Batch(rows, data.meanings[rows], as_floats(data.arrays["images"][rows]))

    def deal_to_speaker(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        rows = pool.rows[targets]
        return Batch(rows, data.meanings[rows], self.fixed_view(data, rows))

    def perceive(self, batch: Batch, apply: Callable[..., Any]) -> Batch:
        vectors = apply("perception", batch.shown)
        target = jnp.zeros(len(vectors), int)
        return batch.replace(shown=vectors[:, :1], table=vectors[:, 1:], target=target)

    def mark(
        self, key: Array | None, batch: Batch, turns: tuple[Turn, ...], guess: Array
    ) -> Interaction:
        rounds, _, width = batch.shown.shape
        check_shape(guess, "The listener() must give a vector", rounds=rounds, one=1, width=width)
        scores = match(guess, batch.candidates)
        right, loss = losses.success(scores)[:, None], losses.choice_loss(scores)
        if key is None or not self.samples:
            return Interaction(batch, turns, guess, right, loss)
        # The choice is a message of one symbol, from a vocabulary of candidates.
        sampled, shape = channels.Sampled(), (rounds, 1, scores.shape[1])
        send = sampled.sender(key, shape, jnp.int32(0))
        choice = as_turn(sampled, send(scores, 0)[:, None], scores[:, None], None)
        return Interaction(batch, turns, guess, choice.message[..., 0], loss, choice=choice)

    def answer(self, interaction: Interaction) -> Array:
        """The place of the chosen candidate, [rounds, 1]."""
        scores = match(interaction.guess, interaction.batch.candidates)
        return jnp.argmax(scores, axis=-1, keepdims=True)

    def lesson_loss(self, interaction: Interaction) -> Array:
        return jnp.mean(jnp.square(interaction.guess - interaction.batch.shown), axis=(1, 2))
