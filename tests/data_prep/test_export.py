"""The export and the reader, on a dataset that takes no time to make."""

import dataclasses
import importlib.util
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import emjax
from data_prep import _export
from emjax.datasets.dataset import Dataset
from emjax.support import files
from tests.support import snapshot


@dataclasses.dataclass(frozen=True, kw_only=True)
class Numbers(Dataset):
    name = "numbers"
    config = "few"

    @property
    def splits(self):
        return {"train": 7, "holdout": 2}

    def features(self):
        from tensorflow_datasets import features

        return features.FeaturesDict({"x": features.Tensor(shape=(2,), dtype=np.int32)})

    def read(self):
        return [example["x"].tolist() for example in self.examples()]


EXPECTED = [[5, i] for i in range(7)] + [[7, 0], [7, 1]]


def export(folder, stop_at=None, sources=1):
    """Returns the examples that it made."""
    made = []

    def examples(split, indices):
        for index in indices:
            if (split, index) == stop_at:
                raise KeyboardInterrupt
            made.append((split, index))
            yield {"x": np.array([len(split), index], np.int32)}

    recipe = _export.Recipe("", {"a": sources}, 3, examples, lambda _: Image.new("L", (1, 1)))
    _export.export(Numbers(data_dir=folder), recipe)
    return made


def test_tfds_opens_it_by_name_and_by_folder_without_tensorflow(tmp_path):
    export(tmp_path)
    script = """
import sys
import tensorflow_datasets as tfds
train = tfds.data_source("emjax_numbers/few:1.0.0", data_dir=sys.argv[1], split="train")
builder = tfds.builder_from_directory(sys.argv[2])
print([e["x"].tolist() for e in [*train, *builder.as_data_source("holdout")]])
print(builder.info.file_format.value, builder.version, builder.info.metadata["sources"])
assert "tensorflow" not in sys.modules
"""
    command = [sys.executable, "-c", script, tmp_path, Numbers(data_dir=tmp_path).path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == f"{EXPECTED}\narray_record 1.0.0 {{'a': 1}}\n", done.stderr
    assert done.returncode == 0


def test_a_stopped_export_is_not_a_dataset_and_resumes_from_its_finished_shards(tmp_path):
    import tensorflow_datasets as tfds

    dataset = Numbers(data_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        export(tmp_path, stop_at=("train", 4))
    assert dataset.metadata() is None
    assert not list(dataset.siblings())
    with pytest.raises(tfds.core.DatasetNotFoundError):
        tfds.data_source("emjax_numbers/few", data_dir=tmp_path)
    with pytest.raises(emjax.Error, match="part of an export from other sources"):
        export(tmp_path, sources=2)

    assert export(tmp_path)[0] == ("train", 3)
    assert dataset.read() == EXPECTED
    assert list(dataset.siblings()) == [dataset]

    before = snapshot(tmp_path)
    assert export(tmp_path) == []
    with pytest.raises(emjax.Error, match="made from other sources"):
        export(tmp_path, sources=2)
    assert snapshot(tmp_path) == before


def test_two_exports_cannot_share_a_folder(tmp_path):
    folder = Numbers(data_dir=tmp_path).path.parent
    with files.locked(folder, ""), pytest.raises(emjax.Error, match="in use by another process"):
        export(tmp_path)
    assert len(export(tmp_path)) == 9


def test_a_lack_of_space_is_found_before_anything_is_written(tmp_path):
    dataset, free = Numbers(data_dir=tmp_path / "new"), shutil.disk_usage(tmp_path).free
    with pytest.raises(emjax.Error, match=r"--data_dir=.*new has .* free"):
        _export.require_space(dataset, example_bytes=free // 4)
    _export.require_space(dataset, example_bytes=free // 20)
    assert not dataset.root.exists()

    dataset.root.touch()
    with pytest.raises(emjax.Error, match="is not a folder"):
        _export.require_space(dataset, example_bytes=1)


@pytest.mark.parametrize("damage", ["cut", "flipped", "missing", "no info"])
def test_a_damaged_dataset_is_refused_with_the_command_that_builds_it(tmp_path, damage):
    export(tmp_path)
    dataset = Numbers(data_dir=tmp_path)
    (shard,) = dataset.path.glob("*train*00001-of-*")
    content = bytearray(shard.read_bytes())
    if damage == "flipped":
        content[110] ^= 1  # past the headers, in the first record
    shard.write_bytes(content[:1000] if damage == "cut" else content)
    if damage in ("missing", "no info"):
        (shard if damage == "missing" else dataset.path / "dataset_info.json").unlink()
    with pytest.raises(emjax.Error, match=r"(?s)cannot be read.*python -m data_prep\.numbers"):
        dataset.read()


@pytest.mark.parametrize(
    ("package", "message"),
    [("array_record", "array-record.*Windows"), ("moderngl", "Linux on Arm.*pip install moderngl")],
)
def test_a_package_that_some_systems_lack_is_named(package, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.setattr(
        sys, "argv", ["shapes", "--size=16", "--preset=small", f"--data_dir={tmp_path}"]
    )
    with pytest.raises(SystemExit):
        runpy.run_path(importlib.util.find_spec("data_prep.shapes").origin, run_name="__main__")
    assert re.search(message, capsys.readouterr().err)
