"""What a user's class says with its settings and its names, and what its work directory keeps."""

import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest

import emjax
from emjax import OneHot, extend
from emjax.api.opening import open_sweep
from emjax.support.settings import specs_of
from tests.catalog.support import subclass
from tests.released.cases import STORED
from tests.released.programs import Blurred, Branching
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
    assert specs_of(Annotated)["width"].help == specs_of(OneHot)["width"].help
    assert specs_of(Annotated)["arch"].default == "gru"
    with pytest.raises(emjax.Error, match="--width=0 is too small"):
        Annotated(width=0)


def test_a_value_that_can_be_no_default_or_setting_is_named():
    with pytest.raises(
        emjax.Error, match=r"Declaring.arch is the default .* --arch=cnn is unknown"
    ):
        declaring("arch", "cnn")()
    with pytest.raises(emjax.Error, match=r"Declaring.fog needs = extend.setting"):
        declaring("fog", 0.1)()


@pytest.mark.parametrize(
    "name",
    [
        "seed",
        "seeds",
        "check",
        "name",
        "workdir",
        "gen_acc",
        "phases",
        "terms",
        "callback",
        "cases",
        "step",
        "plot",
        "restart",
        "emjax_version",
    ],
)
def test_a_setting_with_a_reserved_name_is_refused_when_the_class_is_defined(name):
    with pytest.raises(emjax.Error, match=f"cannot have a setting called `{name}`"):
        declaring(name, extend.setting(1, ""))


@pytest.mark.parametrize("default", [(1, 2), [1], None, np.zeros(2)], ids=str)
def test_a_setting_that_could_not_be_stored_is_refused_when_the_class_is_defined(default):
    with pytest.raises(emjax.Error, match="needs a whole number, a float, a bool or a string"):
        extend.setting(default, "")


@pytest.mark.parametrize("name", ["threshold", "noise", "layers"])
def test_a_setting_with_a_built_in_name_is_refused(name):
    with pytest.raises(emjax.Error, match=rf"`{name}`, which emjax has too.*`own_{name}`"):
        declaring(name, extend.setting(0.1, ""))


@pytest.mark.slow
def test_an_assignment_is_a_new_default_even_if_a_method_reads_it():
    class Classes(OneHot):
        holdout = "classes"

        def curves(self):
            return {self.holdout: lambda played: played.loss.mean()}

    learner, data = emjax.build(Classes, **GRU)
    held = np.asarray(learner.init(jax.random.key(0), data).split.holdout.mask(16))
    assert {*GRID[held, 0]}.isdisjoint(GRID[~held, 0])


def test_a_method_with_a_hooks_name_is_the_hook_even_if_another_calls_it():
    class Calling(OneHot):
        def listener(self):
            return super().listener().clone(width=6)

        def speaker(self):
            return super().speaker().clone(width=2 * self.listener().width)

    learner, _ = emjax.build(Calling, **GRU)
    assert (learner.speaker.width, learner.listener.width) == (12, 6)


@pytest.mark.parametrize(
    ("name", "value", "meant"),
    [
        ("term", lambda self: {}, r"the method terms\(\)"),
        ("tranformation", lambda self, agent: None, r"the method transformation\(\)"),
        ("batchsize", 8, "the setting `batch_size`"),
        ("learning_rates", 0.1, "the setting `learning_rate`"),
        ("Widht", 8, "the setting `width`"),
        ("preset", {}, "`presets`"),
        ("seeds", 4, "--seeds"),
    ],
)
def test_a_near_miss_that_nothing_uses_is_refused_with_the_likely_name(name, value, meant):
    with pytest.raises(emjax.Error, match=f"Nothing uses Mine.{name}. Did you mean {meant}"):
        emjax.build(subclass(**{name: value}), **GRU)


def test_a_near_miss_in_a_game_is_refused():
    class Misspelt(Blurred):
        def listner_view(self, key, meanings):
            return 2 * self.speaker_view(key, meanings)

    with pytest.raises(emjax.Error, match=r"listner_view\. Did you mean `listener_view`"):
        emjax.build(subclass(game=lambda self: Misspelt(0.0)), **GRU)


def test_helpers_of_ones_own_work_whatever_they_are_called():
    class Helped(OneHot):
        level, _term, unrelated = 0.5, None, 3

        def metric(self, language):
            return self.level

        def metrics(self):
            return {"own": self.metric}

    emjax.build(Helped, **GRU)
    assert Helped(**GRU).metrics()["own"](None) == 0.5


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_class_that_gives_another_game_is_refused_and_the_first_is_loaded(tmp_path):
    def with_blur(blur):
        class Same(Branching):
            def game(self):
                return Blurred(blur)

        return Same

    emjax.train(with_blur(0.0), **QUICK, workdir=tmp_path)
    with pytest.raises(emjax.Error, match=r"other code.*game\(\)"):
        emjax.train(with_blur(0.5), **QUICK, workdir=tmp_path)
    assert open_sweep(tmp_path).sweep.jobs[0].learner.game.views == Blurred(0.0)
