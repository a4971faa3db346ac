"""What the rules of every game have: a way to split the objects, deal rounds and mark them."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from emjax.checks import describe
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.splits import (
    Combinations,
    Pool,
    Split,
    chosen_split,
    random_split,
    split_of_combinations,
)
from emjax.games.views import Game, view
from emjax.interaction import Batch, Interaction, Turn

MOST_EVALUATED = 1024
"""The most meanings in one pass of evaluation. A larger set is sampled, or taken in blocks."""

ROUNDS_WITH_LUCK = 1280
"""Room for the rounds of an accuracy that has luck in it. Over half is always used, so the standard
error is at most 0.5 / √640, which is below 0.02."""


@dataclass(frozen=True, eq=False)
class Rules:
    """A subclass deals its rounds, and marks the listener's guesses.

    Attributes:
        views: how the agents see the meanings.
        holdout: how many objects are held out, or as a float what share of them. It may also be a
            function from a key to a bool for each object, or to the held-out rows.
    """

    views: Game
    _: KW_ONLY
    holdout: int | float | Combinations | Callable[[Array], Any] = 0.25

    held_out_score: ClassVar[str]  # The name of the held-out accuracy on greedy messages.

    @property
    def shared_networks(self) -> dict[str, Any]:
        """The Flax modules, by name, that both agents see through."""
        return {}

    @property
    def block_size(self) -> int:
        """The most rounds to evaluate at once."""
        return MOST_EVALUATED

    @property
    def fewest(self) -> int:
        """The fewest objects that each side of the split needs."""
        return 1

    @property
    def holds_out(self) -> bool:
        """Whether the split has a held-out side."""
        return True

    def split(self, key: Array, data: Data) -> Split:
        if not isinstance(data, Data):
            raise Error(f"data must be emjax.Data.of(meanings). It is {describe(data)}.")
        if callable(self.holdout):
            return chosen_split(key, data, self.holdout(key))
        if data.held_out is not None:
            return chosen_split(key, data, data.held_out)
        if isinstance(self.holdout, Combinations):
            return split_of_combinations(key, data, self.holdout.objects)
        objects = len(data.meanings)
        count = round(self.holdout * objects) if isinstance(self.holdout, float) else self.holdout
        held = count if data.kinds is None or not count else objects  # Whole kinds may be more.
        if min(held, objects - count) < self.fewest and self.holds_out:
            raise Error(
                f"holdout={self.holdout} holds out {count} of {objects} objects, and the game "
                f"needs {self.fewest} on each side."
            )
        return random_split(key, data, count)

    def fixed_view(self, data: Data, objects: Array) -> Array:
        """The speaker's view that stands for each of `objects` in the language."""

        def of_one(row: Array) -> Array:
            key = jax.random.fold_in(jax.random.key(0), row)
            return view(self.views, "speaker", key, data, row[None])[0]

        return jax.vmap(of_one)(objects)

    def scalings(self, data: Data, train: Pool) -> Any:
        """What the views need to know of a run's training objects, as `Pool.scalings`."""
        return None

    def example(self, key: Array, data: Data, train: Pool) -> Batch:
        """One round about a training object, to initialise the networks on."""
        return self.deal(key, data, Pool.whole(train.rows[:1]), jnp.arange(1))

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """A round for each of `targets`, which are places in `pool`."""
        raise NotImplementedError

    def deal_to_speaker(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """The same rounds, where only the speaker's part is needed."""
        return self.deal(key, data, pool, targets)

    def perceive(self, batch: Batch, apply: Callable[..., Any]) -> Batch:
        """The batch as the agents take it. `apply(name, inputs)` runs a shared network."""
        return batch

    def listener_inputs(self, batch: Batch) -> tuple[Array, ...]:
        """What the listener is given beside the message."""
        return ()

    def mark(
        self, key: Array | None, batch: Batch, turns: tuple[Turn, ...], guess: Array
    ) -> Interaction:
        """The record of rounds in which the listener gave `guess`. `key` is None in testing."""
        raise NotImplementedError

    def lesson_loss(self, interaction: Interaction) -> Array:
        """The listener's supervised loss in iterated learning, [rounds]."""
        return interaction.loss

    def accuracies(self, train: Array, holdout: Pool, right: Array) -> dict[str, Array]:
        """The scores by name, given the training accuracy and `right` [holdout, slots]."""
        raise NotImplementedError
