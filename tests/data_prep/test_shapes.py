import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from data_prep import _scenes, shapes
from data_prep._render import Renderer
from emjax.datasets.shapes import COLORS, ROLES, ShapesData
from tests.support import running, snapshot

RGB = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (1, 0, 1), (1, 1, 0), (0, 0, 0), (1, 1, 1)]


def colorings(dataset, split, n=150):
    """[examples, roles, shapes]"""
    return np.array([[s.colors for s in _scenes.example(dataset, split, i)] for i in range(n)])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_target_matches_and_each_distractor_differs_in_one_colour(count):
    for split in ("train", "holdout"):
        colors = colorings(ShapesData(shapes=count), split, 50)
        assert ((colors != colors[:, :1]).sum(-1) == [0, 0, 1, 1, 1, 1]).all()
        assert all(len(set(map(tuple, example))) == 5 for example in colors)
    speaker, target, *_ = _scenes.example(ShapesData(shapes=count), "train", 0)
    assert (speaker.centers != target.centers).any()


@pytest.mark.parametrize("count", [2, 3])
def test_held_out_pairs_are_in_every_held_out_scene_and_in_no_training_image(count):
    dataset = ShapesData(shapes=count)
    held, train = dataset.held_out_colors, colorings(dataset, "train")
    for shape in range(count):
        assert set(train[..., shape].ravel()) == set(range(8)) - {held[shape]}
    assert set(train.ravel()) == set(range(8))
    assert (colorings(dataset, "holdout")[:, 0] == held).any(axis=-1).all()

    leaky = colorings(ShapesData(shapes=count, distractors="any"), "train") == held
    assert leaky[:, 2:].any()
    assert not leaky[:, :2].any()


def test_a_lone_shape_has_every_colour_on_both_sides():
    for split in ("train", "holdout"):
        assert set(colorings(ShapesData(shapes=1), split)[:, 0, 0]) == set(range(8))


@pytest.fixture(scope="module")
def renderer(opengl):
    return Renderer(64)


def test_every_shape_is_whole_in_the_frame_and_hidden_by_no_other(renderer):
    for index in range(10):
        for scene in _scenes.example(ShapesData(shapes=3), "train", index):
            # Pure red, green and blue on black: each channel then shows one shape.
            plain = scene._replace(colors=np.arange(3), ground=np.zeros((2, 3)))

            def mask(scene, shape):
                pixels = np.asarray(renderer.render(scene), int)
                return pixels[..., shape] - np.delete(pixels, shape, -1).max(-1) > 50

            for shape in range(3):
                far_away = np.where(np.arange(3)[:, None] == shape, scene.centers, 100)
                together, alone = mask(plain, shape), mask(plain._replace(centers=far_away), shape)
                assert together.sum() > 60
                assert (together != alone).sum() <= 2  # where two edges share a pixel
                assert ndimage.label(together)[1] == 1
                assert together[[0, -1]].sum() <= 3
                assert together[:, [0, -1]].sum() <= 3


def test_shapes_are_lit_and_have_the_colour_that_is_recorded(renderer):
    (scene, *_) = _scenes.example(ShapesData(shapes=1), "train", 0)
    ground = np.asarray(renderer.render(scene._replace(colors=[])), int)
    for color, name in enumerate(COLORS):
        pixels = np.asarray(renderer.render(scene._replace(colors=[color])), int)
        cube = pixels[ndimage.binary_erosion((pixels != ground).any(-1))]
        assert tuple(cube.mean(axis=0) > 100) == RGB[color], name
        assert np.ptp(cube.max(axis=1)) > 5


@pytest.mark.slow
def test_a_killed_export_resumes_to_the_same_bytes_and_another_seed_differs(tmp_path, opengl):
    settings = {"shapes": 2, "size": 16, "train_examples": 520, "holdout_examples": 3}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = [sys.executable, "-m", "data_prep.shapes", f"--data_dir={tmp_path / 'a'}", *flags]
    with running(command, tmp_path, "a/*/*/incomplete.*/*00000-of-00003") as process:
        process.kill()
    a, b = (ShapesData(**settings, data_dir=tmp_path / name) for name in "ab")
    assert a.metadata() is None
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Resuming" in done.stderr
    assert " left" in done.stderr
    assert str(a.path / "contact_sheet.png") in done.stdout
    assert Image.open(a.path / "contact_sheet.png").width > 6 * 128

    shapes.build(**settings, data_dir=tmp_path / "b")
    first, second = ({p.name: x for p, x in snapshot(d.path).items()} for d in (a, b))
    assert first == second

    data, scenes = a.read(), _scenes.example(a, "holdout", 2)
    np.testing.assert_array_equal(data.images[-1], list(map(Renderer(16).render, scenes)))
    np.testing.assert_array_equal(data.meanings[-1], scenes[0].colors)
    assert data.images.shape == (523, len(ROLES), 16, 16, 3)
    other = _scenes.example(ShapesData(**settings, seed=1), "holdout", 2)
    assert (other[0].centers != scenes[0].centers).any()


@pytest.mark.skipif(sys.platform != "linux", reason="EGL is Linux's")
def test_without_opengl_the_error_names_the_packages(tmp_path):
    no_driver = os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    command = [sys.executable, "-m", "data_prep.shapes", f"--data_dir={tmp_path}", "--size=16"]
    done = subprocess.run(command, capture_output=True, text=True, env=no_driver)
    assert done.returncode == 2
    assert "libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri" in done.stderr
    assert "Traceback" not in done.stderr
