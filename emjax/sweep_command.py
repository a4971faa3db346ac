"""Makes a command of an experiment: it trains the sweep that its flags give, and reports on it."""

import gc
from typing import Any

from emjax import command
from emjax.experiment import Experiment
from emjax.options import Options
from emjax.settings import Spec
from emjax.sweep import hosts
from emjax.training import train


def main(experiment: type[Experiment]) -> None:
    """Runs the class `experiment` as a command, with a flag for each of its settings."""
    gc.set_threshold(100_000)  # Importing and tracing make many objects that live long.
    preset = Spec("", "A named set of flags. Others override it.", tuple(experiment.presets))
    about = (
        f"{experiment.__doc__}\n\nModel and training flags take comma lists, and the sweep is "
        "their product. Running the same command again resumes it."
    )

    def train_and_report(**given: Any) -> str:
        results = train(experiment, **given)
        hosts.leave()  # The other processes are not to wait while the leader draws the report.
        if not results._wrote:  # It was a dry run, or this process is not the leader.
            return str(results)
        print(results, flush=True)
        from emjax.reporting.report import report  # This loads matplotlib.

        return f"\nReport: {report(results.workdir)}"

    with command.without_tracebacks():
        specs = {"preset": preset} | Options.specs() | experiment.specs()
    command.run(about, specs, train_and_report)
    gc.freeze()  # Looking through those objects again would only delay the exit.
