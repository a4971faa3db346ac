"""From an experiment's class and its settings to a sweep, or to one learner and its data."""

from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from emjax.errors import Error
from emjax.experiment import Experiment, is_ours
from emjax.learners.protocol import Phase
from emjax.options import Options
from emjax.settings import Spec, refuse_unknown
from emjax.sweep import cases
from emjax.sweep.compilation import Compilation
from emjax.sweep.grid import Sweep
from emjax.sweep.phase import entry_key
from emjax.sweep.recording import Saving
from emjax.sweep.startup import start_jax
from emjax.terminal import say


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
    if options := [name for name in settings if name in _options_of(experiment)]:
        raise Error(
            f"{options[0]} belongs to a sweep, and a learner has none. emjax.train takes it."
        )
    sweep, *_ = interpret(experiment, preset, settings)
    if len(sweep.points) > 1:
        raise Error(f"A learner has one setting. Give one value for {', '.join(sweep.varied)}.")
    (point,) = sweep.points
    if point._inheritance():
        raise Error("init_from belongs to a sweep. emjax.load gives the `params` of stored agents.")
    if not is_ours(experiment):
        Compilation(point)  # Tracing finds the mistakes in a user's methods.
    check_runs(Sweep(sweep.points, range(1)))
    return point.phases(), jax.device_put(point.data())


def interpret(
    experiment: type[Experiment], preset: str | None, settings: dict[str, Any]
) -> tuple[Sweep, Options, Saving]:
    """The sweep, the options and the checkpoints that a preset and some settings ask for."""
    known = _options_of(experiment)
    if preset is not None and preset not in experiment.presets:
        raise Error(f"--preset={preset} is unknown: choose from {', '.join(experiment.presets)}.")
    start_jax()
    refuse_unknown(settings, [*experiment.specs(), *known])
    settings = {name: value for name, value in settings.items() if value is not None}
    given = {**experiment.presets.get(preset or "", {}), **settings}
    listed = cases.parse(given.pop("cases", ""), experiment.specs()) if "cases" in known else []
    if "cases" not in settings:  # Flags override a preset's cases, as they do the rest of it.
        listed = [{name: x for name, x in case.items() if name not in settings} for case in listed]
    chosen = {name: given.pop(name) for name in known if name in given}
    options = Options(**chosen)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    sweep = Sweep.union(experiment, cases.completed(experiment, given, listed), seeds)
    settings |= {name: x for case in listed for name, x in case.items() if name not in settings}
    for remark in sweep.points[0].remarks_on_class():
        say(remark)
    columns = [point.columns() for point in sweep.points]
    for name, spec in experiment.stored_specs().items():
        if name in settings and all(row[name] is None for row in columns):
            if spec.needs and spec.parse_list(name, settings[name]) != [spec.default]:
                raise Error(f"--{name} needs {spec.needs}.")
            say(f"--{name} applies to none of these runs, and is ignored.")
    experiment.check_data(sweep.points)
    return sweep, options, _saving(options, chosen)._replace(keep=options.keep_every or None)


def _options_of(experiment: type[Experiment]) -> dict[str, Spec]:
    if not (isinstance(experiment, type) and issubclass(experiment, Experiment)):
        raise Error("Pass an experiment's class, then its settings: train(OneHot, arch='lstm').")
    return Options.specs_beside(experiment.specs())


def _saving(options: Options, chosen: Collection[str]) -> Saving:
    steps, seconds = options.checkpoint_every, options.checkpoint_seconds
    timed = Saving(seconds=seconds) if "checkpoint_seconds" in chosen else None
    if "checkpoint_every" in chosen:
        return (timed or Saving())._replace(steps=steps, rest=0)
    return timed or Saving(steps, rest=seconds)


def check_runs(sweep: Sweep) -> None:
    """Lets an experiment refuse runs that would fail later, as with an empty split."""
    if not is_ours(sweep.experiment) or any(point.has_uncertain_split() for point in sweep.points):
        sweep.experiment.check_runs(sweep.points, first_keys(sweep.seeds))


def first_keys(seeds: range) -> jax.Array:
    """The key that the run of each seed starts from."""
    return jax.jit(jax.vmap(entry_key))(np.array(seeds, np.uint32))
