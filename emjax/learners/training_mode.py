"""Scores of agents that stay in training mode, which is how Perkins's script tests them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.evaluation.base import ROUNDS_WITH_LUCK

_BATCHES = 32  # Each has its own dropout, and a score is their mean.
_MOST_COMPARED = 128  # held-out meanings, which is all of the paper's


def held_out_accuracy(learner: Any, key: Array, state: Any, data: Any) -> Array:
    """The accuracy of the listener's best answers, in training rounds on the held-out meanings."""
    swapped = state._replace(split=state.split._replace(train=state.split.holdout))

    def right(key: Array) -> Array:
        played = learner.interact(key, swapped, data)
        return learner.game.mark(None, played.batch, played.guess).right

    batches = max(_BATCHES, math.ceil(ROUNDS_WITH_LUCK / learner.batch_size))
    return jax.lax.map(right, jax.random.split(key, batches)).mean()


def topsim(learner: Any, key: Array, state: Any, data: Any) -> Array:
    """TopSim of the likeliest symbols for the held-out meanings, of a speaker with its dropout."""
    pool = state.split.holdout.first(_MOST_COMPARED)
    data = state.split.applied_to(data, training=True)

    def once(key: Array) -> Array:
        deal_key, play_key = jax.random.split(key)
        batch = learner.game.deal(deal_key, data, pool, pool.cycle())
        played = learner.objective.gradients(play_key, state, lambda: batch)[1].interaction
        return hamming_topsim(batch.meanings, played.turns[0].logits.argmax(axis=-1), pool.size)

    return jax.lax.map(once, jax.random.split(key, _BATCHES)).mean()


def hamming_topsim(meanings: Array, messages: Array, size: Array) -> Array:
    """TopSim of the first `size` rows, under `jit`. It is 0 where undefined, as in the script."""
    places = jnp.arange(len(meanings))
    pairs = jnp.float32((places[:, None] < places) & (places < size)).ravel()

    def centred_ranks(rows: Array) -> Array:
        distances = jnp.sum(rows[:, None] != rows, axis=-1).ravel()
        counts = jnp.bincount(distances, pairs, length=rows.shape[1] + 1)
        return pairs * (jnp.cumsum(counts) - counts / 2 - pairs.sum() / 2)[distances]

    a, b = centred_ranks(meanings), centred_ranks(messages)
    spread = jnp.linalg.norm(a) * jnp.linalg.norm(b)
    return jnp.where(spread > 0, jnp.sum(a * b) / spread, 0)


def training_mode_scores() -> dict[str, Any]:
    """Held-out accuracy and TopSim of agents that keep their dropout, and sample their messages."""
    return {"holdout_acc_training": held_out_accuracy, "topsim_training": topsim}
