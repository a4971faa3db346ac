"""Tries out a job's parts, splits and metrics, so that a mistake shows before any training."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

from emjax.authoring import spelling
from emjax.authoring.learner import words_of
from emjax.channels import Channel
from emjax.games.data import Data
from emjax.games.evaluation.surveys import uses_key
from emjax.games.rules import Rules
from emjax.games.splits import Pool, Split
from emjax.games.views import Game
from emjax.interaction import Language
from emjax.job import Job, as_result
from emjax.learners.cast import CHANNEL, Cast
from emjax.learners.play import Agents
from emjax.support.errors import Error
from emjax.support.settings import Values
from emjax.support.terminal import say
from emjax.support.trees import take
from emjax.sweep import splits

_SIZES = ("holdout_fraction", "holdout_size")


def check_jobs(jobs: Sequence[Job], keys: jax.Array, language: Language) -> None:
    """For a sweep whose runs start from `keys`. `language` has the shapes of the first job's."""
    tried: dict[Hashable, Any] = {}
    first, *_ = [check_job(job, keys, tried) for job in jobs]
    _try_metrics(jobs[0], language, first)


def check_job(job: Job, keys: jax.Array, tried: dict[Hashable, Any] | None = None) -> Split | None:
    """Gives the first key's split, or its shapes. `tried` has the splits of the jobs before."""
    if (cast := getattr(job.learner, "cast", None)) is None:  # It has a learner of another kind.
        return None
    flags, tried = job.settings.by_name, {} if tried is None else tried
    _check_names(cast, job.settings)
    check_parts(cast)
    if not job.inputs.objects:
        return None
    if (kind := splits.kind_of_split(job)) not in tried:
        how, size = f"--holdout={flags.get('holdout', 'random')}", {*_SIZES} & job.settings.applying
        remedy = "".join(f" Try another --{name}." for name in size)
        how, remedy = ("split()", "") if callable(cast.game.holdout) else (how, remedy)
        tried[kind] = check_splits(cast, keys, splits.data_to_split(job), how, remedy)
    return tried[kind]


def _check_names(cast: Cast, settings: Values) -> None:
    """One set of weights may play several roles, and cannot be frozen or taken for just one."""
    for flag in (x for x in ("freeze", "init_agents") if x in settings.applying):
        for name, others in cast.partly_named(words_of(settings[flag])).items():
            raise Error(
                f"--{flag}={settings[flag]} would apply to {', '.join(others)} too, since one "
                f"agent, {name}, plays them all. Give each its own weights, or give "
                f"--{flag}={name} if that is meant."
            )


def check_parts(cast: Cast) -> None:
    """Refuses a misspelt method of the game or the channel, and symbols that are not one-hot."""
    spelling.check_part(type(cast.channel), Channel)
    if not cast.game.has_episodes:
        spelling.check_part(type(cast.game.one_round.views), Game)
        spelling.check_part(type(cast.game), Rules)
    if type(cast.channel).test is not Channel.test:  # That one gives the likeliest symbol.
        _check_symbols(cast)


def _check_values(game: Rules, data: Data) -> None:
    """Refuses what JAX would take in silence, such as a value that is out of range."""
    largest = np.max(np.asarray(data.meanings), axis=0)
    for sizes in (getattr(game, "sizes", ()), game.deals_one_hot and game.views.sizes):  # type: ignore[attr-defined]
        if sizes and (len(largest) != len(sizes) or (largest >= sizes).any()):
            raise Error(
                f"The meanings() have the largest values {largest.tolist()}, and the game's "
                f"attributes have {list(sizes)} values, counted from 0."
            )


def _check_symbols(cast: Cast) -> None:
    vocab = getattr(cast.module(cast.first), "vocab_size", 0)
    if cast.channel.continuous or not vocab:
        return
    params = cast.channel.init(jax.random.key(0), vocab)
    channel = Agents(cast, {} if params is None else {CHANNEL: {"params": params}}).channel
    logits: Any = np.random.default_rng(0).normal(size=(8, vocab)).astype(np.float32)
    sent = np.asarray(channel.test(logits))
    if sent.shape == logits.shape and not np.allclose(np.eye(vocab)[sent.argmax(axis=-1)], sent):
        raise Error(
            f"In channel(), {type(channel).__name__}.test() gives symbols that are not one-hot. "
            "If they are meant to be real vectors, give that class `continuous = True`."
        )


def check_splits(cast: Cast, keys: jax.Array, data: Data, how: str, remedy: str = "") -> Split:
    """Refuses unless the split of each key will do for the game. `how` says what makes it.

    It gives the first key's split. If every key's has the same sizes, tracing has checked those,
    and it gives only the shapes.
    """
    _check_values(game := cast.game.one_round, data := data._replace(arrays=None))
    shapes: list[Any] = []

    def sizes(key: jax.Array) -> Any:
        split: Any = cast.split(key, data)
        shapes.append(jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), split))
        return [pool._replace(rows=None) for pool in split]

    if not uses_key(sizes):
        return shapes[0]
    train, held = every = splits.splits_of(cast, keys, data)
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
    return take(every, 0)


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


def _try_metrics(job: Job, shapes: Language, split: Split | None) -> None:
    """Runs each metric on random messages, in a language that has these `shapes`."""
    if not job.measures.metrics:
        return
    rng, cast = np.random.default_rng(0), getattr(job.learner, "cast", None)
    vocab = getattr(cast and cast.module(cast.first), "vocab_size", 2)
    meanings, messages, turns = jax.tree.map(
        lambda x: rng.integers(vocab, size=x.shape, dtype=np.int32),
        (shapes.meanings, shapes.messages, shapes.turns),
    )
    vectors = jax.tree.map(lambda x: rng.random(x.shape, np.float32), shapes.vectors)
    holdout = np.zeros(len(messages), bool)
    if split and cast:
        (rows, size, *_), meanings = split.holdout, splits.data_to_split(job).meanings
        is_known = isinstance(rows, np.ndarray)
        holdout[rows[:size] if is_known else slice(-rows.shape[0], None)] = cast.game.holds_out
    language = job.measures.finish(Language(meanings, messages, holdout, None, vectors, turns))
    for name, metric in job.measures.metrics.items():
        as_result(name, metric(language))
