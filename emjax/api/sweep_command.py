"""Makes a command of an experiment: it trains the sweep that its flags give, and reports on it."""

import dataclasses
import gc
import importlib
from typing import Any

from emjax.api.training import train_checked
from emjax.authoring.experiment import Experiment
from emjax.reporting.options import ReportOptions
from emjax.support import command
from emjax.support.garbage import seldom_collected
from emjax.support.settings import Spec, refuse_unknown, specs_of
from emjax.sweep import hosts
from emjax.sweep.options import Options

# The order of the sections of --help. Those of an experiment's own groups come after the first.
_SECTIONS = (
    *("The game", "The sweep", "The agents", "The messages", "Training", "Generations"),
    *("Populations", "The dataset", "Reading a table of yours", "Starting from another sweep"),
    *("What is recorded", "Devices and hosts"),
)


def _import_the_report() -> None:
    """These take a while, in which the compiler has no need of Python."""
    for name in ("emjax.reporting.report", "scipy.special", "matplotlib.backends.backend_pdf"):
        importlib.import_module(name)


def main(experiment: type[Experiment], **defaults: Any) -> None:
    """Runs the class `experiment` as a command, with a flag for each of its settings.

    Args:
        experiment: the class.
        **defaults: flags that the command has unless it is given others, such as a `preset`.
    """
    preset = Spec(
        "",
        "A named set of flags. Any others that you give override it.",
        tuple(experiment.presets),
        section="The sweep",
    )
    about = (
        f"{experiment.__doc__}\n\nModel and training flags take comma lists, and the sweep is "
        "their product. Running the same command again resumes it."
    )
    with command.without_tracebacks():
        own = specs_of(experiment)
        of_report = {
            x: dataclasses.replace(specs_of(ReportOptions)[x], section="What is recorded")
            for x in ("plot", "compare", "cross_play")
        }
        specs = {"preset": preset} | specs_of(Options) | of_report | own
        refuse_unknown(defaults, specs)
    for name, value in defaults.items():  # For --help.
        if type(value) is type(specs[name].default):
            specs[name] = dataclasses.replace(specs[name], default=value)

    @seldom_collected()
    def train_and_report(**given: Any) -> str:
        both = defaults | given
        flags = ReportOptions.of({name: both[name] for name in of_report if name in both})
        usual, settings = (
            {name: x for name, x in layer.items() if name not in ("preset", *of_report)}
            for layer in (defaults, given)
        )
        results = train_checked(
            experiment,
            both.get("preset"),
            settings,
            check=lambda layout: flags.check_columns([layout]),
            defaults=usual,
            meanwhile=_import_the_report,
        )
        hosts.leave()  # The other processes are not to wait while the leader draws the report.
        if not results._wrote:  # It was a dry run, or this process is not the leader.
            return str(results)
        print(results, flush=True)
        from emjax.reporting.report import closing_lines  # This loads matplotlib.

        return closing_lines(results, flags)

    titles = [x.section for x in own.values() if x.section and x.section not in _SECTIONS]
    groups: dict[str, list[str]] = {title: [] for title in (_SECTIONS[0], *titles, *_SECTIONS)}
    for name in sorted(specs, key=lambda name: bool(specs[name].section)):  # Its own come first.
        groups[specs[name].section or _SECTIONS[0]].append(name)
    groups["The sweep"].append("flagfile")
    command.run(about, specs, train_and_report, "", groups)
    gc.freeze()  # Looking for garbage would only delay the exit.
