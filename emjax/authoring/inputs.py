"""Calls the hooks that give a game's data, and keeps of them what a `Job` needs."""

import copy
import functools
from typing import Any

import jax

from emjax.authoring.hooks import working_copy
from emjax.authoring.one_round import OneRound
from emjax.authoring.sources import Source
from emjax.authoring.splitting import has_own_split
from emjax.authoring.with_meanings import WithMeanings
from emjax.job import Inputs
from emjax.support.digests import digest
from emjax.support.errors import Error
from emjax.support.frozen import with_fields


def has_objects(experiment: Any) -> bool:
    """A game of one round needs some. Any other has them if its `meanings()` gives any."""
    if not isinstance(experiment, WithMeanings):
        return False
    return isinstance(experiment, OneRound) or experiment.meanings() is not None


def without_objects(experiment: Any) -> tuple[Any, Inputs]:
    """A working copy and its empty data. Refuses a `split()`, which would have no effect."""
    if isinstance(experiment, WithMeanings):
        source = experiment.object_source().with_meanings([[0]], "")
        if has_own_split(working_copy(experiment, object_source=lambda: source), source.count):
            raise Error(f"{type(experiment).__name__}.split() needs meanings(), and it has none.")
    return experiment, Inputs()


def with_objects(given: WithMeanings) -> tuple[WithMeanings, Inputs]:
    """A working copy whose hooks all see one source of objects, and the data that comes of it."""
    experiment: Any = working_copy(given)
    usual, rows = experiment.object_source(), experiment.meanings()
    source = usual.with_meanings(rows, f"{type(given).__name__}.meanings()")
    is_listed = source is not usual
    meanings = functools.partial(copy.copy, rows) if is_listed else usual.meanings
    experiment = working_copy(experiment, meanings=meanings, object_source=lambda: source)

    def own_arrays() -> Any:
        arrays = experiment.arrays() if isinstance(given, OneRound) else None
        return arrays if jax.tree.leaves(arrays) else None

    @functools.cache
    def summary() -> tuple[Any, dict[str, str]]:
        """Each point of a grid keeps only the shapes and the digests of its arrays."""
        arrays, canonical = own_arrays(), jax.dtypes.canonicalize_dtype
        named = {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(arrays)}
        digests = {"meanings()": digest(source.meanings())} if is_listed else {}
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, canonical(x.dtype)), arrays)
        return shapes, digests | ({"arrays()": digest(named)} if named else {})

    _check_labels(source)
    splits = has_own_split(experiment, source.count)
    source = with_fields(source, has_own_split=splits, own_arrays=lambda: summary()[0])
    differs = {
        "meanings": lambda: is_listed,
        "arrays": lambda: own_arrays() is not None,
        "game": lambda: has_own_views(experiment),
        "split": lambda: splits,
    }
    for hook in (name for name in usual.decides if differs[name]()):
        raise Error(
            f"{type(given).__name__}.{hook}() cannot work here: {usual.origin} decides that."
        )
    if splits and source.sampling.kind != "random":
        holdout = source.sampling.holdout
        raise Error(
            f"--holdout={holdout} cannot apply: {type(given).__name__} has its own split()."
        )
    return experiment, Inputs(
        read=lambda: source.read().with_arrays(own_arrays()),
        shapes=lambda: source.shapes_with_arrays,
        key=lambda: (source.key(), *summary()[1].values()),
        digests=lambda: dict(summary()[1]),
        objects=source,
        own_arrays=own_arrays,
    )


def has_own_views(experiment: OneRound) -> bool:
    """Whether the agents see the objects otherwise than their source shows them."""
    return experiment.game() != experiment.object_source().views()


def _check_labels(source: Source) -> None:
    if source.sampling.kind in ("classes", "combinations"):
        source.sampling.check_labels(source.legend() if source.has_labels else None)
