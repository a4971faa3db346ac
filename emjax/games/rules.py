"""A kind of game: how it splits its objects, and how it deals and marks a round."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games import splits
from emjax.games.data import Data
from emjax.games.evaluation.base import AnyEvaluation, Evaluation
from emjax.games.evaluation.surveys import Players
from emjax.games.features import scalings_of
from emjax.games.forms import Forms
from emjax.games.splits import Holdout, Pool, Split
from emjax.games.views import Game, view
from emjax.interaction import Batch, Interaction, Turn
from emjax.support.checks import describe
from emjax.support.errors import Error

ROLES = ("speaker", "listener")

PERCEPTION = "perception"
"""The role of a network that the agents share, and through which they see every view."""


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


@dataclass(frozen=True, eq=False, kw_only=True)
class AnyRules:
    """What a learner asks of any game, whether it has one round or whole episodes.

    Attributes:
        holdout: how many objects are held out, or as a float what share of them. It may also be a
            function from a key to a bool for each object, or to the held-out rows. With None
            it is what an experiment's flags say, or else a quarter.
        validation: the share of the training objects that is set aside to validate on.
        further_roles: those that the game needs an agent for, besides its players' `roles`.
        has_episodes: whether the agents are a team that acts in an environment.
    """

    holdout: Holdout | None = None
    validation: float = 0.0
    further_roles: ClassVar[tuple[str, ...]] = ()
    has_episodes: ClassVar[bool] = False

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles that this game needs an agent for."""
        return ROLES

    @property
    def evaluation(self) -> AnyEvaluation:
        raise NotImplementedError

    @property
    def one_round(self) -> "Rules":
        """These rules, for a caller that needs a speaker, a listener and objects."""
        raise Error("This needs a game of one round, with a speaker and a listener.")

    @property
    def deals_one_hot(self) -> bool:
        """Whether every part of a batch's `shown` and `table` is one-hot, for shortcuts."""
        return False

    @property
    def surroundings(self) -> Any:
        """The values that decide what the agents' inputs mean."""
        raise NotImplementedError

    @property
    def must_agree_in(self) -> dict[str, Any]:
        """What two games must agree in, beside their messages, if their agents are to meet."""
        return {}

    @property
    def fewest(self) -> int:
        """The fewest objects that each side of the split needs."""
        return 1

    @property
    def holds_out(self) -> bool:
        """Whether the game keeps some objects from training."""
        return self.holdout not in (0, splits.Last(0))

    def split(self, key: Array, data: Data) -> Split:
        """The two sides. They depend on the key and the meanings, and on none of the arrays."""
        if not isinstance(data, Data):
            raise Error(f"data must be emjax.Data.of(meanings). It is {describe(data)}.")
        return splits.of(self.holdout, key, data, self.fewest)

    def held_out(self, key: Array, data: Data) -> Array:
        """For each object, whether `holdout` keeps it from training."""
        return splits.of(self.holdout, key, data, self.fewest).holdout.mask(len(data.meanings))

    def begin(self, key: Array, data: Any) -> Any:
        """A run's split, with how it draws its training objects. A game without any has None."""
        split = self.split(key, data)
        if self.validation:
            split = self.with_validation(jax.random.fold_in(key, 2), data, split)
        train, holdout = split
        if data.frequencies is not None:
            train = train.weighted(data.frequencies)
        return Split(train, holdout)

    def with_validation(self, key: Array, data: Data, split: Split) -> Split:
        """Sets aside training objects that are as new to the agents as the held-out ones are."""
        return splits.with_validation(key, data, split, self.validation, self.holdout)

    def equipped(self, modules: Mapping[str, Any], roles: Mapping[str, str]) -> Mapping[str, Any]:
        """The agents' modules by their names, with anything that the rules add to them."""
        return modules

    def batch(
        self,
        key: Array,
        data: Any,
        split: Any,
        rounds: int = 1,
        targets: Callable[[Pool], Array] | None = None,
        held_out: bool = False,
        training: bool = False,
    ) -> Batch:
        """So many `rounds` on one side of the split, about its first objects or its `targets`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Rules(AnyRules):
    """A game of one round. A subclass defines `deal` and `mark`, and all else follows from those.

    Attributes:
        views: how the agents see the meanings.
        scaled: the data's arrays that each run scales by its own training objects.
    """

    views: Game
    _: KW_ONLY
    scaled: tuple[str, ...] = ()

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """A round for each of `targets`, which are places in `pool`."""
        raise NotImplementedError

    def mark(self, key: Array | None, batch: Batch, guess: Array) -> Marks | tuple[Array, Array]:
        """How `right` the listener's `guess` is, and its `loss`. `key` is None in testing."""
        raise NotImplementedError

    def view(self, agent: str, key: Array, data: Data, objects: Array) -> Array:
        """What the "speaker" or the "listener" sees of some rows, [n, ...]."""
        return view(self.views, agent, key, data, objects)

    @property
    def evaluation(self) -> Evaluation:
        return Evaluation(self)

    def forms(self, plain: Forms, data: Data, scalings: Any) -> Forms:
        """How loaded agents take objects. In the `plain` forms, they take their views of them."""
        is_dealt_otherwise = self.views.parts_are_one_hot and not self.deals_one_hot
        return plain if is_dealt_otherwise else self.views.forms(plain, data, scalings)

    @property
    def one_round(self) -> "Rules":
        return self

    @property
    def surroundings(self) -> Game:
        return self.views

    def begin(self, key: Array, data: Data) -> Split:
        """A run's split, with what it takes from its training objects."""
        train, holdout = super().begin(key, data)
        if self.scaled and data.arrays is not None:
            train = train._replace(scalings=scalings_of(self.scaled, data, train))
        return Split(train, holdout)

    def batch(
        self,
        key: Array,
        data: Data,
        split: Split,
        rounds: int = 1,
        targets: Callable[[Pool], Array] | None = None,
        held_out: bool = False,
        training: bool = False,
    ) -> Batch:
        pool = split.holdout if held_out else split.train
        places = targets(pool) if targets else jnp.arange(rounds)
        return self.deal(key, split.applied_to(data, training), pool, places)

    def deal_to_speaker(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """Rounds of which only the speaker's part is needed."""
        return self.deal(key, data, pool, targets)

    def table_axes(self, batch: Batch) -> int:
        """How many axes of the batch's `table` come before those of one object."""
        return 2 if batch.places is None else 1

    def perceive(self, batch: Batch, agents: Players) -> Batch:
        """The batch as a play gets it, if the agents see through a perception."""
        batch = batch.replace(shown=agents.perceived(batch.shown))
        if batch.table is None:
            return batch
        axes = self.table_axes(batch)
        seen = agents.perceived(batch.table.reshape(-1, *batch.table.shape[axes:]))
        return batch.replace(table=seen.reshape(*batch.table.shape[:axes], *seen.shape[1:]))

    def listener_call(self, listener: Any, batch: Batch) -> tuple[str, tuple[Any, ...]]:
        """The method with which the module `listener` guesses, and its inputs after the message."""
        return "__call__", () if batch.table is None else (batch.candidates,)

    def in_lessons(self) -> "Rules":
        """The game as a student of iterated learning meets it."""
        return self

    def lesson_loss(self, interaction: Interaction) -> Array:
        """The listener's supervised loss in iterated learning, [rounds]."""
        return interaction.loss
