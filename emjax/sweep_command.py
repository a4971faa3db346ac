"""Makes a command of an experiment: it trains the sweep that its flags give, and reports on it."""

import dataclasses
import gc
from typing import Any

from emjax import command
from emjax.experiment import Experiment
from emjax.options import Options
from emjax.reporting.options import ReportOptions
from emjax.settings import Spec, refuse_unknown
from emjax.sweep import hosts
from emjax.sweep.tables import Layout
from emjax.training import train_checked


def main(experiment: type[Experiment], **defaults: Any) -> None:
    """Runs the class `experiment` as a command, with a flag for each of its settings.

    Args:
        experiment: the class.
        **defaults: flags that the command has unless it is given others, such as a `preset`.
    """
    gc.set_threshold(100_000)  # Importing and tracing make many objects that live long.
    preset = Spec("", "A named set of flags. Others override it.", tuple(experiment.presets))
    about = (
        f"{experiment.__doc__}\n\nModel and training flags take comma lists, and the sweep is "
        "their product. Running the same command again resumes it."
    )
    with command.without_tracebacks():
        own = experiment.specs()
        of_report = {x: ReportOptions.specs()[x] for x in ("plot", "compare") if x not in own}
        specs = {"preset": preset} | Options.specs() | of_report | own
        refuse_unknown(defaults, specs)
    for name, value in defaults.items():  # For --help.
        if type(value) is type(specs[name].default):
            specs[name] = dataclasses.replace(specs[name], default=value)

    def train_and_report(**given: Any) -> str:
        given = defaults | given
        flags = ReportOptions.of({name: given.pop(name) for name in of_report if name in given})
        preset = given.pop("preset", None)
        results = train_checked(
            experiment, preset, given, check=lambda sweep: flags.check_columns([Layout.of(sweep)])
        )
        hosts.leave()  # The other processes are not to wait while the leader draws the report.
        if not results._wrote:  # It was a dry run, or this process is not the leader.
            return str(results)
        print(results, flush=True)
        from emjax.reporting.report import closing_lines  # This loads matplotlib.

        return closing_lines(results._study, results.workdir, flags)

    command.run(about, specs, train_and_report)
    gc.freeze()  # Looking through those objects again would only delay the exit.
