"""A fresh team learns to say and do what the last one did, in a game of episodes."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax.games.evaluation.surveys import in_blocks
from emjax.games.senses import RULED_OUT
from emjax.games.splits import Pool
from emjax.games.unrolling import Deal, Script, Step
from emjax.interaction import Language, as_symbols
from emjax.learners.cast import Networks
from emjax.learners.lessons import Lessons
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics
from emjax.support.trees import take

EPISODES = 1024
"""The fewest episodes that a teacher has to choose from, spread evenly over its meanings."""

SMOOTHING = 0.1
"""The share of a target that goes to all choices alike. Students who are sure would not explore."""


class Recording(NamedTuple):
    """Episodes that can be played again. Each array is [meanings, episodes of each, ...]."""

    deal: Deal
    script: Script


class TeamLessonState(NamedTuple):
    params: Networks
    opt_state: Networks  # Of the networks that are learning.
    split: Any
    lesson: Pool  # Its rows are a `Recording`.


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class TeamImitation(Lessons):
    """Each student sees and hears what its teacher did, and learns its actions and its messages.

    In a game without meanings, the lesson is a share of the teachers' episodes.
    """

    def taught_by(self, teacher: Any, key: Array, data: Any) -> TeamLessonState:
        split = teacher.split if teacher else self.learner.split(key, data)
        self.check_channel(params := self.learner.fresh(key, data, split))
        choose_key, luck_key = jax.random.split(key, 6)[4:]  # The learner takes the first four.
        train = split.train if split else Pool.whole(jnp.arange(EPISODES))
        places, keep = self.chosen(choose_key, train, data and data.frequencies)
        shape = len(places), math.ceil(EPISODES / len(train.rows))
        meanings = data and jnp.asarray(data.meanings)[train.rows[places.repeat(shape[1])]]
        deal = Deal(jax.random.bits(luck_key, (math.prod(shape),)), meanings)
        teachers = Agents(self.cast, teacher.params if teacher else params)

        def record(rows: Array) -> Script:
            steps = self._played(teachers, take(deal, rows), Script())
            return _transposed(Script(steps.action, as_symbols(steps.message)))

        script = in_blocks(record, jnp.arange(len(deal.numbers)), EPISODES)
        rows = jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), Recording(deal, script))
        opt_state = self.learner.optimizers.init(self.own(params))
        return TeamLessonState(params, opt_state, split, Pool.of(rows, keep))

    def own(self, params: Networks) -> Networks:
        """The critic learns only once the team plays."""
        return {name: params[name] for name in sorted(self.cast.names_of(self.cast.game.roles))}

    def _played(self, agents: Agents, deal: Deal, script: Script) -> Step:
        """With one key, an episode's number and its actions decide all that happens in it."""
        game: Any = self.cast.game
        return game.unrolling(agents).play(jax.random.key(0), deal, script)

    def step(
        self, key: Array, state: TeamLessonState, data: Any
    ) -> tuple[TeamLessonState, Metrics]:
        (meaning_key, episode_key, key), size = jax.random.split(key, 3), self.learner.batch_size
        episodes = jax.random.randint(
            episode_key, (size,), 0, state.lesson.rows.deal.numbers.shape[1]
        )
        deal, script = take(state.lesson.rows, (state.lesson.draw(meaning_key, size), episodes))
        game: Any = self.cast.game

        def attempt(agents: Agents) -> tuple[Array, Array]:
            steps = self._played(agents, deal, told := _transposed(script))
            # The places after a message's end are no achievement.
            is_said = jnp.arange(told.messages.shape[-1]) <= steps.length[..., None]
            is_said &= game.unrolling(agents).is_heard(steps)[..., None]
            acting = _marked(steps.action_logits, told.actions, steps.moment.has_choice)
            loss, right, count = acting + _marked(steps.message_logits, told.messages, is_said)
            return loss / jnp.maximum(count, 1), right / jnp.maximum(count, 1)

        return self.improved(key, state, attempt)

    def evaluate(self, key: Array, state: TeamLessonState, data: Any) -> Metrics:
        """How well the students play with one another, on what they have learnt so far."""
        agents = Agents(self.cast, state.params)
        return self.cast.game.evaluation.results(key, agents, state.split, data)

    def language(self, state: TeamLessonState, data: Any) -> Language:
        agents = Agents(self.cast, state.params)
        return self.cast.game.evaluation.language_with_trials(agents, state.split, data)

    def unflattened(self) -> "TeamImitation":
        return replace(self, learner=self.learner.unflattened())


def _transposed(script: Script) -> Script:
    """From the steps first to the episodes first, or back."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1), script)


def _marked(logits: Array, taught: Array, counts: Array) -> Array:
    """The cross-entropy, the right choices and all choices, each summed where it `counts`."""
    possible = logits > RULED_OUT / 2
    spread = possible / possible.sum(axis=-1, keepdims=True)
    targets = (1 - SMOOTHING) * jax.nn.one_hot(taught, logits.shape[-1]) + SMOOTHING * spread
    loss = optax.softmax_cross_entropy(logits, targets)
    each = loss, logits.argmax(axis=-1) == taught, counts
    return jnp.stack([jnp.sum(jnp.float32(x), where=counts) for x in each])
