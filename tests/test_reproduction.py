import importlib
import re
import shlex

import numpy as np
import pytest
from scipy import stats

import emjax
from emjax.api.interpreting import interpret
from emjax.api.opening import classes_named
from emjax.authoring.experiment import Experiment
from emjax.authoring.sources import exported
from emjax.sweep.grid import rank
from reproduction import binding, dropout, page, sweeps
from tests.support import TINY


@pytest.mark.parametrize("template", page.PAGES)
def test_the_page_is_what_the_tables_give(template):
    written = page.PAGES[template].read_text("utf-8")
    assert written == page.render(template), "run python -m reproduction.page"


def test_the_readme_repeats_only_figures_from_the_pages():
    readme = (page.DOCS.parent / "README.md").read_text("utf-8")
    figures = re.findall(r"\d\.\d+ ± \d\.\d+", readme)
    text = "".join(path.read_text("utf-8") for path in page.PAGES.values())
    assert figures
    assert [figure for figure in figures if figure not in text] == []


@pytest.mark.parametrize("name", sweeps.SWEEPS)
def test_a_table_has_every_run_of_its_command(name, tmp_path, monkeypatch):
    made_by, rows = sweeps.read(name)
    assert made_by == sweeps.COMMANDS[name]
    experiment, *flags = shlex.split(sweeps.SWEEPS[name])
    given = dict(flag.removeprefix("--").split("=", 1) for flag in flags)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(exported, "check_built", lambda datasets: None)
    sweep = interpret(classes_named(experiment)[0], given.pop("preset", None), given)
    last = [row for row in rows if int(row["generation"]) == sweep.budget["generations"]]
    columns = [
        {
            name: f"{x:g}" if isinstance(x, float) else x
            for name, x in job.settings.applicable().items()
        }
        for job in sweep.jobs
    ]
    # A table has the report's order, which differs where a setting does not apply to every run.
    places = [
        rank(job.settings.specs, ((n, job.settings.applicable().get(n)) for n in sweep.varied))
        for job in sweep.jobs
    ]
    expected = [
        [*(str(columns[run.setting].get(n, "")) for n in sweep.varied), str(run.seed)]
        for run in sorted(sweep.runs, key=lambda run: places[run.setting])
    ]
    assert [[row[n] for n in (*sweep.varied, "seed")] for row in last] == expected


@pytest.mark.parametrize("name", sweeps.STUDIES)
def test_a_studys_table_has_every_run_of_its_command(name):
    made_by, rows = sweeps.read(name)
    assert made_by == sweeps.COMMANDS[name]
    found = vars(importlib.import_module(f"examples.{name}")).values()
    (experiment,) = (x for x in found if isinstance(x, type) and issubclass(x, Experiment))
    sweep = interpret(experiment, "reduced", {"seeds": sweeps.STUDIES[name]})
    expected = [[*map(str, sweep.cases[run.setting].values()), str(run.seed)] for run in sweep.runs]
    assert sorted([row[n] for n in (*sweep.varied, "seed")] for row in rows) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "settings", "seeds"),
    [
        *(("rare_values", 1, 8), ("rare_undone", 2, 8)),
        *(("colour_naming", 9, 4), ("colour_survey", 3, 4), ("colour_no_bonus", 2, 4)),
    ],
)
def test_an_examples_table_has_every_seed_of_each_setting(name, settings, seeds):
    made_by, rows = sweeps.read(name)
    assert made_by == sweeps.COMMANDS[name]
    last = [row["seed"] for row in rows if row["generation"] == rows[-1]["generation"]]
    assert last == list(map(str, range(seeds))) * settings


def test_shared_symbols_tell_a_bag_of_colours_from_a_place_for_each_shape():
    colours = np.array(list(np.ndindex(3, 3)) * 2)
    holdout = np.zeros(len(colours), bool)
    placed = binding.shared_symbols(emjax.Language(colours, colours, holdout))
    bag = binding.shared_symbols(emjax.Language(colours, np.sort(colours), holdout))
    assert (placed["shared_same"], placed["shared_swapped"]) == (1, 0)
    assert (bag["shared_same"], bag["shared_swapped"]) == (1, 1)


def test_a_seed_counts_once_and_differences_are_paired():
    scores = {("a", 0): (1, 3), ("a", 1): (4, 4), ("a", 2): (8, 10)}
    scores |= {("b", 0): (0, 0), ("b", 1): (1, 1), ("b", 2): (2, 6)}
    runs = page.Runs(
        [
            {"arch": arch, "seed": str(seed), "gen_acc": str(x)}
            for (arch, seed), values in scores.items()
            for x in values
        ]
    )
    found = runs(arch="a").less(runs(arch="b"), "gen_acc")
    expected = stats.ttest_rel([2, 4, 9], [0, 1, 4]).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected)
    assert found.low < 0 < found.difference
    assert runs(arch="b").less(runs(arch="b"), "gen_acc", "seed").difference == pytest.approx(2 / 3)
    assert (runs(arch="b").below("gen_acc", 7), runs(arch="b").below("gen_acc", 6)) == (True, False)
    assert page.verdict(found, True) == "**Does not hold**"
    assert page.verdict(found._replace(low=0.1), True) == "Holds"
    assert sorted(runs.top().values("gen_acc").values()) == [1, 1, 1, 2, 3, 4, 4, 6, 8, 10]


def test_a_gain_sets_each_run_against_its_twin_without_attention():
    columns = "attention", "listener_attention", "dropout", "seed", "gen_acc"
    lines = [
        "none,,0,0,1",
        "none,,0,1,2",
        "none,,1,0,4",
        "both,scaled,1,0,9",
        "both,unscaled,0,1,3",
    ]
    runs = page.Runs([dict(zip(columns, line.split(","), strict=True)) for line in lines])
    assert runs.gains("gen_acc").values("gen_acc") == {("0",): 5, ("1",): 1}


def test_the_screen_makes_each_choice_independently_of_every_other():
    rows = page.Runs(sweeps.read("lstm_screen")[1])(attention="both", seed=1000).rows
    choices = [name for name in list(rows[0])[: list(rows[0]).index("seed")] if name != "attention"]
    made = np.array([[row[name] != rows[0][name] for name in choices] for row in rows])
    np.testing.assert_allclose(np.corrcoef(made.T), np.eye(7), atol=1e-12)


@pytest.mark.slow
def test_a_sweeps_table_is_kept_with_its_command(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeps, "RESULTS", tmp_path)
    rows = emjax.train(emjax.OneHot, **TINY, seeds=2, steps=2, workdir=tmp_path / "run").rows
    sweeps.keep("figure_2", tmp_path / "run")
    made_by, kept = sweeps.read("figure_2")
    assert made_by == "python -m experiments.onehot --preset=paper"
    assert [float(row["gen_acc"]) for row in kept] == [row["gen_acc"] for row in rows]
    (tmp_path / "figure_2.csv").write_text(f"# {made_by}\nseed,gen_acc\n1,0.5\n7,0.25\n")
    sweeps.keep("figure_2", tmp_path / "run", is_part=True)
    *replaced, other = sweeps.read("figure_2")[1]
    assert (replaced, other["seed"], other["gen_acc"]) == (kept, "7", "0.25")
    for row, trained in zip(kept, rows, strict=True):
        trials = np.load(tmp_path / f"run/trials/{trained['run']}_generation1.npz")
        for agent in ("speaker", "listener"):
            peak = trials[f"{agent}_attention"].max(axis=-1).mean()
            assert float(row[f"gaze_{agent}_peak"]) == pytest.approx(peak, abs=1e-5)


@pytest.mark.slow
def test_the_probe_of_dropout_gives_the_held_out_accuracy_at_the_plain_size(tmp_path):
    settings = {"speaker_input": "embeddings", "dropout": 0.5, "link": "softmax", "values": 6}
    settings |= {"holdout_size": 12, "width": 16, "learning_rate": 0.02, "generations": 1}
    (row,) = emjax.train(emjax.ILMSymbolic, **settings, seeds=1, steps=500, workdir=tmp_path).rows
    assert dropout.accuracy_at(1, tmp_path, row) == pytest.approx(row["holdout_acc"])
    assert dropout.accuracy_at(0, tmp_path, row) < row["holdout_acc"]


def test_a_figure_is_bold_where_welchs_test_tells_it_from_the_published_one():
    """The published error is that of NumPy's default deviation, over three runs."""
    ours = [1.0, 1.2, 1.3, 1.7]
    runs = page.Runs([{"seed": str(seed), "topsim": str(x)} for seed, x in enumerate(ours)])
    found, expected = [], []
    for shift in np.linspace(0, 3, 31):
        theirs = shift + np.array([-0.2, 0.05, 0.15])
        published = f"{theirs.mean()} ± {theirs.std() / np.sqrt(3)}"
        found.append(runs.beside("topsim", published).startswith("**"))
        expected.append(stats.ttest_ind(ours, theirs, equal_var=False).pvalue < 0.05)
    assert found == expected
    assert 0 < sum(found) < len(found)
