"""Makes a command of an experiment: it trains the sweep that its flags give, and reports on it."""

import dataclasses
import gc
from typing import Any

from emjax import command
from emjax.experiment import Experiment, built_in_base
from emjax.options import Options
from emjax.reporting.options import ReportOptions
from emjax.settings import Spec, refuse_unknown
from emjax.sweep import hosts
from emjax.training import train_checked

# The sections of --help. A flag that is in none goes into the first, after a user's own flags.
_GROUPS = {
    "The game": "",
    "The sweep": "preset seeds first_seed steps stop_at cases workdir restart dry_run flagfile",
    "The agents": "arch listener_arch width listener_width layers dropout init embedding_scale "
    "attention encoder heads listener_attention positions start_symbol first_cell lstm_input "
    "speaker_input sharing",
    "The messages": "vocab_size message_length lengths length_cost noise link temperature "
    "cooling_steps final_temperature",
    "Training": "batch_size optimizer learning_rate listener_learning_rate schedule clip_norm "
    "weight_decay entropy_weight action_entropy_weight entropy_cooling_steps samples "
    "speaker_reward baseline baseline_decay kl_weight ema_decay threshold "
    "listener_loss listener_entropy_weight epochs minibatches clip_range discount gae_lambda",
    "Generations and populations": "generations method lesson_fraction duplicates supervised_steps "
    "supervised_threshold lesson_images first_language naive_threshold speakers listeners "
    "graph communities speaker_chances listener_chances reset_every teaching_steps",
    "Starting from another sweep": "init_from init_agents init_where freeze",
    "What is recorded": "eval_every eval_episodes also_evaluate tensorboard plot compare "
    "cross_play keep_every measure_every "
    "checkpoint_every checkpoint_seconds",
    "Devices and hosts": "precision memory_gb vectorize cluster coordinator processes "
    "process_index",
}


def main(experiment: type[Experiment], **defaults: Any) -> None:
    """Runs the class `experiment` as a command, with a flag for each of its settings.

    Args:
        experiment: the class.
        **defaults: flags that the command has unless it is given others, such as a `preset`.
    """
    gc.set_threshold(100_000)  # Importing and tracing make many objects that live long.
    preset = Spec(
        "", "A named set of flags. Any others that you give override it.", tuple(experiment.presets)
    )
    about = (
        f"{experiment.__doc__}\n\nModel and training flags take comma lists, and the sweep is "
        "their product. Running the same command again resumes it."
    )
    with command.without_tracebacks():
        own = experiment.specs()
        of_report = {x: ReportOptions.specs()[x] for x in ("plot", "compare", "cross_play")}
        specs = {"preset": preset} | Options.specs() | of_report | own
        refuse_unknown(defaults, specs)
    for name, value in defaults.items():  # For --help.
        if type(value) is type(specs[name].default):
            specs[name] = dataclasses.replace(specs[name], default=value)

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
        )
        hosts.leave()  # The other processes are not to wait while the leader draws the report.
        if not results._wrote:  # It was a dry run, or this process is not the leader.
            return str(results)
        print(results, flush=True)
        from emjax.reporting.report import closing_lines  # This loads matplotlib.

        return closing_lines(results._study, results.workdir, flags)

    groups = {title: names.split() for title, names in _GROUPS.items()}
    groups["The game"] = [name for name in own if name not in built_in_base(experiment).specs()]
    command.run(about, specs, train_and_report, "", groups)
    gc.freeze()  # Looking through those objects again would only delay the exit.
