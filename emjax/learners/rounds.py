"""Scores that come from playing rounds as the game deals them, in a time that has a bound."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.features import Features
from emjax.games.splits import Pool, Split
from emjax.interaction import Turn
from emjax.learners.pair import Pair
from emjax.learners.play import Agents, Networks, one_turn
from emjax.learners.protocol import Metrics

_WEIGHTED_ROUNDS = 4096


def speakers_part(turns: tuple[Turn, ...]) -> Array:
    """The speaker's messages, joined end to end."""
    own = [turn.message for turn in turns if turn.shown is not None]
    return jnp.concatenate(own or [turns[-1].message], axis=1)


def of_retrieval(pair: Pair, key: Array, params: Networks, split: Split, data: Data) -> Metrics:
    """The accuracy on each side of the split, and what guessing would give there."""
    found, game = {}, pair.game
    names = ("train_acc", "train_chance"), ("gen_acc", "chance")
    for side, own, (accuracy, chance) in zip(split, jax.random.split(key), names, strict=True):
        targets, shares = _in_turn(pair, side, game.eval_rounds)  # type: ignore[attr-defined]
        rounds = _played(pair, own, params, data, side, targets)
        shares *= _is_a_test(side, side.rows[targets])
        found[accuracy] = jnp.average(rounds["success"], weights=shares)
        found[chance] = jnp.average(rounds["chance"], weights=shares)
    return found


def trials_of_retrieval(pair: Pair, params: Networks, split: Split, data: Data, rounds: int) -> Any:
    """So many rounds on each side, the held-out ones last."""

    def on_one_side(side: Pool, held: bool) -> dict[str, Array]:
        targets, _ = _in_turn(pair, side, rounds)
        played = _played(pair, jax.random.key(held), params, data, side, targets)
        kept = {name: x[:rounds] for name, x in played.items() if name != "chance"}
        return kept | {"holdout": jnp.full(rounds, held)}

    return jax.tree.map(lambda *x: jnp.concatenate(x), *map(on_one_side, split, (False, True)))


def weighted_accuracy(pair: Pair, key: Array, params: Networks, train: Pool, data: Data) -> Array:
    """The accuracy on the training objects, each counted by its frequency.

    If they are few, and no round has luck in it, each is the target once. Otherwise the targets
    are drawn as in training, so that the frequent ones have the rounds that their weight needs.
    """
    draw_key, play_key = jax.random.split(jax.random.fold_in(key, 2**31))
    if len(train.rows) > _WEIGHTED_ROUNDS or pair.has_luck:
        targets, shares = train.draw(draw_key, _whole_blocks(pair, _WEIGHTED_ROUNDS)), None
    else:
        targets, shares = _in_turn(pair, train, len(train.rows))
        shares *= jnp.asarray(data.frequencies)[train.rows[targets]]
    counts = _is_a_test(train, train.rows[targets]) * (1 if shares is None else shares)
    return jnp.average(
        _played(pair, play_key, params, data, train, targets)["success"], None, counts
    )


def _is_a_test(pool: Pool, rows: Array) -> Array:
    """Where the listener must find another object with the same labels, there has to be one."""
    return jnp.ones(len(rows)) if pool.peers is None else jnp.float32(pool.peers.size[rows] > 1)


def _is_seen_alike(pair: Pair) -> bool:
    return isinstance(views := pair.game.views, Features) and views.listeners == "features"


def _whole_blocks(pair: Pair, rounds: int) -> int:
    """A block may be a batch whose targets are one another's distractors, so all must be full."""
    return math.ceil(rounds / pair.game.block_size) * pair.game.block_size


def _in_turn(pair: Pair, pool: Pool, rounds: int) -> tuple[Array, Array]:
    """Places that go through the pool again and again, and weights that count each object once."""
    rounds = _whole_blocks(pair, rounds)
    targets = jnp.arange(rounds) % pool.size
    return targets, 1 / ((rounds - 1 - targets) // pool.size + 1)


def _played(
    pair: Pair, key: Array, params: Networks, data: Data, pool: Pool, targets: Array
) -> dict[str, Array]:
    """A record of the round of each of `targets`. XLA drops the parts that nothing reads."""

    def block(numbers: Array) -> dict[str, Array]:
        played = pair.test(
            jax.random.fold_in(key, numbers[0]), params, data, pool, targets[numbers]
        )
        batch, turn = played.batch, played.turns[0]
        found = {
            "object": batch.objects,
            "message": jnp.argmax(speakers_part(played.turns), axis=-1),
            "success": played.right.mean(axis=1),
        }
        if batch.excluded is not None:
            found["chance"] = 1 / jnp.sum(~batch.excluded, axis=1)
        if pair.play is one_turn and turn.attention is not None:
            found["speaker_attention"] = turn.attention
        # The listener attends over the speaker's input, so that the two can be compared.
        if pair.cast.scores_tables and _is_seen_alike(pair):
            inputs = "listener", turn.message, batch.shown
            found["listener_attention"] = Agents(pair.cast, params).apply(
                *inputs, method="attention"
            )
        return found

    return pair.in_blocks(block, jnp.arange(len(targets)))
