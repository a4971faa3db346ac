"""A user's text stays text: in a spreadsheet, in a terminal and in a path."""

import sys
from dataclasses import dataclass

import pytest

import emjax
from emjax import extend
from emjax.api.interpreting import interpret
from tests.support import PLAIN, read_csv

NOTES = ["=1+1", "@SUM(A1)", "\x1b[31mred", "-0.5"]


@dataclass(frozen=True, kw_only=True)
class Noted(emjax.OneHot):
    note: str = extend.setting("plain", "")


@pytest.mark.slow
@pytest.mark.figures
def test_in_every_file_and_in_the_terminal(tmp_path, monkeypatch, capsys):
    flags = PLAIN | {"seeds": 1, "steps": 2, "note": ",".join(NOTES)}
    words = [f"--{name}={value}" for name, value in flags.items()]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["noted", *words, "--tensorboard", "--plot=gen_acc:note"])
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    extend.main(Noted)

    assert "\x1b" not in "".join(capsys.readouterr())
    (workdir,) = tmp_path.glob("runs/*")
    written = {row["note"] for row in read_csv(workdir / "results.csv")}
    assert written == {"'=1+1", "'@SUM(A1)", r"\x1b[31mred", "-0.5"}
    for path in workdir.rglob("*"):
        assert "\x1b" not in str(path)
        assert path.is_dir() or b"\x1b[31m" not in path.read_bytes(), path
    results = emjax.Results.of(workdir)
    assert {row["note"] for row in results.rows} == set(NOTES)
    assert "\x1b" not in results.to_latex() + results.to_markdown() + results._repr_html_()


def test_in_a_refusal_and_in_the_default_folder():
    with pytest.raises(emjax.Error) as refusal:
        emjax.train(Noted, arch="\x1b[2J")
    assert r"--arch=\x1b[2J is unknown" in str(refusal.value)
    sweep = interpret(Noted, None, {"note": "/../../../elsewhere"})
    assert ".." not in sweep.default_workdir().parts
