"""From sweeps to a paper: choosing, comparing classes, tables, figures and cross-play."""

import itertools
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import emjax
from emjax import extend
from emjax.reporting.crossing import Side, _renamings
from tests.reporting.browser import seen_in_browser
from tests.support import read_csv

pytestmark = pytest.mark.slow

GAME = {"arch": "linear", "attention": "none", "values": 6, "candidates": 2, "vocab_size": 3}
GAME |= {"width": 16, "link": "gumbel", "eval_every": 20, "seeds": 3, "validation_fraction": 0.25}
NOTE = "50% a_b & <i>$x$</i>|"


@dataclass(frozen=True, kw_only=True)
class Idea(emjax.OneHot):
    note: str = extend.choice([NOTE, "plain"], "")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The baseline has been resumed and has grown."""
    folder, rates = tmp_path_factory.mktemp("paper"), [0.001, 0.03]
    first = GAME | {"seeds": 2, "learning_rate": 0.03, "steps": 20, "measure_every": 20}
    emjax.train(emjax.OneHot, **first, workdir=folder / "stock")
    later = first | {"seeds": 3, "learning_rate": rates, "steps": 60}
    emjax.train(emjax.OneHot, **later, workdir=folder / "stock")
    emjax.train(
        Idea, **later | {"learning_rate": 0.01}, note=[NOTE, "plain"], workdir=folder / "mine"
    )
    return folder


@pytest.fixture(scope="module")
def both(folder):
    return emjax.Results.of(folder / "mine", folder / "stock")


def values(results, column, **where):
    return [row[column] for row in results.where(**where).rows]


def test_the_best_setting_has_the_best_validation_mean(both):
    table = both.to_dataframe().query("experiment == 'onehot'")
    rate = table.groupby("learning_rate").val_acc.mean().idxmax()
    best = both.best(within="experiment").where(experiment="onehot")
    assert best.settings == [{"experiment": "onehot", "learning_rate": rate}]
    assert values(best, "gen_acc") == list(table[table.learning_rate == rate].gen_acc)
    assert both.where(experiment="onehot").best(lowest=True).settings != best.settings
    # The test figures have no say, and a diverged run counts against its setting.
    stock = both.where(experiment="onehot")
    flipped = [row | {"gen_acc": -row["gen_acc"]} for row in stock.rows]
    assert replace(stock, rows=flipped).best().settings == best.settings
    scores = iter([0.9, np.nan, np.nan, 0.8, 0.8, 0.1])
    rows = [row | {"val_acc": next(scores)} for row in stock.rows]
    assert replace(stock, rows=rows).best().rows == rows[3:]
    with pytest.raises(emjax.Error, match="--validation_fraction"):
        replace(stock, rows=[row | {"val_acc": None} for row in rows]).best()


def test_classes_pair_by_seed_only_where_their_splits_are_the_same(both, folder):
    stock, mine = {"experiment": "onehot", "learning_rate": 0.001}, {"note": "plain"}
    found = both.difference("gen_acc", stock, mine)
    a, b = (values(both, "gen_acc", **x) for x in (stock, mine))
    test = stats.ttest_rel(b, a)
    assert (found.paired, found.seeds) == (True, "3 paired")
    expected = np.mean(b) - np.mean(a), *test.confidence_interval(), test.pvalue
    assert (found.difference, found.low, found.high, found.p) == pytest.approx(expected)
    with pytest.raises(emjax.Error, match="picks 2 settings"):
        both.difference("gen_acc", {"experiment": "onehot"}, mine)

    other = GAME | {"holdout_fraction": 0.4, "steps": 20, "workdir": folder / "other"}
    c = values(emjax.train(Idea, **other, note="plain"), "gen_acc")
    found = emjax.Results.of(folder / "stock", folder / "other").difference("gen_acc", stock, mine)
    assert (found.paired, found.seeds) == (False, "3 and 3, not paired: their splits differ")
    assert found.p == pytest.approx(stats.ttest_ind(c, a, equal_var=False).pvalue)


def test_a_papers_table_has_means_intervals_and_seeds_and_keeps_text_as_text(both, tmp_path):
    latex = both.to_latex(tmp_path / "table.tex", ["gen_acc"])
    markdown = both.to_markdown(columns="gen_acc")
    scores = values(both, "gen_acc", note=NOTE)
    mean, half = np.mean(scores), stats.sem(scores) * stats.t.ppf(0.975, 2)
    text = r"50\% a\_b \& \textless{}i\textgreater{}\$x\$\textless{}/i\textgreater{}\textbar{}"
    assert rf"idea & {text} & 0.01 & 3 & {mean:.3f} $\pm$ {half:.3f} \\" in latex
    assert (tmp_path / "table.tex").read_text() == latex
    assert r"50% a_b \& \<i\>\$x\$\</i\>\|" in markdown
    assert f"{mean:.3f} ± {half:.3f}" in markdown


@pytest.mark.figures
def test_a_saved_figure_has_its_numbers(both, tmp_path):
    stock = both.where(experiment="onehot")
    emjax.save_figure(emjax.plot(stock, "gen_acc", "learning_rate"), tmp_path / "rates.svg")
    assert "<svg" in (tmp_path / "rates.svg").read_text()
    marks, scores = read_csv(tmp_path / "rates.csv"), values(stock, "gen_acc", learning_rate=0.03)
    (mean,) = (x for x in marks if (x["mark"], x["x"]) == ("mean", "0.03"))
    interval = stats.t.interval(0.95, 2, np.mean(scores), stats.sem(scores))
    assert [float(mean[x]) for x in ("y", "low", "high")] == pytest.approx(
        [np.mean(scores), *interval]
    )
    points = [float(x["y"]) for x in marks if (x["mark"], x["x"]) == ("point", "0.03")]
    assert points == pytest.approx(scores)


def test_cross_play_equals_brute_force(folder):
    workdir, objects = folder / "stock", np.array(list(np.ndindex(6, 6)))
    rows = emjax.Results.of(workdir).where(learning_rate=0.03).rows
    names = [row["run"] for row in rows]
    agents = [emjax.load(workdir, seed=row["seed"], learning_rate=0.03) for row in rows]

    def accuracy(speaker, listener, order=(0, 1, 2)):
        scores = np.array(
            listener.apply(listener.params, np.take(order, speaker(objects)), objects)
        )
        return np.mean((np.diag(scores)[:, None] > scores)[~np.eye(36, dtype=bool)])

    plain, renamed = (emjax.cross_play(workdir, runs=names, relabel=x) for x in (False, True))
    assert list(plain.index) == list(plain.columns) == names
    assert "all the objects" in str(plain)
    for (a, (speaker, _)), (b, (_, listener)) in itertools.product(enumerate(agents), repeat=2):
        each = [accuracy(speaker, listener, x) for x in itertools.permutations(range(3))]
        assert (plain.iloc[a, b], renamed.iloc[a, b]) == pytest.approx(
            (each[0], max(each)), abs=1e-4
        )
    held = emjax.cross_play(workdir, runs=names, objects="held_out")
    np.testing.assert_allclose(np.diag(held), [row["gen_acc"] for row in rows], atol=1e-5)


def test_one_language_in_other_letters_is_found_among_many_symbols():
    rng = np.random.default_rng(0)
    said, orders = rng.integers(12, size=(200, 2)), np.array([rng.permutation(12) for _ in "ab"])
    cast = SimpleNamespace(channel=emjax.channels.Sampled())
    ours = Side(np.arange(len(said)), said, 12, cast, None, None)
    for relabel, renaming in ((True, orders[[0, 0]]), ("places", orders)):
        theirs = ours._replace(messages=renaming[[0, 1], said])
        assert any(np.array_equal(x, renaming) for x in _renamings(ours, theirs, relabel))


def test_one_report_compares_the_classes_without_importing_them(both, folder, tmp_path, missing):
    command = [sys.executable, "-m", "experiments.report", folder / "stock", folder / "mine"]
    subprocess.run([*command, "--cross_play", "--languages=1"], check=True)
    page, files = (folder / "stock/report.html").read_text("utf-8"), folder / "stock/report"
    assert "There is no cross-play for mine" in page
    assert {row["Seeds"] for row in read_csv(files / "comparisons.csv")} == {"3 paired"}
    best = [(x["experiment"], float(x["learning_rate"])) for x in read_csv(files / "best.csv")]
    assert best == [
        (x["experiment"], x["learning_rate"]) for x in both.best(within="experiment").settings
    ]
    pictures = re.findall(r'<figure id="([^"]+)">\s*<img', page)
    assert {"cross_play", "language_curves"} <= set(pictures)
    _, scripts, _, drawn = seen_in_browser(folder / "stock/report.html", tmp_path, missing)
    assert (scripts, drawn) == (0, set(pictures))
    assert all(
        read_csv(files / f"{name}.csv") and (files / f"{name}.pdf").exists() for name in pictures
    )
    cells = {
        (x["y"], x["x"]): x["value"]
        for x in read_csv(files / "cross_play.csv")
        if x["panel"] == "As sent"
    }
    matrix = emjax.cross_play(folder / "stock")
    assert {pair: float(x) for pair, x in cells.items()} == pytest.approx(matrix.stack().to_dict())
