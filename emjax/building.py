"""From an experiment's class and its settings to a sweep, or to one learner and its data."""

import dataclasses
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from emjax import draws
from emjax.errors import Error
from emjax.experiment import Experiment, is_ours
from emjax.learners.protocol import Phase
from emjax.options import Options
from emjax.settings import as_flag, refuse_unknown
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
    if options := [name for name in settings if name in Options.specs()]:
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
        compilation = Compilation(point)  # Tracing finds the mistakes in a user's methods.
        draws.check_points([point], [compilation])
    check_runs(Sweep(sweep.points, range(1)))
    return point.phases(), jax.device_put(point.data())


def options_of(
    experiment: type[Experiment],
    preset: str | None,
    settings: dict[str, Any],
    defaults: dict[str, Any] | None = None,
) -> tuple[Options, Saving]:
    """The options and the checkpoints that the arguments of `interpret` ask for.

    This runs none of the experiment's code. That may start JAX, which processes must join before.
    """
    given = {
        n: x for layer in _layers(experiment, preset, settings, defaults) for n, x in layer.items()
    }
    chosen = {name: given[name] for name in Options.specs() if name in given and name != "cases"}
    options = Options(**chosen)
    keep, measure = options.keep_every or None, options.measure_every or None
    return options, _saving(options, chosen)._replace(keep=keep, measure=measure)


def _layers(
    experiment: type[Experiment],
    preset: str | None,
    settings: dict[str, Any],
    defaults: dict[str, Any] | None,
) -> list[dict[str, Any]]:
    """The flags of the preset, of the command and of its user. Each overrides those before it."""
    _check_class(experiment)
    if preset is not None and preset not in experiment.presets:
        raise Error(f"--preset={preset} is unknown: choose from {', '.join(experiment.presets)}.")
    refuse_unknown(settings, [*experiment.specs(), *Options.specs()])
    return [
        {name: value for name, value in layer.items() if value is not None}
        for layer in (experiment.presets.get(preset or "", {}), defaults or {}, settings)
    ]


def interpret(
    experiment: type[Experiment],
    preset: str | None,
    settings: dict[str, Any],
    defaults: dict[str, Any] | None = None,
    stored_defaults: dict[str, Any] | None = None,
) -> tuple[Sweep, Options, Saving]:
    """The sweep, the options and the checkpoints that a preset and some settings ask for.

    `defaults` are those of a command. They come between its preset and its user's settings.
    `stored_defaults` are those that the sweep in a work directory began with, which come last.
    """
    options, saving = options_of(experiment, preset, settings, defaults)
    experiment.check_class()
    start_jax()
    layers = _layers(experiment, preset, settings, defaults)
    listed = _cases(experiment, layers)
    given = {n: x for layer in layers for n, x in layer.items() if n not in Options.specs()}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    products = cases.completed(experiment, (stored_defaults or {}) | given, listed)
    sweep = Sweep.union(experiment, products, seeds)
    if "cases" in layers[-1]:
        cases.refuse_repeats(experiment, products)
    _say_fitted(sweep, set.intersection(*map(set, products)), listed)
    flags = layers[1] | layers[2]
    _check_effects(sweep, {name: x for case in listed for name, x in case.items()} | flags)
    experiment.check_data(sweep.points)
    in_every_case = {name for case in listed[:1] for name in case if all(name in x for x in listed)}
    return dataclasses.replace(sweep, given=frozenset({*flags, *in_every_case})), options, saving


def _cases(experiment: type[Experiment], layers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those of the last layer of settings that has any. A later layer's flags override them."""
    place = max((index for index, layer in enumerate(layers) if "cases" in layer), default=0)
    listed = cases.parse(layers[place].get("cases", ""), experiment.specs())
    if place == len(layers) - 1 and listed:
        for name in (name for name in layers[place] if all(name in case for case in listed)):
            raise Error(f"--{name} would have no effect: each of --cases has a {name} of its own.")
    later = {name for layer in layers[place + 1 :] for name in layer}
    return [{name: x for name, x in case.items() if name not in later} for case in listed]


def _say_fitted(sweep: Sweep, given: Collection[str], listed: list[dict[str, Any]]) -> None:
    """Names the settings that were not given, and do not have their usual default."""
    specs = sweep.experiment.specs()
    fitted = [
        as_flag(name, values)
        for name, values in sweep.axes.items()
        if name not in given
        and set(values) - {specs[name].default, *(x for case in listed for x in case.get(name, ()))}
    ]
    if fitted:
        say(f"Using {' '.join(fitted)}, to suit this game.")


def _check_effects(sweep: Sweep, given: dict[str, Any]) -> None:
    for name, spec in sweep.experiment.stored_specs().items():
        if name in given and not any(map(spec.applies, sweep.points)):
            if spec.needs and spec.parse_list(name, given[name]) != [spec.default]:
                raise Error(f"--{name} needs {spec.needs}.")
            say(f"--{name} applies to none of these runs, and is ignored.")


def _check_class(experiment: type[Experiment]) -> None:
    if not (isinstance(experiment, type) and issubclass(experiment, Experiment)):
        raise Error("Pass an experiment's class, then its settings: train(OneHot, arch='lstm').")


def _saving(options: Options, chosen: Collection[str]) -> Saving:
    steps, seconds = options.checkpoint_every, options.checkpoint_seconds
    timed = Saving(seconds=seconds) if "checkpoint_seconds" in chosen else None
    if "checkpoint_every" in chosen:
        return (timed or Saving())._replace(steps=steps, rest=0)
    return timed or Saving(steps, rest=seconds)


def check_runs(sweep: Sweep) -> None:
    """Lets an experiment refuse runs that would fail later, as with an empty split."""
    if any(point.needs_trying_out() for point in sweep.points):
        sweep.experiment.check_runs(sweep.points, first_keys(sweep.seeds))


def first_keys(seeds: range) -> jax.Array:
    """The key that the run of each seed starts from."""
    return jax.jit(jax.vmap(entry_key))(np.array(seeds, np.uint32))
