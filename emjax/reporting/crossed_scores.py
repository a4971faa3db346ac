"""How well one run's agents do with another run's speaker, in one round or in episodes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.evaluation.base import MOST_EVALUATED
from emjax.games.evaluation.surveys import Survey
from emjax.games.splits import Pool
from emjax.learners import guests
from emjax.learners.cast import Cast, Networks
from emjax.learners.play import Agents
from emjax.support.errors import Error


class Host(NamedTuple):
    """The run that is visited, and the `pool` of objects to play on, if its game has any."""

    params: Networks
    split: Any
    pool: Pool | None
    data: Any


Score = Callable[[Cast, Host, Any, Any], Array]
"""Takes the host's cast, the host, the speaker's `Side`, and a renaming of its symbols."""


def of(learner: Any) -> Score:
    """The score of this learner's game."""
    if learner.cast.game.has_episodes:
        return lambda cast, host, guest, names: _reward(cast, guest.cast, host, guest.params, names)
    if not learner.plays or learner.cast.channel.continuous:
        raise Error("Cross-play needs a speaker and a listener, and discrete symbols.")
    return lambda cast, host, guest, names: _accuracy(cast, host, guest.messages, names)


@partial(jax.jit, static_argnums=0)
def _accuracy(cast: Cast, host: Host, messages: Array, renaming: Array) -> Array:
    """The listener hears the guest's `messages`, one for each object."""
    agents, data = Agents(cast, host.params), host.split.applied_to(host.data)
    evaluation: Any = cast.game.evaluation
    if not evaluation.is_plain(agents, host.split, data):
        raise Error("Cross-play needs a play with one message about the speaker's object.")
    heard = renaming[jnp.arange(len(renaming)), messages]
    return evaluation.accuracy_with(heard, agents, host.pool, data)


@partial(jax.jit, static_argnums=(0, 1))
def _reward(cast: Cast, guest: Cast, host: Host, own: Networks, renaming: Array) -> Array:
    """The guest, whose parameters are `own`, plays with the rest of the host's team."""
    rules: Any = cast.game
    mixed = Agents(*guests.with_guest(cast, host.params, rules.speaker, guest, own))
    key, speaker = jax.random.key(0), rules.roles.index(rules.speaker)
    names = jax.nn.one_hot(renaming, renaming.shape[-1])

    def renamed(sent: Array, moment: Any) -> Array:
        return sent.at[:, speaker].set(jnp.einsum("elv,lvw->elw", sent[:, speaker], names))

    deal, weights = rules.evaluation.dealt(key, host.data, host.pool, MOST_EVALUATED)
    steps = rules.unrolling(mixed).play(key, deal, interference=renamed)
    return Survey({}, weights).mean(steps.reward.sum(axis=0).mean(axis=1))
