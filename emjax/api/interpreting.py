"""From an experiment's class, a preset and some flags to a sweep and its options."""

import dataclasses
from collections.abc import Collection
from typing import Any

from emjax.api.opening import check_name
from emjax.authoring import cases, spelling
from emjax.authoring.experiment import Experiment
from emjax.authoring.grids import sweep_of
from emjax.support.errors import Error
from emjax.support.settings import as_flag, refuse_unknown, specs_of
from emjax.support.terminal import say
from emjax.sweep.grid import Sweep
from emjax.sweep.options import Options
from emjax.sweep.recording import Saving
from emjax.sweep.startup import start_jax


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
    chosen = {name: given[name] for name in specs_of(Options) if name in given and name != "cases"}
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
    refuse_unknown(settings, [*specs_of(experiment), *specs_of(Options)])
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
) -> Sweep:
    """The sweep that a preset and some settings ask for.

    `defaults` are those of a command. They come between its preset and its user's settings.
    `stored_defaults` are those that the sweep in a work directory began with, which come last.
    """
    options, _ = options_of(experiment, preset, settings, defaults)
    spelling.check_experiment(experiment)
    start_jax()
    layers = _layers(experiment, preset, settings, defaults)
    listed = _cases(experiment, layers)
    given = {n: x for layer in layers for n, x in layer.items() if n not in specs_of(Options)}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    products = cases.completed(experiment, (stored_defaults or {}) | given, listed)
    sweep = sweep_of(experiment, products, seeds)
    if "cases" in layers[-1]:
        cases.refuse_repeats(experiment, products)
    _say_fitted(sweep, set.intersection(*map(set, products)), listed)
    flags = layers[1] | layers[2]
    _check_effects(sweep, {name: x for case in listed for name, x in case.items()} | flags)
    if objects := sweep.jobs[0].inputs.objects:
        objects.check_present([job.inputs.objects for job in sweep.jobs])
    in_every_case = {name for case in listed[:1] for name in case if all(name in x for x in listed)}
    return dataclasses.replace(sweep, given=frozenset({*flags, *in_every_case}))


def _cases(experiment: type[Experiment], layers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The cases of the last layer of settings that has any. Later layers' flags override them."""
    place = max((index for index, layer in enumerate(layers) if "cases" in layer), default=0)
    listed = cases.parse(layers[place].get("cases", ""), specs_of(experiment))
    if place == len(layers) - 1 and listed:
        for name in (name for name in layers[place] if all(name in case for case in listed)):
            raise Error(f"--{name} would have no effect: each of --cases has a {name} of its own.")
    later = {name for layer in layers[place + 1 :] for name in layer}
    return [{name: x for name, x in case.items() if name not in later} for case in listed]


def _say_fitted(sweep: Sweep, given: Collection[str], listed: list[dict[str, Any]]) -> None:
    """Names the settings that were not given, and do not have their usual default."""
    specs = sweep.specs
    fitted = [
        as_flag(name, values)
        for name, values in sweep.axes.items()
        if name not in given
        and set(values) - {specs[name].default, *(x for case in listed for x in case.get(name, ()))}
    ]
    if fitted:
        say(f"Using {' '.join(fitted)}, to suit this game.")


def _check_effects(sweep: Sweep, given: dict[str, Any]) -> None:
    for name, spec in sweep.jobs[0].settings.stored_specs.items():
        if name in given and not any(name in job.settings.applying for job in sweep.jobs):
            if spec.needs and spec.parse_list(name, given[name]) != [spec.default]:
                raise Error(f"--{name} needs {spec.needs}.")
            say(f"--{name} applies to none of these runs, and is ignored.")


def _check_class(experiment: type[Experiment]) -> None:
    if not (isinstance(experiment, type) and issubclass(experiment, Experiment)):
        raise Error("Pass an experiment's class, then its settings: train(OneHot, arch='lstm').")
    check_name(experiment)


def _saving(options: Options, chosen: Collection[str]) -> Saving:
    steps, seconds = options.checkpoint_every, options.checkpoint_seconds
    timed = Saving(seconds=seconds) if "checkpoint_seconds" in chosen else None
    if "checkpoint_every" in chosen:
        return (timed or Saving())._replace(steps=steps, rest=0)
    return timed or Saving(steps, rest=seconds)
