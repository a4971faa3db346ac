"""Runs a sweep whose figures are in the docs, or resumes it, and keeps its table in results/.

python -m reproduction.sweeps NAME...

With --only_seed, it runs that seed alone and replaces only its rows. A sweep of many hours can thus
be shared between machines.
"""

import csv
import shlex
import subprocess
import sys
from pathlib import Path

from emjax import Error
from emjax.api.opening import OPENER
from emjax.reporting import attention
from emjax.reporting.reading import read_studies
from emjax.reporting.study import Condition, StoredRun, Study
from emjax.support import command, files
from emjax.support.settings import Spec
from emjax.sweep.grid import Row
from reproduction import binding, dropout

RESULTS = Path(__file__).parent / "results"

_RECIPE = "onehot --preset=compositional --first_seed=100"
_APPENDIX_B = "--attention=none,both --entropy_weight=0.1 --seeds=4 --eval_every=1000"
_ILM = "ilm_symbolic --preset"
_UNTRAINED = "--first_language=untrained --generations=5"
_LSTM = "onehot --arch=lstm --attention=none,both --eval_every=5000"
# A fractional factorial design of eight cases. A choice is made in those cases whose number has an
# odd count of bits in common with its own. So it is in four, and shares two with any other choice.
_LSTM_CHOICES = {
    1: "listener_attention=unscaled",
    2: "embedding_scale=0.058",  # The deviation of a uniform distribution in ±0.1.
    3: "clip_norm=0.25",
    4: "lstm_input=fed",
    5: "first_cell=tanh",
    6: "dropout=0.1",
    7: "baseline=moving_average",
}
_SCREEN = "; ".join(
    " ".join(x for number, x in _LSTM_CHOICES.items() if (case & number).bit_count() % 2)
    or "dropout=0"
    for case in range(8)
)
_UNDONE = "dropout=0.5; speaker_input=linear; dropout=0"
_UNDONE_UNDER_RL = "listener_loss=cross_entropy; baseline=moving_average entropy_weight=0.01"
_SCENES = "ilm_shapes --preset=compositional --first_seed=100"
_SCENES_UNDONE = "perception_layers=8 channels=4; arch=routing"
SWEEPS = {
    "figure_2": "onehot --preset=paper",
    "defaults": "onehot --arch=transformer --attention=none,both --first_seed=200 --seeds=32 "
    "--eval_every=5000",
    "appendix_b_16x2": f"onehot --preset=appendix_b_16x2 {_APPENDIX_B} --steps=20000",
    "appendix_b_4x4": f"onehot --preset=appendix_b_4x4 {_APPENDIX_B} --steps=10000",
    "appendix_d": "onehot --preset=appendix_d --attention=none --encoder=concat",
    "appendix_e": "onehot --preset=appendix_e --heads=2,4,8",
    "lstm_screen": f"{_LSTM} --first_seed=1000 --seeds=5 --cases='{_SCREEN}'",
    "lstm_confirmed": f"{_LSTM} --first_seed=100 --seeds=24",
    "lstm_samples": f"{_LSTM} --first_seed=100 --seeds=10 --samples=4",
    "lstm_zero_cell": f"{_LSTM} --first_seed=100 --seeds=24 --first_cell=zero",
    "unscaled": "onehot --preset=paper --arch=transformer --attention=both "
    "--listener_attention=unscaled",
    "fashion": "fashion --preset=small",
    "fashion_recipe": "fashion --preset=compositional --first_seed=100 --seeds=8",
    "fashion_convnext": "fashion --preset=small --backbone=convnext_tiny",
    "table_3_33x2_softmax": f"{_ILM}=33x2_softmax_author --seeds=5",
    "table_3_10x5_softmax": f"{_ILM}=10x5_softmax_author --seeds=1",
    "table_3_33x2_rl": f"{_ILM}=33x2_rl_author --seeds=2",
    "table_3_10x5_rl": f"{_ILM}=10x5_rl_author --seeds=2",
    "first_10x5_rl": f"{_ILM}=10x5_rl_author --generations=1 --first_seed=2 --seeds=1",
    **{f"discrete_{space}": f"{_ILM}={space}_discrete" for space in ("33x2", "10x5")},
    "author_undone": f"{_ILM}=33x2_softmax_author --generations=2 --steps=10000 --seeds=3 "
    f"--cases='{_UNDONE}'",
    "author_undone_rl": f"{_ILM}=10x5_rl_author --generations=1 --steps=80000 --seeds=1 "
    f"--cases='{_UNDONE}; {_UNDONE_UNDER_RL}'",
    "naive_33x2": f"{_ILM}=33x2_naive",
    "naive_10x5": f"{_ILM}=10x5_naive",
    "untrained_33x2": f"{_ILM}=33x2_naive {_UNTRAINED}",
    "untrained_10x5": f"{_ILM}=10x5_naive {_UNTRAINED}",
    **{f"scenes_{n}": f"ilm_shapes --preset=small --shapes={n} --seeds=8" for n in (1, 3)},
    "coarse_1": "ilm_shapes --preset=coarse --seeds=8",
    "coarse_2": "ilm_shapes --preset=coarse --shapes=2 --distractors=any --generations=2 "
    "--steps=7000 --supervised_steps=2000 --lesson_images=speaker,all --seeds=5",
    "scenes_recipe": f"{_SCENES} --shapes=2,3",
    "scenes_undone": f"{_SCENES} --shapes=2 --cases='{_SCENES_UNDONE}'",
    "recipe": f"{_RECIPE} --seeds=32",
    # Half of the recipe's chain is 15 x 700 + 14 x 2 x 110 steps.
    "no_chain": f"{_RECIPE} --seeds=8 --generations=1 --steps=13580 --attention=none,both",
    "no_attention": f"{_RECIPE} --seeds=8 --generations=15 --attention=none",
    "no_noise": f"{_RECIPE} --seeds=8 --generations=15 --noise=0",
    "long_lessons": f"{_RECIPE} --seeds=8 --generations=15 --supervised_steps=330",
    "quick": "onehot --preset=quick",
}
STUDIES = {"task_and_talk": 8, "abbreviation": 4, "generalization": 4, "imitation": 6}  # Seeds.
_ON_IMAGES = (
    "--features=runs/fashion_features.npy --batch_size=256 --steps=3000 --learning_rate=0.003 "
    "--entropy_weight=0.03"
)
_SURVEY = "colour_naming.py --features=munsell_chart.txt --vocab_size=10"
# These examples have their own defaults for all that is not named.
EXAMPLES = {
    "rare_values": "rare_values.py --seeds=8",
    "rare_undone": "rare_values.py --seeds=8 --cases='targets=uniform; arch=linear'",
    "colour_naming": "colour_naming.py",
    "colour_survey": _SURVEY,
    "colour_no_bonus": f"{_SURVEY} --method=ilm,equal_steps --entropy_weight=0",
}
COMMANDS = {
    **{name: f"python examples/{example}" for name, example in EXAMPLES.items()},
    **{name: f"python -m experiments.{sweep}" for name, sweep in SWEEPS.items()},
    **{name: f"python examples/{name}.py --seeds={seeds}" for name, seeds in STUDIES.items()},
    "fashion_ceiling": "python -m reproduction.fashion_ceiling --first_seed=100 --seeds=8",
}
COMMANDS["imitation"] += f" {_ON_IMAGES}"
_EVERY = 5  # generations that are kept, besides the first and the last


def read(name: str) -> tuple[str, list[dict[str, str]]]:
    """The command that made a table, which is its first line, and its rows."""
    first, *lines = (RESULTS / f"{name}.csv").read_text("utf-8").splitlines()
    return first.removeprefix("# "), list(csv.DictReader(lines))


def _row(study: Study, condition: Condition, trained: StoredRun) -> Row:
    results = ["seed", "status", "generation", *study.columns.headline]
    more = (*study.layout.own_results, *study.columns.extras, "posdis", "reached", "steps_to_reach")
    results += [name for name in more if trained.row.get(name) is not None]
    row = {name: trained.row[name] for name in [*study.varied, *results]}
    trials = trained.outcome.trials() if condition.settings["generations"] == 1 else {}
    if condition.settings.get("attention") == "both" and "speaker_attention" in trials:
        numbers = attention.digest_of(condition, trials).numbers
        row |= {f"gaze_{name.replace(' ', '_')}": x for name, x in numbers.items()}
    if (condition.settings.get("shapes") or 0) > 1:
        row |= binding.shared_symbols(trained.outcome.language())
    return row


def keep(name: str, workdir: Path, is_part: bool = False) -> None:
    """Writes the table of a sweep. If the work directory `is_part` of it, the other seeds stay."""
    (study,) = read_studies([workdir], OPENER)
    rows = [
        _row(study, condition, trained)
        for condition in study.conditions
        for trained in condition.trained
        if (generation := trained.row["generation"]) in (1, condition.generation)
        or generation % _EVERY == 0
    ]
    if name == "table_3_33x2_softmax":
        rows = [row | {"holdout_acc_doubled": dropout.accuracy_at(2, workdir, row)} for row in rows]
    if is_part and (RESULTS / f"{name}.csv").exists():
        seeds = {str(row["seed"]) for row in rows}
        others = [row for row in read(name)[1] if row["seed"] not in seeds]
        rows = sorted([*others, *rows], key=lambda row: int(row["seed"]))
    with files.replacing(RESULTS / f"{name}.csv") as file:
        file.write(f"# {COMMANDS[name]}\n")
        columns = dict.fromkeys(column for row in rows for column in row)
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow({n: f"{x:.6g}" if isinstance(x, float) else x for n, x in row.items()})


def run(*names: str, only_seed: int = -1) -> str:
    if unknown := [name for name in names if name not in COMMANDS]:
        raise Error(f"{unknown[0]} is not a sweep: choose from {', '.join(COMMANDS)}.")
    for name in names:
        is_part = only_seed >= 0
        workdir = Path("runs", "reproduction", f"{name}_seed{only_seed}" if is_part else name)
        arguments = [*shlex.split(COMMANDS[name])[1:], f"--workdir={workdir}"]
        arguments += [f"--first_seed={only_seed}", "--seeds=1"] if is_part else []
        if code := subprocess.run([sys.executable, *arguments]).returncode:
            sys.exit(code)
        keep(name, workdir, is_part)
    return "Kept. python -m reproduction.page brings the pages up to date."


if __name__ == "__main__":
    flags = {"only_seed": Spec(-1, "The one seed to run. -1 means all the sweep's.", least=-1)}
    command.run(f"{__doc__}\nThe sweeps are {', '.join(COMMANDS)}.", flags, run, "NAME...")
