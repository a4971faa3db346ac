import os
import shlex

import numpy as np
import pytest
from PIL import Image

import emjax
from data_prep import _encoding, _photos, images
from emjax.datasets import opening
from tests.support import write_photos

QUADRANTS = np.kron(
    np.uint8([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 0]]]),
    np.ones((40, 60, 1), np.uint8),
)


def corners(path):
    return _photos.load(path, 224)[[20, 20, 200, 200], [20, 200, 20, 200]].astype(int)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (1, QUADRANTS),
        (3, np.rot90(QUADRANTS, 2)),
        (6, np.rot90(QUADRANTS)),
        (2, QUADRANTS[:, ::-1]),
    ],
    ids=["upright", "upside down", "on its side", "mirrored"],
)
def test_a_picture_is_turned_upright(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(path := tmp_path / f"a.{suffix}", exif=exif, quality=95)
    np.testing.assert_allclose(corners(path), QUADRANTS[[0, 0, -1, -1], [0, -1, 0, -1]], atol=12)


@pytest.mark.parametrize(
    ("image", "name", "options", "color"),
    [
        (Image.new("L", (1, 1), 90), "a.jpg", {}, [90] * 3),
        (Image.new("RGB", (3000, 7), (10, 200, 30)), "a.JPEG", {}, [10, 200, 30]),
        (Image.new("CMYK", (9, 9), (255, 0, 0, 0)), "a.jpg", {}, [0, 255, 255]),
        (Image.new("I;16", (9, 9), 90 * 257), "a.png", {}, [90] * 3),
        (Image.new("1", (9, 9), 1), "a.png", {}, [255] * 3),
        (
            Image.new("RGBA", (9, 9), (0, 0, 200, 128)),
            "a.webp",
            {"lossless": True},
            [127, 127, 227],
        ),
        (Image.new("LA", (9, 9), (0, 0)), "a.png", {}, [255] * 3),
        (Image.new("P", (9, 9), 0), "a.png", {"transparency": 0}, [255] * 3),
    ],
)
def test_any_size_and_mode_keeps_its_colour(tmp_path, image, name, options, color):
    image.save(tmp_path / name, **options)
    np.testing.assert_allclose(corners(tmp_path / name), [color] * 4, atol=3)


@pytest.fixture
def encoded(monkeypatch):
    """Stands in for a backbone: a patch's features are its colour. It counts its batches."""
    batches = []

    def encode(pixels):
        batches.append(len(pixels))
        patches = pixels.reshape(-1, 7, 32, 7, 32, 3).mean(axis=(2, 4))
        return np.resize(patches.T, (512, 7, 7, len(pixels))).T.astype(np.float16)

    monkeypatch.setattr(_encoding, "encoder", lambda *_: (encode, {}))
    monkeypatch.setattr(images, "_SHARD_SIZE", 16)
    return batches


def export(tmp_path, **flags):
    """The dataset that the printed command plays on."""
    folders = {"source_dir": str(tmp_path / "my photos"), "data_dir": str(tmp_path / "my data")}
    *_, flag = shlex.split(images.build(**folders, backbone="resnet18", **flags).splitlines()[-1])
    return opening.find(flag.removeprefix("--features="))


def test_an_export_names_what_it_cannot_read_resumes_and_is_played(
    tmp_path, encoded, capsys, monkeypatch
):
    folder = write_photos(tmp_path / "my photos", each=10)
    (folder / "red/cut.jpg").write_bytes((folder / "red/0.jpg").read_bytes()[:-200])
    (folder / "notes.txt").write_text("hello")
    (folder / ".DS_Store").write_text("")
    os.symlink(folder, folder / "red/loop")

    def stop(pixels):
        if len(encoded) == 2:
            raise KeyboardInterrupt
        return thumbnail(pixels)

    thumbnail = images._thumbnail
    with monkeypatch.context() as patch:
        patch.setattr(images, "_thumbnail", stop)
        with pytest.raises(KeyboardInterrupt):
            export(tmp_path)
    dataset, said = export(tmp_path), capsys.readouterr().err
    assert "Resuming: 16 of 40" in said
    assert len(encoded) == 4
    left_out = {line.split()[2] for line in said.splitlines() if line.startswith("Left out ")}
    assert left_out == {"notes.txt:", "red/cut.jpg:"}

    examples, values = list(dataset.examples()), dataset.label_values()
    assert values == {"class": ["blue", "green", "red", "yellow"]}
    for example in examples:
        name = example["file"].decode() if isinstance(example["file"], bytes) else example["file"]
        assert values["class"][example["labels"][0]] == name.split("/")[0]
        pixels = _photos.load(folder / name, 224)
        np.testing.assert_allclose(
            example["features"][0, 6, :3], pixels[:32, -32:].mean((0, 1)), 1e-3
        )
        assert abs(example["thumbnail"].mean() - pixels.mean()) < 2
    pooled = export(tmp_path, parts="pooled").select("train", [39])[0]["features"]
    np.testing.assert_allclose(pooled, examples[39]["features"].astype(float).mean((0, 1)), 1e-3)

    _, data = emjax.build(emjax.ReferentialGame, features=dataset.path)
    assert np.ravel(data.meanings).tolist() == np.repeat(range(4), 10).tolist()
    np.testing.assert_array_equal(
        data.arrays["features"][39], examples[39]["features"].reshape(49, 512)
    )

    (folder / "red/0.jpg").write_bytes((folder / "blue/0.jpg").read_bytes())
    with pytest.raises(emjax.Error, match=r"made from other sources.*--title"):
        export(tmp_path)


@pytest.mark.slow
@pytest.mark.figures
def test_the_report_shows_attention_over_the_pictures_when_the_data_is_gone(tmp_path, encoded):
    write_photos(tmp_path / "my photos", each=4)
    dataset = export(tmp_path)
    settings = {"seeds": 1, "steps": 2, "width": 8, "batch_size": 4, "eval_rounds": 1}
    (row,) = emjax.train(
        emjax.ReferentialGame, features=dataset.path, **settings, workdir=tmp_path / "run"
    ).rows
    trials = np.load(tmp_path / f"run/trials/{row['run']}_generation1.npz")
    assert trials["holdout"][-6:].all()
    np.testing.assert_array_equal(
        trials["images"], opening.pictures(dataset, trials["object"][-6:])
    )
    (tmp_path / "my data").rename(tmp_path / "gone")
    assert "looks in a held-out image" in emjax.report(tmp_path / "run").read_text("utf-8")
    assert list(tmp_path.glob("run/report/*attention_maps.png"))


NAMES = ["a/1.png", "a/2.png", "b/2.png", "b/cafe\u0301.png"]


def test_labels_come_from_subfolders_or_from_a_table_in_any_order(tmp_path):
    assert _photos.labels_from_folders(["x.png", "y.png"]) == {}
    assert _photos.labels_from_folders(["test/cat/x.png", "train/dog/old/y.png"]) == {
        "folder_1": ["test", "train"],
        "folder_2": ["cat", "dog"],
    }
    with pytest.raises(emjax.Error, match=r"y\.png is in no subfolder"):
        _photos.labels_from_folders(["cat/x.png", "y.png"])
    table = "size,File\n4,café\n3,C:\\photos\\b\\2.png\n2,a/2.png\n1,1.png\n5,gone.png\n"
    (path := tmp_path / "labels.csv").write_text(table, "utf-8")
    assert _photos.LabelTable(path, "").labels_of(NAMES) == {"size": ["1", "2", "3", "4"]}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2.png,1\n", r"line 2: '2\.png' may be a/2\.png, b/2\.png"),
        ("1.png,1\na/1.png,2\n", "line 3: .* is also in line 2"),
        ("1.png,1\n", r"no row for 3 pictures, by its column 'file': a/2\.png"),
    ],
)
def test_a_table_that_does_not_fit_the_pictures_is_refused(tmp_path, rows, message):
    (path := tmp_path / "labels.csv").write_text("file,size\n" + rows)
    with pytest.raises(emjax.Error, match=message):
        _photos.LabelTable(path, "").labels_of(NAMES)


def test_a_folder_with_no_pictures_is_refused(tmp_path):
    for flags, message in (
        ({}, "must be a folder"),
        ({"source_dir": str(tmp_path)}, "has no JPEG, PNG or WebP"),
        ({"source_dir": str(tmp_path), "title": "../x"}, "--title"),
    ):
        with pytest.raises(emjax.Error, match=message):
            images.build(**flags)


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("u1", 255), ("u2", 65535), ("i4", 255), ("i4", 65535), ("f4", 1), ("f4", 255), ("f4", 65535)],
)
def test_a_picture_has_the_same_brightness_in_every_type_of_pixel(tmp_path, dtype, white):
    grey = np.linspace(0, 0.9, 64).reshape(8, 8)
    Image.fromarray((grey * white).astype(dtype)).save(path := tmp_path / "grey.tif")
    np.testing.assert_allclose(_photos.load(path, 8)[..., 0], 255 * grey, atol=1.01)
