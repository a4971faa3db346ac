import itertools
from pathlib import Path

import numpy as np
import pytest

import emjax
from emjax import OneHot
from emjax.authoring.grids import points_of
from emjax.sweep.grid import Run
from tests.support import product


def sweep(seeds=range(2), **given):
    return product(OneHot, given, seeds)


def test_the_sweep_is_the_product_of_its_lists():
    found = sweep(arch="lstm, transformer", entropy_weight=np.array([0.1, 0.01]), width=32)
    assert [
        tuple(map(x.settings.by_name.get, ("arch", "entropy_weight", "width"))) for x in found.jobs
    ] == [(arch, weight, 32) for arch in ("lstm", "transformer") for weight in (0.01, 0.1)]
    assert len(found.runs) == 8
    assert found.varied == ["arch", "entropy_weight"]


@pytest.mark.parametrize(
    ("given", "points"),
    [
        ({"arch": "lstm,transformer", "heads": "1,2,4"}, 4),
        ({"arch": "lstm", "heads": "3,5"}, 1),
        ({"attention": "none,both", "encoder": "average,concat"}, 3),
        ({"baseline": "none,moving_average", "baseline_decay": "0.9,0.99"}, 3),
        ({"learning_rate": "0.001,1e-3"}, 1),
    ],
)
def test_what_does_not_apply_does_not_multiply(given, points):
    assert len(sweep(**given).jobs) == points


@pytest.mark.parametrize(
    ("preset", "points"),
    {
        "paper": 24,
        "appendix_b_4x4": 24,
        "appendix_b_16x2": 24,
        "appendix_d": 18,
        "appendix_e": 12,
    }.items(),
)
def test_presets(preset, points):
    given = dict(OneHot.presets[preset])
    assert len(sweep(range(given.pop("seeds")), **given).runs) == 10 * points


def test_the_default_folder_ignores_order_spelling_and_what_may_be_raised():
    name = sweep(arch="lstm,transformer").default_workdir()
    same = sweep(range(9), arch=["transformer", "lstm"], steps=5, learning_rate="1e-4")
    assert same.default_workdir() == name
    assert sweep(arch="lstm").default_workdir() != name
    assert sweep(range(1, 3), arch="lstm,transformer").default_workdir() != name
    # Users' commands find their sweeps by this name, so it may never change.
    assert sweep().default_workdir() == Path("runs/onehot_44136fa3")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"arch": "cnn"}, "--arch=cnn is unknown"),
        ({"arch": "lstm,"}, "--arch= is unknown"),
        ({"arch": []}, "--arch has no value"),
        ({"preset": "figure"}, "--preset=figure"),
        ({"learning_rat": 1}, "Did you mean --learning_rate"),
        ({"seeds": 0}, "--seeds=0"),
        ({"seeds": 10**9}, "--seeds=1000000000 would give"),
        ({"first_seed": -1}, "--first_seed=-1"),
        ({"steps": "10,20"}, "--steps takes one value"),
        ({"steps": 2.5}, "--steps=2.5"),
        ({"steps": 2**31}, "--steps=2147483648"),
        ({"checkpoint_every": 0}, "--checkpoint_every=0"),
        ({"learning_rate": "nan"}, "--learning_rate=nan"),
        ({"learning_rate": "fast"}, "--learning_rate=fast"),
        ({"ema_decay": 1.5}, "--ema_decay=1.5"),
        ({"candidates": 17}, "--candidates=17 is more than the 16 held-out"),
        ({"holdout_fraction": 0.9}, "--candidates=16 is more than the 6 training"),
        ({"heads": "1,3"}, "--heads=3 does not divide --width=64"),
        ({"arch": "lstm", "width": 33}, "--width=33"),
        ({"attention": "none", "encoder": "concat", "attributes": 3}, "--encoder=concat"),
        ({"attributes": 20}, "--attributes=20 give too many meanings"),
        ({"batch_size": 10**8, "memory_gb": 64}, "Lower --batch_size=100000000"),
        ({"length_cost": 0.1}, "--length_cost needs --lengths=variable"),
        ({"lengths": "variable", "vocab_size": 1}, "--lengths=variable needs a --vocab_size"),
        ({"temperature": 2}, "--temperature needs --link=gumbel"),
        ({"link": "gumbel", "final_temperature": 0.1}, "--final_temperature needs --cooling_steps"),
        ({"lesson_fraction": 0.5}, "--lesson_fraction needs .*--generations"),
        ({"speakers": 2, "generations": 2}, "--speakers=2 and --listeners=1 need --generations=1"),
        ({"arch": "gru", "listener_arch": "lstm", "width": 33}, "--width=33 must be even"),
        ({"arch": "lstm", "listener_width": 33}, "--listener_width=33 must be even"),
        ({"listener_learning_rate": -0.5}, "--listener_learning_rate=-0.5 must be -1"),
        ({"layers": 0}, "--layers=0 is too small"),
        ({"workdir": "s3://bucket/x"}, "--workdir=s3://"),
    ],
)
def test_impossible_settings_are_refused_by_name_and_leave_nothing(
    given, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(emjax.Error, match=message):
        emjax.train(OneHot, **given)
    assert not list(tmp_path.iterdir())


def test_finding_a_run():
    found = sweep(arch="lstm,transformer", heads="1,2")
    assert found.find(1, {"arch": "lstm"}) == Run(0, 1)
    assert found.find(0, {"arch": "transformer", "heads": 2}) == Run(2, 0)
    assert found.find(0, {"heads": 2}) == Run(2, 0)
    # The settings that a run was trained with find it, even those that did not apply to it.
    assert found.find(0, {"arch": "lstm", "heads": 2, "temperature": 3}) == Run(0, 0)
    for seed, wanted, message in [
        (0, {"arch": "transformer"}, "also give heads"),
        (0, {"width": 8}, "--width=64"),
        (0, {"heads": 4}, "No run has {'heads': 4}: the sweep has --heads=1,2"),
        (0, {"arch": "lstm", "heads": 4}, "No run has"),
        (2, {"arch": "lstm"}, "seed from 0 to 1"),
        (None, {"arch": "lstm"}, "seed from 0 to 1"),
    ]:
        with pytest.raises(emjax.Error, match=message):
            found.find(seed, wanted)


def test_settings_are_numbered_by_choices_and_then_numbers_each_by_name():
    """Work directories depend on this order."""
    given = {
        "width": "8,4",
        "entropy_weight": "1,0",
        "init": "flax,pytorch",
        "arch": "transformer,lstm",
    }
    points = points_of(emjax.OneHot, [given])
    found = [(p.arch, p.init, p.entropy_weight, p.width) for p in points]
    assert found == list(
        itertools.product(["lstm", "transformer"], ["pytorch", "flax"], [0, 1], [4, 8])
    )
