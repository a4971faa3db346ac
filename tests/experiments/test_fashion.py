"""The Fashion-MNIST game, on features that name their classes outright."""

import json
import shlex
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import emjax
from data_prep import _export
from emjax import Fashion
from emjax.api.interpreting import interpret
from emjax.authoring.assembly import assemble
from emjax.authoring.sources import exported
from emjax.datasets.fashion import PAIRS, FashionData
from emjax.sweep import compiler
from emjax.sweep.compilation import Compilation
from emjax.sweep.devices import Devices
from emjax.sweep.machine import Machine
from emjax.sweep.meshes import mesh_of
from tests.support import read_csv

TINY = {"arch": "lstm", "width": 32, "batch_size": 32, "eval_rounds": 150, "seeds": 1}


def export(folder, **settings):
    """Each item lights its class's channels in a patch of its own."""

    def examples(split, indices):
        for index in indices:
            rng, classes = np.random.default_rng(index), np.int32(PAIRS[index % 45])
            features = np.zeros((49, 512), np.float16)
            for patch, label in zip(rng.choice(49, 2, replace=False), classes, strict=True):
                features[patch, 50 * label : 50 * label + 50] = 3
            blank = {
                "boxes": np.int32([[0, 0, 48, 48]] * 2),
                "items": np.zeros((2, 28, 28), np.uint8),
            }
            yield blank | {"features": features.reshape(7, 7, 512), "classes": classes}

    dataset = FashionData(data_dir=folder, backbone="resnet18", **settings)
    _export.export(dataset, _export.Recipe("", {}, 100, examples, lambda _: Image.new("L", (1, 1))))
    return dataset


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return export(tmp_path_factory.mktemp("data") / "with, a comma", images_per_type=4)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.figures
def test_agents_learn_from_features_that_are_read_once(dataset, tmp_path, monkeypatch):
    reads, read = [], FashionData.read
    monkeypatch.setattr(FashionData, "read", lambda self: reads.append(self) or read(self))
    # With less entropy, speakers settle early on too few names. At a higher rate, those that attend
    # can suddenly lose theirs.
    learning = {"learning_rate": 7e-4, "baseline": "standardized", "steps": 2000}
    learning |= {"init": "flax", "entropy_weight": 0.1, "kl_weight": 0}
    rows = emjax.train(
        Fashion,
        **TINY | learning,
        attention="both",
        data_dir=dataset.root,
        workdir=tmp_path,
    ).rows
    assert reads == [dataset]
    assert len(rows) == 1
    assert all(row["train_acc"] > 0.6 and row["gen_acc"] > 0.2 for row in rows)  # chance is 1/15
    (first, *_) = read_csv(tmp_path / "results.csv")
    assert (first["backbone"], first["weights_id"]) == ("resnet18", "hub")
    assert not any("comma" in path.read_text() for path in tmp_path.glob("*.*"))

    lines = (
        (tmp_path / "languages" / f"{rows[-1]['run']}_generation1.jsonl").read_text().splitlines()
    )
    language = [json.loads(line) for line in lines]
    assert [tuple(np.flatnonzero(line["meaning"])) for line in language] == list(PAIRS)
    held = np.flatnonzero([line["holdout"] for line in language])
    assert len(held) == 15

    trials = np.load(tmp_path / "trials" / f"{rows[-1]['run']}_generation1.npz")
    assert trials["classes"].tolist() == [list(PAIRS[i]) for i in trials["object"]]
    assert trials["success"][trials["holdout"]].mean() == pytest.approx(
        rows[-1]["gen_acc"], abs=0.1
    )
    emjax.report(tmp_path)
    assert (tmp_path / "report/setting0_seed0_attention_maps.png").exists()

    speaker, listener = emjax.load(tmp_path)
    assert reads == [dataset]
    images = read(dataset).features.reshape(4, 45, 7, 7, 512)
    np.testing.assert_array_equal(speaker(images[0]), [line["message"] for line in language])
    chosen = listener(speaker(images[0, held]), images[1, held])
    assert np.mean(chosen == np.arange(15)) == pytest.approx(rows[-1]["gen_acc"], abs=0.1)
    with pytest.raises(emjax.Error, match="objects needs rows of 7 x 7 x 512"):
        speaker(np.zeros((1, 7, 7, 768)))


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_a_student_learns_its_teachers_names_for_images(dataset, tmp_path):
    learning = {"learning_rate": 1.5e-3, "baseline": "standardized", "entropy_weight": 0.01}
    chain = {"generations": 2, "steps": 400, "supervised_steps": 150, "attention": "none"}
    settings = TINY | learning | chain | {"init": "flax", "arch": "gru", "batch_size": 16}
    rows = emjax.train(Fashion, **settings, data_dir=dataset.root, workdir=tmp_path).rows
    assert [row["generation"] for row in rows] == [1, 2]
    assert all(row["train_acc"] > 0.2 for row in rows[1::2])  # chance is 1/15
    lessons = [row for row in read_csv(tmp_path / "curves.csv") if row["phase"] == "speaker"]
    assert [float(row["train_acc"]) > 0.8 for row in lessons] == [True]


@pytest.mark.compiles
def test_cpu_devices_share_the_features_and_a_step_does_not_copy_them(dataset):
    features = dataset.read().features
    devices = Devices(Machine("cpu", 2, 0, 0))
    uploaded = [devices.upload("key", features, mesh_of([device])) for device in jax.devices()]
    assert [x.unsafe_buffer_pointer() for x in uploaded] == [features.ctypes.data] * 2

    (phase,) = Compilation(assemble(Fashion(arch="lstm", width=8, batch_size=8))).functions
    needs = compiler.compiled(phase, "advance", 1, mesh_of(jax.devices()[:1])).memory_analysis()
    assert needs.temp_size_in_bytes < 10**8 < 10**10 < needs.argument_size_in_bytes


@pytest.mark.parametrize(
    "settings",
    [{"attention": "none", "encoder": "concat"}, {"heads": 4, "sampling": "per_round"}],
    ids=["concat", "heads"],
)
def test_the_other_agents_fit_the_full_size(settings):
    point, key = Fashion(**settings), jax.random.key(0)
    learner, data = assemble(point).learner, assemble(point).inputs.shapes()
    state = jax.eval_shape(learner.init, key, data)
    assert jax.eval_shape(learner.step, key, state, data)[0] == state
    assert (len(state.split.train.rows), len(state.split.holdout.rows)) == (30, 15)


def test_without_attention_the_features_are_averaged_before_the_encoder():
    speaker = Fashion(attention="none", width=8).speaker()
    patches = np.random.default_rng(0).normal(size=(2, 49, 5))
    params = speaker.init(jax.random.key(0), patches, method="encode")
    found, expected = (
        speaker.apply(params, x, method="encode").whole()
        for x in (patches, patches.mean(1, keepdims=True))
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_missing_dataset_gives_its_command_and_lists_those_that_are_there(dataset, tmp_path):
    with pytest.raises(emjax.Error) as caught:
        emjax.train(Fashion, preset="small", data_dir=dataset.root, workdir=tmp_path / "run")
    command, present = (line for line in str(caught.value).splitlines() if line.startswith(" "))
    assert shlex.split(command) == [
        *("python", "-m", "data_prep.fashion", f"--data_dir={dataset.root}", "--seed=0"),
        *("--backbone=resnet18", "--images_per_type=100"),
        *("--smoothing=0.0", "--whitened_channels=0"),
    ]
    assert "--images_per_type=4" in present
    assert not (tmp_path / "run").exists()


def test_plain_features_can_be_compared_with_smoothed_and_whitened_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(exported, "check_built", lambda datasets: None)
    given = {"data_dir": tmp_path, "smoothing": "0,0.5", "whitened_channels": "0,128"}
    sweep = interpret(Fashion, None, given)
    cases = {tuple(case.values()) for case in sweep.cases}
    assert cases == {(0, 0), (0, 128), (0.5, 0), (0.5, 128)}


def test_only_a_dataset_without_rivals_is_chosen_unasked_and_it_is_announced(
    dataset, tmp_path, capsys
):
    shutil.copytree(dataset.root, tmp_path, dirs_exist_ok=True)
    given = {"data_dir": tmp_path}
    assert Fashion.complete(given) == given | {"backbone": "resnet18", "images_per_type": 4}
    assert "Using --backbone=resnet18 --images_per_type=4" in capsys.readouterr().err
    assert "images_per_type" not in Fashion.complete(given | {"backbone": "convnext_tiny"})

    export(tmp_path, images_per_type=2)
    assert Fashion.complete(given) == given
    assert Fashion.complete(given | {"images_per_type": "2,4"})["backbone"] == "resnet18"


def test_features_too_large_for_the_memory_are_refused_before_they_are_read(
    dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr(FashionData, "metadata", lambda self: {})
    with pytest.raises(emjax.Error, match=r"its data need about 9\.\d GiB"):
        emjax.train(Fashion, **TINY, data_dir=tmp_path, memory_gb=8, workdir=tmp_path / "run")
