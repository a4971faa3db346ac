"""What a user's class says with its settings and its names, and what its work directory keeps."""

import importlib.util
import json
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import emjax
from emjax import OneHot, extend
from emjax.store.loading import open_sweep
from tests.released.cases import STORED
from tests.released.programs import Blurred, Branching, Namesakes
from tests.support import TINY, read_csv, snapshot

GRU = TINY | {"arch": "gru"}
GRID = np.array(list(np.ndindex(4, 4)))
QUICK = {"arch": "gru", "width": 8, "candidates": 4, "eval_rounds": 4, "seeds": 1, "steps": 2}


def declaring(name, declared, base=OneHot):
    body = {name: declared, "__annotations__": {name: object}, "__module__": __name__}
    return dataclass(frozen=True, kw_only=True)(type("Declaring", (base,), body))


def test_a_plain_value_is_a_new_default_with_or_without_an_annotation():
    class Plain(OneHot):
        width, learning_rate, layers = 32, 1, 2

    @dataclass(frozen=True, kw_only=True)
    class Annotated(Plain):
        width: int = 16
        arch = "gru"

    assert (Plain().width, Plain(width=64).width, Plain().learning_rate) == (32, 64, 1.0)
    assert isinstance(Plain().learning_rate, float)
    assert Annotated().speaker() == emjax.agents.GRUSpeaker(16, 2, 16, layers=2)
    assert Annotated.specs()["width"].help == OneHot.specs()["width"].help
    assert Annotated.specs()["arch"].default == "gru"
    with pytest.raises(emjax.Error, match="--width=0 is too small"):
        Annotated(width=0)


def test_a_value_that_can_be_no_default_or_setting_is_named():
    with pytest.raises(
        emjax.Error, match=r"Declaring.arch is the default .* --arch=cnn is unknown"
    ):
        declaring("arch", "cnn")()
    with pytest.raises(emjax.Error, match=r"Declaring.fog needs = extend.setting"):
        declaring("fog", 0.1)()


@pytest.mark.parametrize("name", ["seed", "seeds", "data", "name", "workdir", "gen_acc", "phases"])
def test_a_setting_with_a_reserved_name_is_refused_when_the_class_is_defined(name):
    with pytest.raises(emjax.Error, match=f"cannot have a setting called `{name}`"):
        declaring(name, extend.setting(1, ""))


@pytest.mark.parametrize("default", [(1, 2), [1], None, np.zeros(2)], ids=str)
def test_a_setting_that_could_not_be_stored_is_refused_when_the_class_is_defined(default):
    with pytest.raises(emjax.Error, match="needs a whole number, a float, a bool or a string"):
        extend.setting(default, "")


@pytest.mark.parametrize("name", ["threshold", "noise"])
def test_a_setting_with_a_built_in_name_is_remarked_on(name, capsys):
    emjax.build(declaring(name, extend.setting(0.1, "")), **GRU)
    assert (
        f"`{name}`, which emjax has too, so it also acts as the built-in" in capsys.readouterr().err
    )


@dataclass(frozen=True, kw_only=True)
class Kinds(OneHot):
    switch: bool = extend.setting(np.True_, "")
    rate: float = extend.setting(np.float32(0.1), "")
    count: int = extend.setting(np.int64(3), "")
    flavour: str = extend.choice("sweet sour", "", default="sour")


@pytest.mark.slow
def test_bools_numpy_scalars_and_choices_sweep_and_open(tmp_path, monkeypatch, capsys):
    flags = [
        f"--{name}={x}" for name, x in (GRU | {"seeds": 1, "steps": 1, "workdir": tmp_path}).items()
    ]
    monkeypatch.setattr(sys, "argv", ["kinds", *flags, "--switch=true,false"])
    extend.main(Kinds)
    found = [
        [row[x] for x in ("switch", "rate", "count", "flavour")]
        for row in read_csv(tmp_path / "results.csv")
    ]
    assert found == [["False", "0.1", "3", "sour"], ["True", "0.1", "3", "sour"]]
    assert emjax.load(tmp_path, switch=np.False_).speaker([[0, 1]]).shape == (1, 2)
    for flag, message in {
        "--noswitch": "made with",
        "--switch=2": "neither true",
        "--flavour=x": "sweet, sour",
    }.items():
        monkeypatch.setattr(sys, "argv", ["kinds", *flags, flag])
        with pytest.raises(SystemExit):
            extend.main(Kinds)
        assert message in capsys.readouterr().err


def test_a_released_programs_own_names_keep_their_meaning(capsys):
    learner, _ = emjax.build(Namesakes, **GRU, layers=4)
    assert (learner.speaker.depth, learner.speaker.gain) == (4, pytest.approx(1.5))
    assert learner.listener == OneHot(**GRU).listener()
    assert (learner.dropout, set(learner.terms)) == (0, {"listener_loss", "speaker_loss"})
    said = capsys.readouterr().err
    assert all(f"the built-in --{x} stays off" in said for x in ("layers", "clip_norm", "schedule"))
    assert all(f"not as the hook {x}()" in said for x in ("channel", "terms", "split", "listener"))


def test_a_method_that_only_the_program_around_the_class_calls_is_its_own():
    class Tabulating(OneHot):
        def metrics(self, rows):
            return len(rows)

    assert Tabulating().metrics([1, 2]) == 2
    assert list(Tabulating().language_metrics()) == [
        "topsim",
        "posdis",
        "bosdis",
        "dictionary_score",
    ]


def own_game(meanings, arrays=None):
    class Own(extend.Referential):
        def meanings(self):
            return meanings

        def arrays(self):
            return arrays

    return Own


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    emjax.train(own_game(GRID, {"x": np.ones(3)}), **QUICK, workdir=folder)
    return folder


@pytest.mark.parametrize(
    ("meanings", "arrays", "method"),
    [
        (GRID[::-1], np.ones(3), "meanings"),
        (np.concatenate([GRID, GRID + 4]), np.ones(3), "meanings"),
        (GRID, np.zeros(3), "arrays"),
    ],
)
def test_other_data_is_refused_and_nothing_is_lost(trained, meanings, arrays, method):
    before = snapshot(trained)
    with pytest.raises(emjax.Error, match=rf"{method}\(\) gives other data now"):
        emjax.train(own_game(meanings, {"x": arrays}), **QUICK | {"steps": 4}, workdir=trained)
    assert snapshot(trained) == before
    assert emjax.load(trained).speaker(GRID).shape == (16, 2)  # It finds the class that made it.


def test_other_meanings_are_refused_in_a_released_work_directory_too(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent.parent / "released/options.zip") as archive:
        archive.extractall(tmp_path)
    body = {"name": "branching", "meanings": lambda self: GRID[::-1], "__module__": __name__}
    with pytest.raises(emjax.Error, match=r"meanings\(\) gives other data now"):
        emjax.train(
            type("Reversed", (Branching,), body),
            **STORED["branching"][1],
            workdir=tmp_path / "branching",
        )


PROGRAM = """
import emjax

class Twin(emjax.OneHot):
    def speaker(self):
        return emjax.agents.GRUSpeaker(8, 2, {width})
"""


def imported(path, monkeypatch, text=None):
    if text:
        path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    monkeypatch.setitem(sys.modules, path.stem, module := importlib.util.module_from_spec(spec))
    exec(compile(path.read_text(), str(path), "exec"), vars(module))
    return module.Twin


def test_two_classes_of_one_name_do_not_share_a_work_directory(tmp_path, monkeypatch, capsys):
    settings = GRU | {"seeds": 1, "steps": 2, "workdir": tmp_path / "run"}
    first = imported(tmp_path / "first.py", monkeypatch, PROGRAM.format(width=4))
    emjax.train(first, **settings)
    assert str(tmp_path) not in json.dumps(json.loads((tmp_path / "run/sweep.json").read_text()))
    second = imported(tmp_path / "second.py", monkeypatch, PROGRAM.format(width=6))
    with pytest.raises(emjax.Error, match="made by a class Twin in another file"):
        emjax.train(second, **settings)
    assert emjax.load(tmp_path / "run").speaker.module.width == 4
    with pytest.raises(
        emjax.Error, match=r"Twin\(OneHot\), and Other\(OneHot\) only has the same name"
    ):
        emjax.train(type("Other", (first,), {"name": "twin", "__module__": "first"}), **settings)

    moved = imported(shutil.copy(tmp_path / "first.py", tmp_path / "moved.py"), monkeypatch)
    assert emjax.train(moved, **settings).rows
    assert "has changed" not in capsys.readouterr().err


def test_a_class_that_gives_another_game_is_refused_and_the_first_is_loaded(tmp_path):
    def with_blur(blur):
        class Same(Branching):
            def game(self):
                return Blurred(blur)

        return Same

    emjax.train(with_blur(0.0), **QUICK, workdir=tmp_path)
    with pytest.raises(emjax.Error, match=r"game\(\) gives another game now"):
        emjax.train(with_blur(0.5), **QUICK, workdir=tmp_path)
    assert open_sweep(tmp_path)[2].points[0].game() == Blurred(0.0)


@pytest.mark.slow
def test_a_class_can_be_defined_again_as_in_a_notebook(tmp_path, capsys):
    def cell(width, more=""):
        exec(PROGRAM.format(width=width) + more, names := {"__name__": "notebook"})
        return names["Twin"]

    settings = GRU | {"seeds": 1, "workdir": tmp_path}
    emjax.train(cell(4), **settings, steps=2)
    assert emjax.train(cell(4), **settings, steps=3).rows[0]["steps"] == 3
    assert "has changed" not in capsys.readouterr().err
    with pytest.raises(emjax.Error, match=r"made by a class Twin without its own terms\(\)"):
        emjax.train(cell(4, "    def terms(self): return {}"), **settings, steps=4)
    with pytest.raises(emjax.Error, match="is whole, but was made by other code: its learner"):
        emjax.train(cell(6), **settings, steps=4)
    assert "The code of Twin has changed" in capsys.readouterr().err
    again = cell(4)
    with pytest.warns(UserWarning, match="unfinished"):
        assert emjax.load(tmp_path).speaker.module.width == 4
    assert emjax.train(again, **settings, steps=4).rows[0]["steps"] == 4
