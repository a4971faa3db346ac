"""Tries out a user's split, channel and metrics, so that a mistake shows before any training."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from emjax.catalog import hooks, spelling
from emjax.catalog.assembly import learner_of
from emjax.channels import Channel
from emjax.errors import Error
from emjax.experiment import as_result, built_in_base
from emjax.games.data import Data
from emjax.games.reconstruction import Reconstruction
from emjax.games.views import Attributes, Game
from emjax.learners.learner import Learner
from emjax.learners.protocol import Language


def check_experiments(points: Sequence[Any], keys: jax.Array) -> None:
    """`keys` are those that the runs of each of `points` start from."""
    for point in points:
        learner = learner_of(point)
        spelling.check_part(type(learner.game.views), Game)
        spelling.check_part(type(learner.channel), Channel)
        check_learner(learner, keys, with_meanings(point))
        point._score_names()  # These two refuse what does not fit.
        point._report_figures()
    if hooks.is_overridden(first := points[0], "metrics"):
        _check_metrics(first, learner_of(first), keys[0], with_meanings(first))


def with_meanings(point: Any) -> Data:
    """The experiment's data, in which only the arrays are mere shapes."""
    data = point.shapes_of_data()
    if isinstance(data.meanings, np.ndarray):
        return data
    if "split" in point._fixed_parts:  # Its real meanings would take reading the whole dataset.
        sizes = list(map(len, point.legend().values))
        made_up = np.random.default_rng(0).integers(sizes, size=data.meanings.shape, dtype=np.int32)
        return data._replace(meanings=made_up)
    return data._replace(meanings=point._source.meanings(point))


def check_learner(learner: Learner, keys: jax.Array, data: Data) -> None:
    """Refuses what JAX would take in silence, such as a value out of range or an empty split."""
    _check_channel(learner.channel, learner.speaker.vocab_size)
    game, own = learner.game, callable(learner.game.holdout)
    largest = np.max(np.asarray(data.meanings), axis=0)
    for sizes in (
        x.sizes for x in (game, game.views) if isinstance(x, Reconstruction | Attributes)
    ):
        if len(largest) != len(sizes) or (largest >= sizes).any():
            raise Error(
                f"The meanings() have the largest values {largest.tolist()}, and the game's "
                f"attributes have {list(sizes)} values, counted from 0."
            )
    if not own and data.kinds is None and getattr(game, "most_shared", None) is None:
        return
    for name, side in zip(("training", "held-out"), splits_of(learner, keys, data), strict=True):
        if (size := int(side.size.min())) < game.fewest and game.holds_out:
            why = ", one for each of --candidates" * (game.fewest > 1)
            raise Error(
                f"{'split()' if own else 'The split'} leaves a run with {size} {name} objects, and "
                f"the game needs {game.fewest}{why}. Objects with equal meanings stay together, "
                f"and their rows are from 0 to {data.meanings.shape[0] - 1}."
            )


def splits_of(learner: Learner, keys: jax.Array, data: Data) -> Any:
    """The split of each key. That needs none of the data's arrays."""
    split = jax.jit(jax.vmap(learner.pair.split, (0, None)))
    return jax.device_get(split(keys, data._replace(arrays=None)))


def _check_channel(channel: Channel, vocab: int) -> None:
    if channel.continuous or type(channel).test is Channel.test:
        return
    logits: Any = np.random.default_rng(0).normal(size=(8, vocab)).astype(np.float32)
    sent = np.asarray(channel.test(logits))
    if sent.shape == logits.shape and not np.allclose(np.eye(vocab)[sent.argmax(axis=-1)], sent):
        raise Error(
            f"In channel(), {type(channel).__name__}.test() gives symbols that are not one-hot. "
            "If they are meant to be real vectors, give that class `continuous = True`."
        )


def _check_metrics(point: Any, learner: Learner, key: jax.Array, data: Data) -> None:
    """Calls each of the user's metrics on a random language with the right shapes."""
    shapes = jax.eval_shape(lambda data: learner.language(learner.init(key, data), data), data)
    rng, vocab = np.random.default_rng(0), learner.speaker.vocab_size
    messages, turns = jax.tree.map(
        lambda x: rng.integers(vocab, size=x.shape, dtype=np.int32), (shapes.messages, shapes.turns)
    )
    vectors = jax.tree.map(lambda x: rng.random(x.shape, np.float32), shapes.vectors)
    rows, size, *_ = jax.tree.map(lambda x: x[0], splits_of(learner, key[None], data).holdout)
    holdout = np.isin(np.arange(len(messages)), rows[:size])
    language = point.finish(Language(data.meanings, messages, holdout, None, vectors, turns))
    built_in = built_in_base(type(point)).metrics(point)
    for name, metric in point.language_metrics().items():
        if metric is not built_in.get(name):
            as_result(name, metric(language))
