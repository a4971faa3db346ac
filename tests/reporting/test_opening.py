"""What a newcomer sees first in a report: its finding, the chance line, and short tables."""

import re

import jax
import numpy as np
import pytest
from scipy import stats

import emjax
from emjax.store.workdir import Workdir
from emjax.sweep.grid import Run
from examples.concepts import Concepts
from examples.dialogue import Dialogue
from examples.eavesdropper import Eavesdropper
from tests.reporting.test_report import GAME, fabricate, page_of, score, table
from tests.support import built_from, read_csv


def finding(workdir):
    page = emjax.report(workdir).read_text("utf-8")
    return re.search(r'<p class="finding">(.*?)</p>', page.partition("<body>")[2][:600])[1]


def with_chance(workdir, settings):
    for setting in range(settings):
        outcome = Workdir(workdir).outcome(Run(setting, 0), 1)
        outcome.write_trials(emjax.Language(None, None, None, {"chance": np.float32(0.5)}))
    return workdir


def test_the_finding_names_the_best_and_the_worst_and_says_what_the_seeds_can_show(tmp_path):
    noise = {"attention": "none", "noise": [0, 0.1, 0.2]}
    many = finding(with_chance(fabricate(tmp_path / "a", seeds=range(4), **GAME, **noise), 3))
    values = [score(2, seed) / 2 for seed in range(4)]
    best = f"{np.mean(values):.3f} ± {stats.t.ppf(0.975, 3) * stats.sem(values):.3f}"
    assert many.startswith(f"Accuracy on unseen objects is highest with noise=0.2 ({best}) and")
    assert "lowest with noise=0.0" in many
    assert "guessing would score 0.5. That difference is significant at 0.05, allowing" in many
    assert "One seed cannot show" in finding(
        fabricate(tmp_path / "b", seeds=range(1), **GAME, **noise)
    )
    alone = finding(fabricate(tmp_path / "c", seeds=range(1), **GAME))
    assert re.fullmatch(r"Accuracy on unseen objects is 0.100, over 1 seed\.", alone)


def test_accuracies_have_a_line_for_chance_and_learning_curves_can_be_plotted(tmp_path):
    with_chance(fabricate(tmp_path, seeds=range(3), **GAME, attention="none", noise=[0, 0.1]), 2)
    emjax.report(tmp_path, plot="gen_acc:step,topsim:noise")

    def chances(name, axis):
        marks = read_csv(tmp_path / f"report/{name}.csv")
        return {(x[f"{axis}_axis"], x[axis]) for x in marks if x["series"] == "chance"}

    held_out = {("Accuracy on unseen objects", "0.5")}
    both = held_out | {("Training accuracy", "0.5")}
    assert chances("curves", "y") == chances("scores", "x") == both
    assert chances("plot_gen_acc_by_step", "y") == held_out
    assert not chances("plot_topsim_by_noise", "y")

    results = emjax.Results.of(tmp_path)
    (line,) = emjax.plot(results.where(noise=0.1, seed=2), "gen_acc", "step").axes[0].lines
    np.testing.assert_allclose(line.get_xydata(), [[x, score(1, 2) / 2] for x in (250, 500)])
    with pytest.raises(emjax.Error, match=r"no learning curve\. These have: train_acc, gen_acc"):
        emjax.plot(results, "posdis", "step")


@pytest.mark.parametrize(
    ("experiment", "settings", "expected"),
    [
        (emjax.OneHot, {"candidates": 5}, 1 / 5),
        (emjax.ReconstructionGame, {"values": 3}, 1 / 3),
        (Dialogue, {}, 1 / 2),
        (Eavesdropper, {}, 1 / 4),
        (Concepts, {}, None),
    ],
)
def test_a_game_says_what_guessing_scores_only_if_it_knows(experiment, settings, expected):
    learner, data = built_from(experiment, width=4, **settings)
    state, found = jax.eval_shape(learner.init, jax.random.key(0), data), []
    jax.eval_shape(lambda state: found.append(learner.language(state, data).trials), state)
    assert found[0].get("chance") == pytest.approx(expected)


def test_a_long_table_is_folded_and_a_searchs_floats_are_rounded_but_in_its_csv(tmp_path):
    rates = np.random.default_rng(0).uniform(1e-4, 1e-3, 17).tolist()
    fabricate(tmp_path, seeds=range(1), **GAME, attention="none", learning_rate=rates)
    page = page_of(tmp_path, languages=0)
    assert "Show its 17 rows" in page.texts
    for text in (page.texts, str(emjax.Results.of(tmp_path)).split()):
        assert f"{rates[0]:.4g}" in text
        assert not any(repr(rates[0]) in x for x in text)
    assert sorted(float(row[0]) for row in table(tmp_path, "summary")[1:]) == sorted(rates)


def test_settings_that_round_alike_stay_apart_in_figures_and_comparisons(tmp_path):
    rates = [0.00123411111, 0.00123422222]
    fabricate(tmp_path, seeds=range(2), **GAME, attention="both", learning_rate=rates)
    axes = emjax.plot(tmp_path, "gen_acc", "seed").axes[0]
    assert [text.get_text().strip() for text in axes.get_legend().texts] == list(map(str, rates))

    emjax.report(tmp_path, languages=0)
    names = {f"learning_rate={rate}" for rate in rates}
    assert set(table(tmp_path, "comparisons")[1][1:3]) == names
    for figure, part in (("curves", "series"), ("attention_weights", "panel")):
        assert names <= {mark[part] for mark in read_csv(tmp_path / f"report/{figure}.csv")}
