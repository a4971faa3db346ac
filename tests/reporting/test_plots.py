"""Figures and comparisons that a user asks for."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import emjax
from emjax import extend
from tests.reporting.test_report import GAME, fabricate, page_of, score, table
from tests.support import TINY

NOISES = [0.01, 0.02, 0.4]


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    return fabricate(
        folder, seeds=range(3), **GAME, noise=NOISES, arch="lstm,gru", attention="none"
    )


def lines(figure):
    """Each series' points, and the half-widths of their intervals."""
    found = {}
    for bars in figure.axes[0].containers:
        line, _, (ranges,) = bars
        spreads = [np.ptp(segment[:, 1]) / 2 for segment in ranges.get_segments()]
        found[bars.get_label().strip()] = np.array(
            [line.get_xdata(), line.get_ydata(), spreads], float
        )
    return found


def test_a_number_gets_a_numeric_axis_and_the_other_settings_a_line_each(workdir):
    found = lines(emjax.plot(workdir, "gen_acc", "noise"))
    assert list(found) == ["lstm", "gru"]
    for index, (x, mean, spread) in enumerate(found["gru"].T):
        values = [score(3 + index, seed) / 2 for seed in range(3)]
        assert (x, mean) == pytest.approx((NOISES[index], np.mean(values)))
        assert spread == pytest.approx(stats.t.ppf(0.975, 2) * stats.sem(values))


def test_choices_get_names_and_two_results_a_point_for_each_run(workdir):
    results = emjax.Results.of(workdir)
    figure = emjax.plot(results, "topsim", "arch")
    assert [x.get_text() for x in figure.axes[0].get_xticklabels()] == ["lstm", "gru"]
    assert figure._repr_png_().startswith(b"\x89PNG")

    axes = Figure().subplots()
    assert emjax.plot(results.where(arch="gru"), "topsim", "gen_acc", axes) is axes.figure
    points = np.concatenate([x.get_offsets() for x in axes.collections])
    np.testing.assert_allclose(points[:, 0], [score(i, j) / 2 for i in (3, 4, 5) for j in range(3)])


@pytest.mark.figures
def test_the_report_has_the_plots_comparisons_and_figures_that_are_asked_for(workdir):
    def counts(axes, results):
        """Runs <b>by</b> seed."""
        axes.plot([len(results.where(seed=seed).rows) for seed in range(3)])
        assert axes.lines[0].get_ydata().tolist() == [6] * 3

    asked = {"plot": ["topsim:noise", "posdis:noise"], "compare": "train_acc"}
    page = page_of(workdir, **asked, figures={"../Counts": counts}, languages=0)
    assert page.figures()[2:5] == ["own____counts", "plot_topsim_by_noise", "plot_gen_acc_by_noise"]
    assert any("Runs <b>by</b> seed." in text for text in page.texts)
    assert "No run has a value for both posdis and noise." in page.texts
    assert {row[0] for row in table(workdir, "comparisons")[1:]} == {"Training accuracy"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plot": "topsim"}, "--plot=topsim must be COLUMN:SETTING"),
        ({"plot": "topsin:noise"}, "--plot=topsin:noise: 'topsin' is not a column"),
        ({"plot": "topsim:nose"}, "'nose' is not a setting or a column"),
        ({"compare": "noise"}, "--compare=noise: 'noise' is not a column"),
        ({"figures": [print]}, "figures must be a dict"),
        ({"plots": "a:b"}, "Did you mean --plot"),
    ],
)
def test_unknown_columns_are_named(workdir, options, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.report(workdir, **options)


@dataclass(frozen=True, kw_only=True)
class Counting(emjax.OneHot):
    bonus: float = extend.setting(0.0, "")

    def metrics(self):
        return {"mine": lambda language: self.bonus + language.messages.mean() / 100}

    def figures(self):
        return {"mine": lambda axes, results: emjax.plot(results, "mine", "bonus", axes)}


@pytest.mark.slow
def test_a_command_checks_its_report_first_and_ends_with_what_it_found(
    tmp_path, monkeypatch, capsys
):
    flags = [f"--{n}={x}" for n, x in (TINY | {"workdir": tmp_path / "run", "steps": 40}).items()]
    monkeypatch.setattr(sys, "argv", ["counting", *flags, "--compare=yours"])
    with pytest.raises(SystemExit):
        extend.main(Counting, bonus="1,2", compare="mine")
    assert "--compare=yours: 'yours' is not a column" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()

    more = ["--seeds=3", "--plot=mine:bonus", "--learning_rate=0.02"]
    monkeypatch.setattr(sys, "argv", ["counting", *flags, *more])
    extend.main(Counting, cases="bonus=1; bonus=2 noise=0.1", compare="mine")
    *_, verdict, differences, title, entries, path = capsys.readouterr().out.strip().split("\n\n")
    assert verdict.startswith("Significant at 0.05, with Holm's correction: 1 of 1 comparison.")
    assert differences.splitlines()[2].startswith("| mine ")
    assert title.startswith("From the dictionary of ")
    assert " = " in entries.splitlines()[2]
    assert path == f"Report: {tmp_path / 'run/report.html'}"
    assert all(
        (tmp_path / f"run/report/{x}.pdf").exists() for x in ("own_mine", "plot_mine_by_bonus")
    )


def test_a_settings_text_is_never_drawn_as_mathematics(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Noted(emjax.OneHot):
        note: str = extend.setting("", "")

    notes = [r"$\frac$", r"$\sqrt$", "_a"]
    fabricate(tmp_path, Noted, range(2), **GAME, note=notes, noise=[0.001, 0.5], attention="none")
    for against in ("note", "noise"):
        for axes in (None, Figure().subplots()):
            figure = emjax.plot(tmp_path, "topsim", against, axes)
            figure.draw_without_rendering()  # As mathematics, these would raise an error.
    assert [text.get_text().strip() for text in axes.get_legend().get_texts()] == notes
    assert axes.get_xscale() == "log"
