"""The game on rendered scenes (Perkins, 2021, §3.4 and §5.2). The dataset deals the rounds."""

from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
from jax import Array

from emjax import losses
from emjax.games.data import Data
from emjax.games.evaluation.reconstruction import ScenesEvaluation
from emjax.games.evaluation.surveys import Players
from emjax.games.forms import Form, Forms
from emjax.games.reconstruction import Reconstruction
from emjax.games.rules import PERCEPTION, Marks
from emjax.games.splits import Pool, Split, with_unseen_values
from emjax.interaction import Batch, Interaction
from emjax.support.checks import check_shape


def as_floats(images: Array) -> Array:
    return images.astype(jnp.float32) / 255


def _recast(roles: int) -> Array:
    """For each role, the images that take all the roles if the speaker is shown that one's.

    The first two images have the same colours. A distractor has no match, so is its own target.
    """
    alike = [[0, 1, *range(2, roles)], [1, 0, *range(2, roles)]]
    others = [[x, x, *(y for y in range(1, roles) if y != x)] for x in range(2, roles)]
    return jnp.array(alike + others)


class _ImageForms(Forms):
    def scores(self, agents: Any, message: Array, table: Array, places: Array) -> Array:
        vectors = agents.apply(PERCEPTION, table)[:, 0]
        return Scenes.match(agents.apply("listener", message), vectors[places])

    def scores_each_alone(self, listener: Any) -> bool:
        return True


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenes(Reconstruction):
    """The listener reconstructs the vector that perception gives the speaker's image.

    Its answer is the candidate whose own vector matches that best. `data.arrays["images"]` is
    [examples, roles, size, size, 3], where the roles are the speaker's image, the target and the
    distractors. The agent "perception" turns an image into a vector, for both the others.

    Attributes:
        at_once: the most rounds to evaluate at once.
        lessons_have_every_role: whether a lesson has `every_role`.
        every_role: whether the speaker is shown the images of all the roles, one from each
            training example.
    """

    at_once: int
    lessons_have_every_role: bool = False
    every_role: bool = False

    further_roles = (PERCEPTION,)

    @property
    def evaluation(self) -> ScenesEvaluation:
        return ScenesEvaluation(self)

    def forms(self, plain: Forms, data: Data, scalings: Any) -> Forms:
        """An object is an image, with values up to 255."""
        about = "an image, with values from 0 to 255"
        image = Form(data.arrays["images"].shape[2:], 256, lambda x: as_floats(x[:, None]), about)
        return _ImageForms(image, image)

    @staticmethod
    def match(guess: Array, candidates: Array) -> Array:
        """Scores [rounds, n] of guessed vectors [rounds, 1, width] against [..., n, width]."""
        return jnp.sum(guess * candidates, axis=-1)

    def with_validation(self, key: Array, data: Data, split: Split) -> Split:
        """With several shapes, a held-out scene gives one a colour that training never does."""
        if len(self.sizes) == 1:
            return super().with_validation(key, data, split)
        return with_unseen_values(key, data, split, self.validation, max(self.sizes))

    def in_lessons(self) -> "Scenes":
        return replace(self, every_role=self.lessons_have_every_role)

    def images(self, data: Data, rows: Array, count: int | None = None) -> Array:
        """The images of the first `count` roles in some examples."""
        images = data.arrays["images"]
        if not self.every_role:
            return as_floats(images[rows, :count])
        held: Any = self.holdout
        roles = images.shape[1]
        shown = jnp.where(rows < len(images) - held.objects, rows % roles, 0)
        return as_floats(images[rows[:, None], _recast(roles)[shown, :count]])

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """Until the batch is perceived, `shown` has the images of every role."""
        rows = pool.rows[targets]
        return Batch(rows, data.meanings[rows], self.images(data, rows))

    def deal_to_speaker(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        rows = pool.rows[targets]
        return Batch(rows, data.meanings[rows], self.images(data, rows, 1))

    def perceive(self, batch: Batch, agents: Players) -> Batch:
        vectors = agents.apply(PERCEPTION, batch.shown)
        target = jnp.zeros(len(vectors), int)
        return batch.replace(shown=vectors[:, :1], table=vectors[:, 1:], target=target)

    def mark(self, key: Array | None, batch: Batch, guess: Array) -> Marks:
        rounds, _, width = batch.shown.shape
        check_shape(guess, "The listener() must give a vector", rounds=rounds, one=1, width=width)
        scores = self.match(guess, batch.candidates)
        right, loss = losses.success(scores)[:, None], losses.choice_loss(scores)
        if (choice := self._sampled(key, scores[:, None])) is not None:
            right = choice.message[..., 0]
        return Marks(right, loss, choice=choice)

    def lesson_loss(self, interaction: Interaction) -> Array:
        return jnp.mean(jnp.square(interaction.guess - interaction.batch.shown), axis=(1, 2))
