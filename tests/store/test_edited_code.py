"""A sweep resumes if training computes what it did, and is refused if it does not."""

import importlib.util
import json
import shutil
import sys

import numpy as np
import pytest

import emjax
from emjax import OneHot
from emjax.authoring.experiment import DEFINED
from tests.support import PLAIN, read_csv, slow, snapshot

SETTINGS = PLAIN | {"seeds": 1, "steps": 4, "eval_every": 2}
HELPER = """
WEIGHT = 0.5

def spread(logits):
    return WEIGHT * logits.var()

def first_symbols(language):
    return len(set(language.messages[:, 0].tolist())) + 100
"""
PROGRAM = '''
import numpy as np

import emjax
import helper

POWER = 2
with open("offset.txt") as file:
    OFFSET = float(file.read())

def scaled(factor):
    return lambda played: factor * played.loss.mean()

class Idea(emjax.OneHot):
    """A docstring."""

    def terms(self):
        def cost(played):
            return (helper.spread(played.turns[0].logits) + OFFSET) ** POWER
        return super().terms() | {"cost": cost, "more": scaled(0.25)}

    def speaker(self):
        return super().speaker()

    def curves(self):
        return {"level": lambda played: 1.0}

    def scores(self):
        return {"age": lambda learner, key, state, data: state.steps * 1.0}

    def metrics(self):
        return {"firsts": helper.first_symbols}

    def plot_it(self):
        return "a line"
'''
# Each changes one text of the three files.
EDITS = {
    "method": ("+ OFFSET) ** POWER", "- OFFSET) ** POWER"),
    "helper": ("logits.var()", "logits.std()"),
    "helpers_constant": ("WEIGHT = 0.5", "WEIGHT = 0.6"),
    "constant": ("POWER = 2", "POWER = 3"),
    "closure": ("scaled(0.25)", "scaled(0.5)"),
    "data": ("0.125", "0.25"),
    "removed_hook": ("def terms(self)", "def _terms(self)"),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    with pytest.MonkeyPatch.context() as patch:
        emjax.train(imported(folder, patch), **SETTINGS, workdir="run")
    return folder / "run"


@pytest.fixture
def edited(finished, tmp_path, monkeypatch):
    """Gives the class after some edits, in another folder, which has a copy of the sweep."""
    shutil.copytree(finished, tmp_path / "run")
    monkeypatch.setitem(DEFINED, "idea", [])
    return lambda *edits: imported(tmp_path, monkeypatch, *edits)


def imported(folder, patch, *edits):
    texts = {"offset.txt": "0.125", "helper.py": HELPER, "idea.py": PROGRAM}
    for old, new in edits:
        (name,) = (name for name, text in texts.items() if old in text)
        texts[name] = texts[name].replace(old, new)
    patch.chdir(folder)
    for name, text in texts.items():
        (path := folder / name).write_text(text)
        if path.suffix == ".py":
            spec = importlib.util.spec_from_file_location(path.stem, path)
            patch.setitem(sys.modules, path.stem, module := importlib.util.module_from_spec(spec))
            exec(compile(text, str(path), "exec"), vars(module))
    return module.Idea


def train(experiment, **changes):
    return emjax.train(experiment, **SETTINGS | changes, workdir="run")


def upgrade(monkeypatch):
    """Makes emjax another version, which traces the same program differently."""
    from emjax.store import fingerprints, workdir

    versions = fingerprints.library_versions() | {"emjax": "9.0.0"}
    monkeypatch.setattr(fingerprints, "library_versions", lambda: versions)
    monkeypatch.setattr(workdir, "__version__", "9.0.0")
    reaches = emjax.learners.learner.reaches
    monkeypatch.setattr(emjax.learners.learner, "reaches", lambda *x: reaches(*x) | False)


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_a_change_to_training_is_refused_and_nothing_is_lost(edited, tmp_path, edit):
    before = snapshot(tmp_path / "run")
    for more in ({}, {"steps": 6, "seeds": 2}):
        with pytest.raises(emjax.Error, match=r"other code.*terms\(\).*--restart"):
            train(edited(EDITS[edit]), **more)
    assert snapshot(tmp_path / "run") == before


@pytest.mark.parametrize("edit", EDITS)
def test_it_is_refused_across_an_upgrade_too(edited, monkeypatch, edit):
    upgrade(monkeypatch)
    with pytest.raises(emjax.Error, match=r"other code.*terms\(\).*--restart"):
        train(edited(EDITS[edit]))


HARMLESS = (
    ("POWER = 2", "# A comment.\n\nPOWER = 2  # Another."),
    ("A docstring.", "Another docstring."),
    ("a line", "a bar"),
    ("import numpy as np", "import numpy as np\nCOLOUR = 'red'"),
)


def test_what_training_never_sees_is_no_change(edited, finished):
    rewritten = ("factor * played.loss.mean()", "(lambda x: factor * x)(played.loss.mean())")
    (row,) = train(edited(*HARMLESS, rewritten)).rows
    assert str(row["train_acc"]) == read_csv(finished / "results.csv")[0]["train_acc"]
    assert row["emjax_version"] == emjax.__version__


@pytest.mark.slow
def test_an_upgrade_resumes_and_the_results_name_each_runs_versions(edited, monkeypatch):
    upgrade(monkeypatch)
    experiment, before = edited(*HARMLESS), emjax.__version__
    assert [x["emjax_version"] for x in train(experiment, seeds=2).rows] == [before, "9.0.0"]
    longer = train(experiment, seeds=2, steps=6)
    assert [x["emjax_version"] for x in longer.rows] == [f"{before} and 9.0.0", "9.0.0"]
    assert {x["level"] for x in longer.curves} == {1.0}


@pytest.mark.slow
def test_an_edit_of_emjax_itself_is_refused(tmp_path, monkeypatch):
    emjax.train(OneHot, **SETTINGS, workdir=tmp_path)
    loss = emjax.losses.choice_loss
    monkeypatch.setattr(emjax.losses, "choice_loss", lambda *x: 2 * loss(*x))
    with pytest.raises(emjax.Error, match="trained by other code"):
        emjax.train(OneHot, **SETTINGS, workdir=tmp_path)


@pytest.mark.slow
def test_restart_trains_afresh_and_keeps_the_old_runs(edited, finished, tmp_path):
    (tmp_path / "run/notes.txt").write_text("mine")
    experiment = edited(EDITS["constant"])
    before = snapshot(tmp_path / "run")
    assert not train(experiment, restart=True, dry_run=True).rows
    assert snapshot(tmp_path / "run") == before

    restarted = train(experiment, restart=True)
    fresh = emjax.train(experiment, **SETTINGS, workdir="fresh")
    assert restarted.curves == fresh.curves != emjax.Results.of("run/earlier/1").curves
    for path, content in snapshot(finished).items():
        if path.name != ".emjax-lock":
            assert (tmp_path / "run/earlier/1" / path.relative_to(finished)).read_bytes() == content
    assert (tmp_path / "run/notes.txt").read_text() == "mine"
    assert train(experiment).curves == fresh.curves
    assert emjax.load("run/earlier/1").speaker([[0, 1]]).shape == (1, 2)

    assert train(experiment, restart=True, width=4).rows[0]["width"] == 4
    assert emjax.Results.of("run/earlier/2").curves == fresh.curves


@pytest.mark.slow
def test_runs_of_other_code_are_not_averaged_as_more_seeds(edited):
    emjax.train(edited(EDITS["constant"]), **SETTINGS, first_seed=1, workdir="other")
    assert [row["sweep"] for row in emjax.Results.of("run", "other").rows] == ["run", "other"]


@pytest.mark.slow
def test_an_edited_metric_or_score_is_measured_again_and_a_curve_starts_anew(edited, finished):
    (old,) = read_csv(finished / "results.csv")
    new_metric = (
        '{"firsts": h',
        '{"topsim": lambda language: 7, "added": lambda x: x.meanings.ndim, "firsts": h',
    )
    experiment = edited(("+ 100", "+ 200"), ("steps * 1.0", "steps * 10.0"), new_metric)
    (row,) = train(experiment).rows
    assert (row["firsts"], row["age"]) == (float(old["firsts"]) + 100, 40)
    assert (row["topsim"], row["added"], str(row["gen_acc"])) == (7, 2, old["gen_acc"])

    results = train(edited(("played: 1.0", "played: 2.0")), steps=6)
    assert [x.get("level") for x in results.curves] == [None, None, 2.0]
    assert [x["level"] for x in read_csv("run/curves.csv")] == ["", "", "2.0"]
    assert results.rows[0]["topsim"] != 7


@pytest.mark.parametrize("steps", [slow(3)])
def test_a_point_of_a_curve_never_mixes_two_codes(edited, steps):
    train(edited(), restart=True, steps=steps)
    curves = train(edited(("played: 1.0", "played: 2.0")), steps=6).curves
    np.testing.assert_equal([x.get("level") for x in curves], [None, np.nan, 2.0])


def test_weights_are_not_loaded_into_other_agents(edited):
    other = ("return super().speaker()", "return super().speaker().clone(message_length=3)")
    edited(other)
    with pytest.raises(emjax.Error, match=r"other code.*speaker\(\)"):
        emjax.load("run")
    assert emjax.Results.of("run").rows
    edited(("return super().speaker()", "speaker = super().speaker()\n        return speaker"))
    assert emjax.load("run").speaker([[0, 1]]).shape == (1, 2)


@pytest.mark.slow
def test_a_notebook_may_define_its_class_again(tmp_path):
    def cell(weight):
        text = (
            "import emjax\nclass Cell(emjax.OneHot):\n    def terms(self):\n"
            "        return super().terms() | {'own': lambda x: WEIGHT * x.loss.mean()}"
        )
        exec(text, names := {"__name__": "notebook", "WEIGHT": weight})
        return names["Cell"]

    emjax.train(cell(1), **SETTINGS, workdir=tmp_path)
    assert emjax.train(cell(1), **SETTINGS | {"steps": 6}, workdir=tmp_path).rows[0]["steps"] == 6
    with pytest.raises(emjax.Error, match="--restart"):
        emjax.train(cell(2), **SETTINGS | {"steps": 6}, workdir=tmp_path)


def test_the_manifest_gives_away_no_path_and_no_code(finished):
    text = json.dumps(json.loads((finished / "sweep.json").read_text()))
    assert not any(secret in text for secret in (str(finished.parent), "POWER", "helper"))
