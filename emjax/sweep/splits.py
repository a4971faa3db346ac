"""The splits that the runs of a job get from their seeds, found without training."""

from collections.abc import Hashable
from typing import Any

import jax

from emjax.job import Job


def splits_of(cast: Any, keys: jax.Array, data: Any) -> Any:
    """The split of each key, with a first axis for them. That needs none of the data's arrays."""
    return jax.device_get(
        jax.jit(jax.vmap(cast.split, (0, None)))(keys, data._replace(arrays=None))
    )


def data_to_split(job: Job) -> Any:
    """As much of a job's data as its split reads, or None in a game without objects."""
    objects = job.inputs.objects
    return objects and objects.for_splitting(bool(job.learner.cast.game.validation))


def kind_of_split(job: Job) -> Hashable:
    """Jobs of one kind have the same splits. A function may read any of its job's settings."""
    rules = job.learner.cast.game
    numbers = (x for x in vars(rules).values() if isinstance(x, int | float | tuple))
    return job if callable(rules.holdout) else (job.inputs.key(), *numbers, str(rules.holdout))
