"""The examples get everything from the public API alone."""

import ast
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest

import emjax
from emjax import extend
from examples.clocks import Clock, Clocks
from examples.slot_speaker import Slots
from tests.support import TINY, read_csv

FOLDER = Path(__file__).parent.parent / "examples"
LEARNING = {
    "learning_rate": 2e-3,
    "baseline": "batch_mean",
    "width": 32,
    "arch": "lstm",
    "seeds": 2,
}


@pytest.mark.parametrize("name", ["clocks.py", "slot_speaker.py"])
def test_an_example_is_short_and_imports_nothing_private(name):
    source = (FOLDER / name).read_text("utf-8")
    assert len(source.splitlines()) < 80
    imports = (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom))
    ours = {line for line in map(ast.unparse, imports) if "emjax" in line}
    assert ours <= {"import emjax", "from emjax import extend"}


@pytest.mark.slow
def test_a_new_game_sweeps_resumes_learns_and_reports(tmp_path):
    settings = LEARNING | {"eval_rounds": 200, "workdir": tmp_path, "wobble": 0.01}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    subprocess.run([sys.executable, FOLDER / "clocks.py", *flags, "--steps=100"], check=True)
    assert (tmp_path / "report/setting0_seed0_symbol_maps.png").exists()
    report = [sys.executable, "-m", "emjax", "report", tmp_path]
    assert "Run its own command" in subprocess.run(report, capture_output=True, text=True).stderr

    rows = emjax.train(Clocks, **settings, steps=2000).rows
    assert all(row["train_acc"] > 0.5 and row["topsim"] > 0.1 for row in rows)  # chance is 1/16
    assert {row["wobble"] for row in read_csv(tmp_path / "results.csv")} == {"0.01"}
    speaker, listener = emjax.load(tmp_path, seed=0)
    times, key = Clocks().meanings()[::9], jax.random.key(0)
    game = Clock(0)
    chosen = listener(speaker(game.speaker_view(key, times)), game.listener_view(key, times))
    assert np.mean(chosen == np.arange(8)) > 0.5


@pytest.mark.slow
def test_a_new_speaker_learns_across_its_own_setting_and_generations(tmp_path):
    chain = {"generations": 2, "steps": 1000, "supervised_steps": 200}
    rows = emjax.train(Slots, **TINY | LEARNING | chain, sharpness=4, workdir=tmp_path).rows
    assert all(row["train_acc"] > 0.75 for row in rows)  # chance is 0.25
    emjax.report(tmp_path)
    assert (tmp_path / "report/generations.png").exists()


def test_a_setting_that_a_game_or_speaker_holds_gives_each_value_its_own_compilation():
    from emjax.sweep.plan import _family_key

    assert _family_key(Clocks(wobble=0.1)) != _family_key(Clocks(wobble=0.2))
    assert _family_key(Slots(sharpness=1)) != _family_key(Slots(sharpness=2))
    assert _family_key(Clocks(learning_rate=0.1)) == _family_key(Clocks(learning_rate=0.2))


def test_common_slips_are_named():
    class Undecorated(Clocks):
        size: int = extend.setting(1, "")

    with pytest.raises(emjax.Error, match="Undecorated needs @dataclass"):
        emjax.train(Undecorated)
    with pytest.raises(emjax.Error, match="needs a `name` of its own"):
        type("Fashion", (Clocks,), {"__module__": __name__})

    @dataclass(frozen=True)
    class Flat(Clock):
        def listener_view(self, key, meanings):
            return meanings

    with pytest.raises(emjax.Error, match=r"listener_view must give \[n, parts, features\]"):
        type("Slip", (Clocks,), {"game": lambda self: Flat(0)})()
    with pytest.raises(emjax.Error, match=r"meanings\(\) must give whole numbers"):
        type("Slip", (Clocks,), {"meanings": lambda self: [[0.5]]})()
