import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest

import emjax
from data_prep import _idx
from tests.support import IMAGES, LABELS, idx, write_idx


def assert_whole(items):
    np.testing.assert_array_equal(items.by_class, [IMAGES[label::10] for label in range(10)])


@pytest.mark.parametrize(
    ("inside", "rename", "pack"),
    [
        ("", str, bytes),
        ("", "{}.gz".format, gzip.compress),
        ("", "{}.gz".format, bytes),  # a browser unzipped it
        ("", lambda name: name.replace("-idx", ".idx"), bytes),
        ("raw", str, bytes),
    ],
)
def test_files_are_read_as_people_keep_them(tmp_path, capsys, inside, rename, pack):
    write_idx(tmp_path / inside, rename=rename, pack=pack)
    assert_whole(_idx.load(str(tmp_path), tmp_path / "unused"))
    assert "is not Fashion-MNIST's own file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"images": idx(IMAGES)[:-1]}, "idx3-ubyte has 23,519 bytes"),
        ({"images": b"<html>"}, "not an IDX file of images"),
        ({"labels": idx(IMAGES)}, "not an IDX file of labels"),
        ({"images": idx(IMAGES[:, :14])}, r"shape \(14, 28\)"),
        ({"labels": idx(LABELS[:20])}, "30 images but 20 labels"),
        ({"labels": idx(LABELS % 9)}, "should be 0 to 9"),
        ({"pack": lambda content: gzip.compress(content)[:-9]}, "idx3-ubyte cannot be read"),
        ({"rename": "{}.bak".format}, "--source_dir=.* has no train-images"),
    ],
)
def test_broken_files_are_named(tmp_path, files, message):
    write_idx(tmp_path, **files)
    with pytest.raises(emjax.Error, match=message):
        _idx.load(str(tmp_path), tmp_path / "unused")


@pytest.fixture
def makers(tmp_path, monkeypatch):
    """A folder that a local server offers in place of the makers' site."""
    write_idx(site := tmp_path / "site", rename="{}.gz".format, pack=gzip.compress)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    sums = (hashlib.sha256(idx(array)).hexdigest() for array in (IMAGES, LABELS))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_idx, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(_idx, "DEBIAN", tmp_path / "debian")
        monkeypatch.setattr(_idx, "SHA256", dict(zip(_idx.SHA256, sums, strict=True)))
        yield site
        server.shutdown()


def test_a_download_is_checked_and_kept(makers, tmp_path):
    assert_whole(_idx.load("", downloads := tmp_path / "downloads"))
    for path in makers.iterdir():
        path.unlink()
    assert_whole(_idx.load("", downloads))
    with pytest.raises(emjax.Error, match=r"Could not download .*--source_dir"):
        _idx.load("", tmp_path / "elsewhere")

    write_idx(downloads, idx(IMAGES[::-1]), rename="{}.gz".format)
    with pytest.raises(emjax.Error, match="fails its checksum"):
        _idx.load("", downloads)


def test_a_wrong_download_is_not_kept(makers, tmp_path):
    write_idx(makers, idx(IMAGES[::-1]), rename="{}.gz".format, pack=gzip.compress)
    with pytest.raises(emjax.Error, match="fails its checksum, and was not kept"):
        _idx.load("", tmp_path / "downloads")
    assert not (tmp_path / "downloads").exists()


def test_debians_copy_comes_before_a_download(makers, tmp_path):
    makers.rename(_idx.DEBIAN)
    assert_whole(_idx.load("", tmp_path / "downloads"))
    assert not (tmp_path / "downloads").exists()
