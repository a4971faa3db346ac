"""emjax deletes no good checkpoint for a bad one, and replaces no file of a user's."""

import numpy as np
import orbax.checkpoint as ocp
import pytest
from matplotlib.figure import Figure

import emjax
from tests.reporting.test_report import GAME, fabricate
from tests.support import Toy, outputs, read_csv, snapshot

MINE = "meaning,message\nred,1 2\n"


def test_a_checkpoint_that_is_not_whole_takes_the_place_of_none(tmp_path, monkeypatch):
    settings = {"seeds": 1, "checkpoint_every": 10}
    emjax.train(Toy, **settings, steps=20, workdir=tmp_path / "run")
    before, save = snapshot(tmp_path / "run/groups/0/checkpoints"), ocp.Checkpointer.save

    def with_other_numbers(self, path, arrays):
        save(self, path, {name: np.zeros_like(x) for name, x in arrays.items()})

    with monkeypatch.context() as patch:
        patch.setattr(ocp.Checkpointer, "save", with_other_numbers)
        with pytest.raises(emjax.Error, match="phase0_step30 was not written whole"):
            emjax.train(Toy, **settings, steps=50, workdir=tmp_path / "run")
    assert snapshot(tmp_path / "run/groups/0/checkpoints") == before
    for name in ("run", "direct"):
        emjax.train(Toy, **settings, steps=50, workdir=tmp_path / name)
    assert outputs(tmp_path / "run") == outputs(tmp_path / "direct")


def test_saving_and_resuming_log_no_warning(tmp_path, caplog):
    with caplog.at_level("WARNING", logger="absl"):
        for steps in (10, 20):
            emjax.train(Toy, seeds=1, steps=steps, workdir=tmp_path)
    assert caplog.messages == []


def figure_of(height):
    (figure := Figure()).add_subplot().plot([0], [height])
    return figure


def test_a_figures_numbers_replace_only_those_of_an_earlier_figure(tmp_path):
    own = [tmp_path / name for name in ("language.csv", "language.pdf.partial")]
    for path in own:
        path.write_text(MINE)
    for name in ("language", "other"):
        for height in (3, 5):
            emjax.save_figure(figure_of(height), tmp_path / f"{name}.pdf")
    assert [path.read_text() for path in own] == [MINE, MINE]
    tables = {path.name: read_csv(path)[0].get("y") for path in tmp_path.glob("*.csv")}
    assert tables == {"language.csv": None, "language_1.csv": "5", "other.csv": "5"}


def test_a_report_moves_a_users_files_that_have_its_own_names(tmp_path):
    fabricate(tmp_path, seeds=range(2), attention="none", **GAME)
    (tmp_path / "report").mkdir()
    names = "report.html", "report/summary.csv"
    for name in names:
        (tmp_path / name).write_text(MINE)
    for _ in range(2):
        emjax.report(tmp_path)
    assert snapshot(tmp_path / "earlier") == {
        tmp_path / "earlier" / x: MINE.encode() for x in names
    }
    assert read_csv(tmp_path / "report/summary.csv")[0]["runs"] == "2"
