"""`emjax.build`: from an experiment's class and its settings to a learner and its data."""

from typing import Any

import jax

from emjax.api import draws, preflight
from emjax.api.interpreting import interpret
from emjax.authoring.experiment import Experiment
from emjax.learners.protocol import Phase
from emjax.support.errors import Error
from emjax.support.settings import specs_of
from emjax.sweep.options import Options


def build(
    experiment: type[Experiment], *, preset: str | None = None, **settings: Any
) -> tuple[Any, Any]:
    """The learner that an experiment starts with, and the data that its methods take.

    Args:
        experiment: the class, such as `emjax.OneHot`.
        preset: the name of one of its presets, which `settings` override.
        **settings: one value each for the command's model and training flags.
    """
    phases, data = build_phases(experiment, preset=preset, **settings)
    return phases[0].learner, data


def build_phases(
    experiment: type[Experiment], *, preset: str | None = None, **settings: Any
) -> tuple[list[Phase], Any]:
    """Every phase of an experiment, and its data. The arguments are those of `build`."""
    if options := [name for name in settings if name in specs_of(Options)]:
        raise Error(
            f"{options[0]} belongs to a sweep, and a learner has none. emjax.train takes it."
        )
    sweep = interpret(experiment, preset, settings)
    if len(sweep.jobs) > 1:
        raise Error(f"A learner has one setting. Give one value for {', '.join(sweep.varied)}.")
    (job,) = sweep.jobs
    if job.inheritance:
        raise Error("init_from belongs to a sweep. emjax.load gives the `params` of stored agents.")
    preflight.check_jobs([job], range(1))
    draws.check_job(job)
    return job.phases, jax.device_put(job.inputs.read())
