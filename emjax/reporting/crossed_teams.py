"""Cross-play in episodes: one run's speaker plays with the rest of another run's team."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.evaluation.base import MOST_EVALUATED
from emjax.games.evaluation.surveys import Survey
from emjax.games.splits import Pool
from emjax.learners import guests
from emjax.learners.cast import Cast, Networks
from emjax.learners.play import Agents


@partial(jax.jit, static_argnums=(0, 1))
def reward(
    host: Cast,
    guest: Cast,
    params: Networks,
    own: Networks,
    data: Any,
    pool: Pool | None,
    renaming: Array,
) -> Array:
    """The mean return on the meanings of `pool`. The guest's symbols arrive under a `renaming`."""
    rules: Any = host.game
    cast, mixed = guests.with_guest(host, params, rules.speaker, guest, own)
    key, speaker = jax.random.key(0), rules.roles.index(rules.speaker)
    names = jax.nn.one_hot(renaming, renaming.shape[-1])

    def renamed(sent: Array, moment: Any) -> Array:
        return sent.at[:, speaker].set(jnp.einsum("elv,lvw->elw", sent[:, speaker], names))

    deal, weights = rules.evaluation.dealt(key, data, pool, MOST_EVALUATED)
    steps = rules.unrolling(Agents(cast, mixed)).play(key, deal, interference=renamed)
    return Survey({}, weights).mean(steps.reward.sum(axis=0).mean(axis=1))
