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
from emjax.games.rules import AnyRules, Rules
from emjax.games.splits import Pool
from emjax.games.views import Game
from emjax.interaction import Language
from emjax.job import Job, Metric, as_result
from emjax.learners.cast import CHANNEL, Cast
from emjax.learners.play import Agents
from emjax.support.errors import Error
from emjax.support.settings import Values
from emjax.support.source_code import names_in
from emjax.support.terminal import say
from emjax.sweep import splits
from emjax.sweep.keys import first_keys


def check_jobs(jobs: Sequence[Job], seeds: range) -> None:
    """Tries out the parts and the splits of some jobs, whose runs have these `seeds`."""
    tried: set[Hashable] = set()
    for job in jobs:
        if (cast := getattr(job.learner, "cast", None)) is None:  # Its learner is of another kind.
            continue
        _check_names(cast, job.settings)
        check_parts(cast)
        if job.inputs.objects and (kind := splits.kind_of_split(job)) not in tried:
            tried.add(kind)
            check_splits(cast, seeds, splits.data_to_split(job), *_blame(job, cast.game))


def _blame(job: Job, rules: AnyRules) -> tuple[str, str]:
    """What makes a job's split, and what to try if that will not do."""
    if callable(rules.holdout):
        return "split()", ""
    sizes = (name for name in ("holdout_fraction", "holdout_size") if name in job.settings.applying)
    holdout = job.settings.by_name.get("holdout", "random")
    return f"--holdout={holdout}", "".join(f" Try another --{name}." for name in sizes)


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
    if isinstance(cast.game, Rules):
        spelling.check_part(type(cast.game.views), Game)
        spelling.check_part(type(cast.game), Rules)
    if type(cast.channel).test is not Channel.test:  # That one gives the likeliest symbol.
        _check_symbols(cast)


def _check_values(game: AnyRules, data: Data) -> None:
    """Refuses what JAX would take in silence, such as a value that is out of range."""
    largest = np.max(np.asarray(data.meanings), axis=0)
    for sizes in (getattr(game, "sizes", ()), game.deals_one_hot and game.views.sizes):  # type: ignore[attr-defined]
        if sizes and (len(largest) != len(sizes) or (largest >= sizes).any()):
            raise Error(
                f"The meanings() have the largest values {largest.tolist()}, and the game's "
                f"attributes have {list(sizes)} values, counted from 0."
            )


def _check_symbols(cast: Cast) -> None:
    _, vocab = cast.message_shape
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


def check_splits(cast: Cast, seeds: range, data: Data, how: str, remedy: str = "") -> None:
    """Refuses unless the split of each seed will do for the game. `how` says what makes it."""
    _check_values(game := cast.game, data := data._replace(arrays=None))
    if _fixed_split(cast, data):  # Tracing it has checked its sizes.
        return
    train, held = splits.splits_of(cast, first_keys(seeds), data)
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


def _fixed_split(cast: Cast, data: Data) -> list[int] | None:
    """The sizes of the two sides, if a key decides nothing but their rows. It compiles nothing."""
    sizes: list[int] = []

    def all_but_rows(key: jax.Array) -> Any:
        split: Any = cast.split(key, data)
        sizes.extend(len(side.rows) for side in split)
        return [side._replace(rows=None) for side in split]

    return None if uses_key(all_but_rows) else sizes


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


def tried_metrics(job: Job, shapes: Language) -> dict[str, float]:
    """What each metric gives on one language of random messages, which has these `shapes`.

    It calls them all, and gives the numbers of those that can be edited and draw nothing.
    """
    if not job.measures.metrics:
        return {}
    language, found = job.measures.finish(_random_language(job, shapes)), {}
    for name, metric in job.measures.metrics.items():
        try:
            value = as_result(name, metric(language))
        except Exception:
            _refuse_if_it_reads_probabilities(name, metric, language)
            raise
        if job.code.of(metric) and repr(value) == repr(as_result(name, metric(language))):
            found[name] = value
    return found


def _refuse_if_it_reads_probabilities(name: str, metric: Metric, language: Language) -> None:
    """Names the missing flag, if a metric has failed for want of the speaker's probabilities."""
    if language.probabilities is None and "probabilities" in names_in(metric):
        raise Error(
            f"In metrics(), {name!r} failed on a language without probabilities. To have them, "
            "give --keep_probabilities, or assign keep_probabilities = True in your class."
        )


def _random_language(job: Job, shapes: Language) -> Language:
    rng, cast = np.random.default_rng(0), getattr(job.learner, "cast", None)
    vocab = (cast and cast.message_shape[1]) or 2
    meanings, messages, turns = jax.tree.map(
        lambda x: rng.integers(vocab, size=x.shape, dtype=np.int32),
        (shapes.meanings, shapes.messages, shapes.turns),
    )
    vectors = jax.tree.map(lambda x: rng.random(x.shape, np.float32), shapes.vectors)
    holdout = np.zeros(len(messages), bool)
    if cast and job.inputs.objects:
        meanings = (data := splits.data_to_split(job)).meanings
        if sizes := _fixed_split(cast, data):  # Any objects could be the held-out ones.
            holdout[sizes[0] :] = True
        else:
            held = splits.splits_of(cast, first_keys(range(1)), data).holdout
            holdout[held.rows[0, : held.size[0]]] = True
    chances = jax.tree.map(lambda x: _random_chances(*x.shape), shapes.probabilities)
    return Language(meanings, messages, holdout, None, vectors, turns, probabilities=chances)


def _random_chances(meanings: int, messages: int) -> np.ndarray:
    return np.random.default_rng(0).dirichlet(np.ones(messages), meanings).astype(np.float32)
