"""Tries out a learner's split and channel, so that a mistake shows before any training."""

import math
from typing import Any

import jax
import numpy as np

from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.splits import Pool, Split
from emjax.interaction import Language
from emjax.learners.cast import CHANNEL
from emjax.learners.learner import Learner
from emjax.learners.play import Agents
from emjax.terminal import say


def check_parts(learner: Learner, data: Data) -> None:
    """Refuses what JAX would take in silence, such as a value that is out of range."""
    _check_channel(learner)
    largest, game = np.max(np.asarray(data.meanings), axis=0), learner.game
    for sizes in (getattr(game, "sizes", ()), game.deals_one_hot and game.views.sizes):  # type: ignore[attr-defined]
        if sizes and (len(largest) != len(sizes) or (largest >= sizes).any()):
            raise Error(
                f"The meanings() have the largest values {largest.tolist()}, and the game's "
                f"attributes have {list(sizes)} values, counted from 0."
            )


def _check_channel(learner: Learner) -> None:
    vocab = getattr(learner.cast.module(learner.cast.first), "vocab_size", 0)
    if learner.channel.continuous or not vocab:
        return
    params = learner.channel.init(jax.random.key(0), vocab)
    channel = Agents(learner.cast, {} if params is None else {CHANNEL: {"params": params}}).channel
    logits: Any = np.random.default_rng(0).normal(size=(8, vocab)).astype(np.float32)
    sent = np.asarray(channel.test(logits))
    if sent.shape == logits.shape and not np.allclose(np.eye(vocab)[sent.argmax(axis=-1)], sent):
        raise Error(
            f"In channel(), {type(channel).__name__}.test() gives symbols that are not one-hot. "
            "If they are meant to be real vectors, give that class `continuous = True`."
        )


def splits_of(learner: Learner, keys: jax.Array, data: Data) -> Split:
    """The split of each key, with a first axis for them. That needs none of the data's arrays."""
    split = jax.jit(jax.vmap(learner.split, (0, None)))
    return jax.device_get(split(keys, data._replace(arrays=None)))


def check_splits(learner: Learner, keys: jax.Array, data: Data, how: str, remedy: str = "") -> None:
    """Refuses unless the split of each key will do for the game. `how` says what makes it."""
    game, (train, held) = learner.game, splits_of(learner, keys, data)
    sides = {"training": train, "held-out": game.holds_out and held, "validation": train.set_aside}
    remedy += " Or try another --validation_fraction." if game.validation else ""
    for name, side in ((name, side) for name, side in sides.items() if side):
        if (size := int(side.size.min())) < game.fewest:
            why = ", one for each of --candidates" * (game.fewest > 1)
            raise Error(
                f"{how} leaves a run with {size} {name} objects, and the game needs {game.fewest}"
                f"{why}. Identical objects stay on one side, and their rows are from 0 to "
                f"{len(data.meanings) - 1}.{remedy}"
            )
        if side.peers:
            _check_peers(side, name)
    if data.held_out is not None and (moved := held.size[0] - np.sum(data.held_out)):
        say(f"{how}: {moved:,} more rows are held out, being identical to held-out ones.")
    trained_on = (rows[:size] for rows, size in zip(train.rows, train.size, strict=True))
    if data.frequencies is not None and not all(np.any(data.frequencies[x]) for x in trained_on):
        raise Error("--frequencies is 0 for all that a run trains on.")


def _check_peers(side: Pool, name: str) -> None:
    runs = zip(side.peers.size, side.rows, side.size, strict=True)
    share = max(np.mean(sizes[rows[:size]] == 1) for sizes, rows, size in runs)
    alone = f"{math.ceil(100 * share)}% of a run's {name} objects have no other with their labels"
    if share > 0.5:
        raise Error(
            f"--target=labels cannot be played: {alone} on that side. Leave out a label with "
            "--ignore, or try --holdout=combinations."
        )
    if share:
        say(
            f"--target=labels: up to {alone} on that side. In training the listener finds "
            "those objects themselves, and no accuracy counts them."
        )


def random_language(learner: Learner, key: jax.Array, data: Data) -> Language:
    """One with the shapes of the learner's, on which to try a user's metrics."""

    def language(data: Data) -> Language:
        state = learner.init(key, data)
        agents = Agents(learner.cast, state.params)
        return learner.game.language(agents, state.split, state.split.applied_to(data))

    shapes, rng = jax.eval_shape(language, data), np.random.default_rng(0)
    vocab = getattr(learner.cast.module("speaker"), "vocab_size", 2)
    messages, turns = jax.tree.map(
        lambda x: rng.integers(vocab, size=x.shape, dtype=np.int32), (shapes.messages, shapes.turns)
    )
    vectors = jax.tree.map(lambda x: rng.random(x.shape, np.float32), shapes.vectors)
    held = splits_of(learner, key[None], data).holdout
    holdout = np.isin(np.arange(len(messages)), held.rows[0, : held.size[0]])
    return Language(data.meanings, messages, holdout, None, vectors, turns)
