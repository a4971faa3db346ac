"""Plays many rounds in testing, in blocks that have a bound on their memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr

from emjax.channels import Channel
from emjax.games.splits import Pool
from emjax.interaction import Batch, Interaction, Turn

RoundArrays = dict[str, Array]
"""Some arrays [rounds, ...] by their names."""

LOSS_PARTS = ("information_loss", "adaptation_loss")
"""The names of the two parts of the listener's loss."""

_SMALL_BLOCK = 256  # Smaller blocks than this cost more in calls than they save in padding.


class Players(Protocol):
    """What a game asks of `learners.Agents`."""

    @property
    def channel(self) -> Channel: ...

    def module(self, agent: str) -> Any: ...

    def play(self, key: Array, batch: Batch) -> Interaction: ...

    def play_plainly(self, batch: Batch) -> bool: ...

    def speak_of(self, shown: Array) -> Turn: ...

    def perceived(self, views: Array) -> Array: ...

    def given(self, messages: Array) -> Turn: ...

    def apply(self, agent: str, *inputs: Any, method: str = "__call__") -> Any: ...

    def told(self, messages: Array) -> "Players": ...

    def hearing_distributions(self) -> "Players": ...


class Survey(NamedTuple):
    """The record of some rounds, and how much each counts."""

    record: RoundArrays
    weights: Array

    def mean(self, values: Array) -> Array:
        """The mean of `values` [rounds, ...], less the rounds whose "counts" is false."""
        weights = self.weights * self.record.get("counts", 1)
        # Only the differences from one round are rounded, so a perfect score is exactly 1.
        values = jnp.asarray(values, float)
        base = jnp.nan_to_num(values[weights.argmax()], posinf=0, neginf=0)
        weighted = jnp.expand_dims(weights, range(1, values.ndim)) * (values - base)
        return base + weighted.sum(axis=0) / weights.sum()


def two_parts_of_loss(survey: Survey, sought: Array) -> dict[str, Array]:
    """The listener's mean surprise, in nats, as the two parts of Rita et al. (2022).

    The first is the entropy of what is `sought` given the message, which the best listener would
    have too. The second is the divergence of the real listener from that one.
    """

    def alike(rows: Array) -> Array:
        return jnp.all(rows[:, None] == rows, axis=-1)

    rivals = alike(survey.record["message"]) * survey.weights
    information = survey.mean(jnp.log(rivals.sum(axis=1) / (rivals * alike(sought)).sum(axis=1)))
    whole = survey.mean(survey.record["surprise"])
    return dict(zip(LOSS_PARTS, (information, whole - information), strict=True))


def in_turn(pool: Pool, rounds: int) -> tuple[Array, Array]:
    """Places that go through the pool again and again, and weights that count each object once."""
    places = jnp.arange(rounds) % pool.size
    return places, 1 / ((rounds - 1 - places) // pool.size + 1)


def played(
    function: Callable[[Array, Pool, Array], RoundArrays],
    key: Array,
    pools: Sequence[Pool],
    targets: Sequence[Array],
    sizes: tuple[int, int],
) -> list[RoundArrays]:
    """For each pool, what `function(key, pool, targets)` gives for blocks of its `targets`.

    All the blocks have one size, which is within `sizes`, so that the function is traced once.
    """
    counts = list(map(len, targets))
    size = min(max(counts), max(min(counts), _SMALL_BLOCK))
    size = max(sizes[0], math.ceil(size / math.ceil(size / sizes[1])))
    blocks = [jnp.resize(own, (math.ceil(len(own) / size), size)) for own in targets]
    sides = np.repeat(np.arange(len(pools)), list(map(len, blocks)))
    capacity = max(len(pool.rows) for pool in pools)
    rows = jnp.stack([jnp.resize(pool.rows, (capacity,)) for pool in pools])
    pool_sizes = jnp.stack([pool.size for pool in pools])

    def block(inputs: tuple[Array, Array, Array]) -> RoundArrays:
        key, side, places = inputs
        return function(key, Pool(rows[side], pool_sizes[side], peers=pools[0].peers), places)

    found = jax.lax.map(block, (jax.random.split(key, len(sides)), sides, jnp.concatenate(blocks)))
    starts = size * np.searchsorted(sides, np.arange(len(pools)))
    return [
        {name: x.reshape(-1, *x.shape[2:])[start : start + count] for name, x in found.items()}
        for start, count in zip(starts, counts, strict=True)
    ]


def in_blocks(function: Callable[[Array], Any], rows: Array, size: int) -> Any:
    """`function(rows)`, on at most `size` rows at once."""
    if (blocks := math.ceil(len(rows) / size)) == 1:
        return function(rows)
    # The blocks are filled up to one size, because a shorter one would be compiled apart.
    padded = jnp.resize(rows, (blocks, math.ceil(len(rows) / blocks), *rows.shape[1:]))
    results = jax.lax.map(function, padded)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(rows)], results)


def uses_key(function: Callable[[Array], Any]) -> bool:
    """Whether what `function` gives depends on its random key."""
    jaxpr = jax.make_jaxpr(function)(jax.random.key(0)).jaxpr
    return bool(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][0])
