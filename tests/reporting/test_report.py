"""Reports of work directories written by hand, whose every number is known."""

import csv
import html.parser
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import emjax
from emjax import ILMSymbolic, OneHot
from emjax.analysis.dictionary_arrays import of_probes
from emjax.analysis.interventions import Plan
from emjax.interaction import Language
from emjax.readers.objects import Objects
from emjax.store.workdir import Workdir
from emjax.sweep.outline import Outline
from emjax.sweep.recording import Position
from tests.reporting.browser import seen_in_browser
from tests.support import product, read_csv

NAMES = ["<script>document.title='ran'</script>", "=1+1", "$a_b$", r"$\frac$"]
TABLE = Objects.of(NAMES[1::-1], [NAMES[1:], ["x|y", "50%"]], list(np.ndindex(3, 2)))
GAME = {"objects": [TABLE], "candidates": 2, "holdout_fraction": 0.34, "steps": 500}


def score(setting, seed):
    return 0.2 + 0.3 * setting + 0.01 * seed * (1 + setting)


def trials(meanings):
    """Symbol s names concept s. The listener looks elsewhere in the one round that fails."""
    sharp = np.tile(np.eye(2), (6, 1, 1))
    return {
        "probe_meanings": meanings,
        "probe_messages": meanings,
        "probe_answers": Plan.of(meanings.shape).questions(meanings, ends=False),
        "meaning": meanings,
        "message": meanings + np.array([0, 3]),
        "holdout": np.arange(6) >= 4,
        "success": np.float32(np.arange(6) < 5),
        "speaker_attention": sharp,
        "listener_attention": np.concatenate([sharp[:5], sharp[5:, ::-1]]),
    }


def fabricate(path, experiment=OneHot, seeds=range(12), finished=True, **settings):
    sweep, workdir = product(experiment, settings, seeds), Workdir(path)
    manifest = workdir.write_manifest(sweep, Outline.of(sweep), [sweep.runs], [], {}, print)
    records, meanings = workdir.records_of(manifest, 0), sweep.jobs[0].inputs.objects.meanings()
    generations = [1, 2] if experiment is ILMSymbolic else [1]
    for phase, generation in enumerate(generations):
        rows = []
        for run in sweep.runs:
            scores = dict.fromkeys(experiment.columns.headline, score(*run) * generation / 2)
            labels = {"generation": generation, "phase": "end_to_end"}
            point = {"run": run.name, **labels} | {n: x for n, x in scores.items() if "acc" in n}
            records.curves.add(point | {"step": step} for step in (250, 500))
            rows.append(run._asdict() | scores | {"status": "ok", "generation": generation})
            attends = sweep.jobs[run.setting].settings.columns().get("attention") == "both"
            held = np.arange(len(meanings)) >= 4
            own = trials(meanings) | of_probes(trials(meanings), True, False) if attends else None
            language = Language(meanings, meanings + 3, held, own)
            workdir.outcome(run, generation).write(language)
        if finished:
            records.report(Position(phase, 500), sweep.budget, rows)
            records.sync()
    return path


def table(workdir, name):
    with (workdir / "report" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def figures(self):
        return [attrs["id"] for tag, attrs in self.tags if tag == "figure"]


def page_of(*workdirs, **options):
    return Page(emjax.report(*workdirs, **options).read_text("utf-8"))


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    path = fabricate(tmp_path_factory.mktemp("sweep"), **GAME, attention="none,both")
    # A report takes no device, which a running sweep may hold. Asking for one would fail here.
    script = "import sys, emjax; emjax.report(sys.argv[1])"
    variables = os.environ | {"JAX_PLATFORMS": "nowhere"}
    subprocess.run([sys.executable, "-c", script, path], check=True, env=variables)
    return path


@pytest.mark.slow
def test_all_seeds_come_first_and_each_part_has_its_files(workdir):
    page = Page((workdir / "report.html").read_text("utf-8"))
    assert page.figures()[:5] == ["summary", "scores", "top10", "scores_top10", "comparisons"]
    assert sum("selected on the test set" in text for text in page.texts) == 2
    for name in page.figures():
        suffixes = {path.suffix for path in workdir.glob(f"report/{name}.*")}
        assert suffixes in ({".pdf", ".png", ".csv"}, {".md", ".tex", ".csv"})
        assert table(workdir, name)[1:], f"{name}.csv has only its header."
    links = [
        value for _, attrs in page.tags for key, value in attrs.items() if key in ("src", "href")
    ]
    assert links
    assert all(link.startswith("data:image/png") for link in links)


def test_the_numbers_are_those_of_the_runs(workdir):
    none, both = ([score(setting, seed) / 2 for seed in range(12)] for setting in (0, 1))
    assert table(workdir, "summary")[2][4].startswith(f"{np.mean(both):.3f} ± ")
    assert table(workdir, "top10")[2][2].startswith(f"{np.mean(both[2:]):.3f} ± ")
    _, accuracy, _ = table(workdir, "comparisons")
    p = stats.ttest_rel(both, none).pvalue
    assert accuracy[1:5] == ["none", "both", "12 paired", f"{np.mean(both) - np.mean(none):+.3f}"]
    assert accuracy[-2:] == [f"{p:.2g}", f"{2 * p:.2g}"]

    def means(name):
        return [cell.split(" ")[0] for cell in table(workdir, name)[1]]

    def bars(name):
        marks = read_csv(workdir / f"report/{name}.csv")
        heights = {(mark["series"], float(mark["x"])): float(mark["value"]) for mark in marks}
        return {place: height for place, height in heights.items() if height}

    assert means("discrepancy_means") == ["both", "0.000", "1.000", "1.000"]
    assert bars("attention_weights") == {
        (agent, x): 0.5 for agent in ("speaker", "listener") for x in (0.025, 0.975)
    }
    assert bars("discrepancy") == {("success", 0.025): 1, ("failure", 0.975): 1}
    assert means("symbol_classes") == ["both", "5.000", *["0.000"] * 3, "0.500", "-", "-"]
    assert table(workdir, "setting1_seed0_symbols")[2][:3] == ["1", "monosemous", "2"]
    entry = ["1", "0", f"'{NAMES[1]} = {NAMES[1]}", "2", "1.00", "8", "1.00", "1.00"]
    assert table(workdir, "setting1_seed0_dictionary")[1] == entry
    cells = [row[1:] for row in table(workdir, "setting1_seed0_language")[1:]]
    assert cells == [["3 3", "3 4"], ["4 3", "4 4"], ["5 3 *", "5 4 *"]]


def test_names_stay_text_in_every_format(workdir):
    page = Page((workdir / "report.html").read_text("utf-8"))
    assert "script" not in dict(page.tags)
    assert all(any(name in text for text in page.texts) for name in NAMES)
    name = "setting1_seed0_language"
    assert [row[0][:5] for row in table(workdir, name)] == ["'=1+1", "'=1+1", "$a_b$", r"$\fra"]
    latex = (workdir / f"report/{name}.tex").read_text("utf-8")
    assert all(
        x in latex for x in (r"\$a\_b\$", r"\$\textbackslash{}frac\$", r"50\%", r"\textless")
    )
    markdown = (workdir / f"report/{name}.md").read_text("utf-8")
    assert all(x in markdown for x in (r"\<script\>", r"x\|y", r"\$a_b\$"))
    # As mathematics, \frac without its arguments would have stopped the figure.
    assert "setting1_seed0_symbol_maps" in page.figures()


@pytest.mark.slow
@pytest.mark.figures
def test_a_browser_decodes_every_figure_and_runs_no_name(workdir, tmp_path, missing):
    def own(axes, results):
        """<img src=x onerror="document.title='ran'">"""
        axes.plot([row["topsim"] for row in results.rows])

    workdir = shutil.copytree(workdir, tmp_path / "sweep")
    emjax.report(workdir, plot="topsim:attention", figures={NAMES[0]: own})
    figures = {path.stem for path in workdir.glob("report/*.png")}
    assert len(figures) == 9
    seen = seen_in_browser(workdir / "report.html", tmp_path, missing)
    assert seen == ("emjax report", 0, "rgb(251, 231, 181)", figures)


def test_an_unfinished_sweep_shows_its_curves(tmp_path):
    page = page_of(fabricate(tmp_path, seeds=range(2), finished=False, **GAME))
    assert page.figures() == ["curves"]
    assert any(text.startswith("Unfinished: 2 ") for text in page.texts)


def test_sweeps_join_their_seeds_but_never_count_a_seed_twice(tmp_path):
    a, b, c = (
        fabricate(tmp_path / name / "run", seeds=range(first, first + 1), attention="none", **GAME)
        for name, first in (("a", 0), ("b", 1), ("c", 0))
    )
    page = page_of(a, b, a, seed=1)
    assert [row[0] for row in table(a, "summary")] == ["runs", "2"]
    assert page.figures()[-1] == "setting0_seed1_language"
    assert not any("Unfinished" in text or str(tmp_path) in text for text in page.texts)
    page_of(a, c)
    assert [row[:2] for row in table(a, "summary")[1:]] == [["a/run", "1"], ["c/run", "1"]]
    assert table(a, "comparisons")[1][3:] == ["1 and 1", "+0.000", "-", "-", "-", "-"]
    assert not (c / "report.html").exists()


def test_a_setting_with_no_neighbour_is_compared_with_all_the_others(tmp_path):
    near = fabricate(tmp_path / "near", seeds=range(2), noise=[0.1, 0.2], **GAME, attention="none")
    far = fabricate(tmp_path / "far", seeds=range(2), noise=0.3, width=8, **GAME, attention="none")
    emjax.report(near, far, compare="topsim", languages=0)
    pairs = [[cell[:9] for cell in row[1:3]] for row in table(near, "comparisons")[1:]]
    assert pairs == [[f"noise=0.{a}", f"noise=0.{b}"] for a, b in ((1, 2), (1, 3), (2, 3))]


@pytest.mark.figures
def test_generations_are_compared_with_the_first_and_experiments_kept_apart(tmp_path):
    settings = {"attributes": 3, "values": 6, "steps": 500, "generations": 2}
    chain = fabricate(tmp_path / "chain", ILMSymbolic, range(3), **settings)
    other = fabricate(tmp_path / "other", seeds=range(1), finished=False, **GAME)
    figures = page_of(chain, other).figures()
    assert {"ilm_symbolic_generations", "ilm_symbolic_accuracy_and_topsim"} < set(figures)
    assert figures[-1] == "onehot_curves"
    row = table(chain, "ilm_symbolic_comparisons")[1]
    assert row[1:5] == ["all runs, generation 1", "all runs, generation 2", "3 paired", "+0.105"]
    listed = table(chain, "ilm_symbolic_setting0_seed0_language")
    assert listed[4:6] == [["0", "0", "3", "3 3 6"], ["0", "0", "4", "3 3 7 *"]]


def test_bad_arguments_and_damaged_files_are_named(tmp_path):
    with pytest.raises(emjax.Error, match="There is no sweep in"):
        emjax.report(tmp_path)
    fabricate(tmp_path, seeds=range(1), **GAME)
    with pytest.raises(emjax.Error, match="--seed=5 is in no sweep"):
        emjax.report(tmp_path, seed=5)
    (tmp_path / "trials/setting0_seed0_generation1.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(emjax.Error, match=r"seed0_generation1\.npz cannot be read"):
        emjax.report(tmp_path)


@pytest.mark.slow
def test_settings_with_other_seeds_get_welchs_test_on_all_of_them(tmp_path):
    few = fabricate(tmp_path / "few", seeds=range(2), **GAME, attention="none")
    many = fabricate(tmp_path / "many", seeds=range(6), **GAME, attention="both")
    emjax.report(few, many)
    row = table(few, "comparisons")[1]
    scores = ([score(0, seed) / 2 for seed in range(count)] for count in (2, 6))
    assert row[3] == "2 and 6"
    assert float(row[7]) == pytest.approx(stats.ttest_ind(*scores, equal_var=False).pvalue, 0.05)


@pytest.mark.slow
def test_a_file_that_is_not_given_is_a_value_like_any_other(tmp_path):
    fabricate(tmp_path, seeds=range(3), **GAME, init_from=",src", learning_rate=[0.1, 0.2])
    page = page_of(tmp_path, plot="gen_acc:init_from", languages=0)
    assert "plot_gen_acc_by_init_from" in page.figures()
    fresh, inherited = (
        [f"{x}, learning_rate={r}" for r in (0.1, 0.2)] for x in ("no init_from", "src")
    )
    pairs = {tuple(row[1:3]) for row in table(tmp_path, "comparisons")[1:]}
    assert pairs == {tuple(fresh), tuple(inherited), *zip(fresh, inherited, strict=True)}


@pytest.mark.slow
def test_a_reports_folder_holds_only_that_report(tmp_path):
    first, second = (
        fabricate(tmp_path / x, seeds=range(2), **GAME, attention=x) for x in ("none", "both")
    )
    assert "comparisons" in page_of(first, second).figures()
    (first / "report/mine.txt").write_text("Not emjax's.")
    names = page_of(first).figures()
    assert {path.stem for path in (first / "report").iterdir()} == set(names)
    assert "comparisons" not in names
    assert [path.name for path in (first / "earlier/report").iterdir()] == ["mine.txt"]
