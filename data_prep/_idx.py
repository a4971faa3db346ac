"""Finds and reads Fashion-MNIST's training set, in its makers' IDX files (Xiao et al., 2017)."""

import gzip
import hashlib
import http.client
import math
import struct
import urllib.request
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emjax.datasets.fashion import CLASSES, ORIGINAL
from emjax.support import files, paths
from emjax.support.errors import Error
from emjax.support.terminal import say

URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
DEBIAN = Path("/usr/share/datasets/fashion-mnist")
# Of the content, not of the archive: Debian's copies are compressed anew.
SHA256 = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
}
_ITEMS_PER_CLASS = 5000  # the paper's pool, of the 6,000 that there are
_UNREADABLE = (OSError, EOFError, zlib.error)


class Items(NamedTuple):
    by_class: list[np.ndarray]  # each [n, 28, 28]
    checksums: dict[str, str]


def load(source_dir: str, downloads: Path) -> Items:
    """From `source_dir` if one is given, else from Debian's package, else from the makers."""
    if source_dir:
        folder = paths.checked(source_dir, "--source_dir")
    elif all(_find(DEBIAN, name) for name in SHA256):
        folder = DEBIAN
    else:
        folder = downloads
        for name in SHA256:
            if not _find(folder, name):
                _download(name, folder)

    say(f"Reading Fashion-MNIST from {folder}")
    arrays, checksums = [], {}
    for (name, expected), shape in zip(SHA256.items(), [(ORIGINAL, ORIGINAL), ()], strict=True):
        if not (path := _find(folder, name)):
            raise Error(f"--source_dir={source_dir} has no {name} or {name}.gz.")
        try:
            content = _unzipped(path.read_bytes())
        except _UNREADABLE as error:
            raise Error(f"{path} cannot be read: {files.reason(error)}.") from error
        arrays.append(_parse(path, content, shape))
        checksums[name] = hashlib.sha256(content).hexdigest()
        if checksums[name] != expected:
            if not source_dir:
                raise Error(f"{path} fails its checksum. Remove it, or give a --source_dir.")
            say(f"Warning: {path} is not Fashion-MNIST's own file. It is used as it is.")

    images, labels = arrays
    if len(images) != len(labels):
        raise Error(f"{folder} has {len(images):,} images but {len(labels):,} labels.")
    if (found := np.unique(labels).tolist()) != list(range(len(CLASSES))):
        raise Error(f"The labels in {folder} should be 0 to {len(CLASSES) - 1}, and are {found}.")
    return Items([images[labels == label][:_ITEMS_PER_CLASS] for label in found], checksums)


def _find(folder: Path, name: str) -> Path | None:
    # Some archivers unpack the files with a dot for the second dash. torchvision adds raw/.
    names = (stem + end for stem in (name, name.replace("-idx", ".idx")) for end in ("", ".gz"))
    paths = (place / name for name in names for place in (folder, folder / "raw"))
    return next(filter(Path.is_file, paths), None)


def _unzipped(content: bytes) -> bytes:
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def _parse(path: Path, content: bytes, item: tuple[int, ...]) -> np.ndarray:
    """An IDX file of unsigned bytes, [n, *item]."""
    rank = 1 + len(item)
    start = 4 + 4 * rank
    if content[:4] != bytes([0, 0, 8, rank]) or len(content) < start:
        raise Error(f"{path} is not an IDX file of {'images' if item else 'labels'}.")
    shape = struct.unpack(f">{rank}I", content[4:start])
    if shape[1:] != item:
        raise Error(f"{path} has images of the shape {shape[1:]}, not {item}.")
    if (size := len(content) - start) != math.prod(shape):
        raise Error(f"{path} has {size:,} bytes of data, and its header says {math.prod(shape):,}.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _download(name: str, folder: Path) -> None:
    url = f"{URL}/{name}.gz"
    advice = (
        "Put Fashion-MNIST's two training files in a folder and give it as --source_dir, or "
        "install Debian's dataset-fashion-mnist."
    )
    say(f"Downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read()
        checksum = hashlib.sha256(_unzipped(content)).hexdigest()
    except (*_UNREADABLE, http.client.HTTPException) as error:
        raise Error(f"Could not download {url} ({files.reason(error)}). {advice}") from error
    if checksum != SHA256[name]:
        raise Error(f"{url} fails its checksum, and was not kept. {advice}")
    with files.replacing(folder / f"{name}.gz") as file:
        file.buffer.write(content)
