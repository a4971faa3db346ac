import hashlib
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy import stats

import emjax
from data_prep import _idx
from data_prep import fashion as export
from emjax.datasets import fashion
from emjax.datasets.fashion import CLASSES, PAIRS, FashionData
from emjax.readers import weights as weight_files
from tests.support import write_idx


def test_items_are_of_their_classes_anywhere_on_the_canvas_and_never_overlap():
    items = _idx.Items([np.full((3, 28, 28), 10 * (c + 1), np.uint8) for c in range(10)], {})
    examples = [export.compose(items, 0, index) for index in range(900)]
    assert len(set(PAIRS)) == 45
    for index, example in enumerate(examples):
        assert tuple(example["classes"]) == PAIRS[index % 45]
        image = fashion.draw(example["items"], example["boxes"])
        assert image.shape == (224, 224)
        assert np.count_nonzero(image) == 2 * 48 * 48
        for label, (top, left, bottom, right) in zip(
            PAIRS[index % 45], example["boxes"], strict=True
        ):
            assert (image[top:bottom, left:right] == 10 * (label + 1)).all()
    boxes = np.array([example["boxes"] for example in examples])
    assert (boxes.min(), boxes.max()) == (0, 224)
    # A place says nothing of which item has it.
    assert stats.binomtest(int(np.sum(boxes[:, 0, 0] < boxes[:, 1, 0])), 900).pvalue > 1e-3
    assert (export.compose(items, 0, 7)["boxes"] == boxes[7]).all()
    assert (export.compose(items, 1, 7)["boxes"] != boxes[7]).any()


def test_an_unreachable_hub_is_an_error_that_says_what_to_do(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    command = [sys.executable, "-m", "data_prep.fashion", f"--data_dir={tmp_path / 'data'}"]
    command += ["--images_per_type=2", f"--source_dir={write_idx(tmp_path / 'idx')}"]
    done = subprocess.run(command, capture_output=True, text=True, env=offline)
    assert done.returncode == 2
    assert all(x in done.stderr for x in ("convnext_tiny", "--weights=FILE", "--backbone=resnet18"))
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "data").exists()


def test_unusable_weights_are_refused_by_name(tmp_path):
    (tmp_path / "page.pth").write_text("<html>")
    save_file({"conv1.weight": np.zeros(3, np.float32)}, tmp_path / "small.safetensors")
    common = {"data_dir": tmp_path, "images_per_type": 2, "source_dir": write_idx(tmp_path)}
    for name, message in {
        "absent": "absent cannot be read: No such file",
        "page.pth": r"page\.pth cannot be read .* safetensors file",
        "small.safetensors": "does not fit --backbone=convnext_tiny: it has no ",
    }.items():
        with pytest.raises(emjax.Error, match=f"--weights=.*{message}"):
            export.build(weights=str(tmp_path / name), **common)


def test_a_pickle_that_asks_to_run_code_is_refused_and_runs_none(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(tmp_path / "weights.pth", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"weight": Payload()}, protocol=2))
    with pytest.raises(emjax.Error, match="mkdir, which is never run"):
        weight_files.read(tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.oracle
def test_real_items_and_pretrained_weights_give_the_features_that_pytorch_gives(tmp_path, missing):
    """Fetches ResNet-18 from the hub."""
    from tests.data_prep.networks import features_of, resnet

    if not _idx.DEBIAN.exists():
        missing("Install Debian's dataset-fashion-mnist.")
    export.build(data_dir=tmp_path, backbone="resnet18", images_per_type=2)
    dataset = FashionData(data_dir=tmp_path, backbone="resnet18", images_per_type=2)
    weights, sources = weight_files.download("resnet18"), dataset.metadata()["sources"]
    assert sources["items_sha256"] == _idx.SHA256
    assert sources["weights_sha256"] == hashlib.sha256(weights.read_bytes()).hexdigest()
    assert (dataset.path / "contact_sheet.png").exists()

    (example,), data = dataset.select("train", [45 + 17]), dataset.read()
    assert example["features"].dtype == np.float16
    np.testing.assert_array_equal(data.features[1, 17], example["features"].reshape(49, 512))
    assert np.flatnonzero(data.meanings[17]).tolist() == example["classes"].tolist()
    _, own = emjax.build(emjax.ReferentialGame, features=dataset.path)
    np.testing.assert_array_equal(own.arrays["features"][45 + 17], data.features[1, 17])
    names = [sorted({CLASSES[pair[i]] for pair in PAIRS}) for i in range(2)]
    labels = [each[value] for each, value in zip(names, own.meanings[45 + 17], strict=True)]
    assert labels == [CLASSES[c] for c in example["classes"]]
    image = fashion.draw(example["items"], example["boxes"])
    expected = features_of(resnet(weight_files.read(weights)), image[None])[0]
    np.testing.assert_allclose(example["features"], expected, rtol=2e-3, atol=1e-3)
