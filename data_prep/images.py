"""Encode a folder of pictures with a pretrained backbone, as a TFDS dataset for referential.

The labels are the subfolders, or the columns of --labels. Files that cannot be read are named and
left out.
"""

import hashlib
import io
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from data_prep import _encoding, _export, _photos
from data_prep._sheet import contact_sheet
from emjax.datasets.dataset import Dataset, Example
from emjax.datasets.fashion import CANVAS
from emjax.datasets.images import THUMBNAIL, ImagesData
from emjax.readers.reading import Reading
from emjax.support import paths
from emjax.support.errors import Error
from emjax.support.files import reason
from emjax.support.settings import Spec, specs_of
from emjax.support.terminal import Progress, count, say

_BATCH, _SHARD_SIZE, _ON_THE_SHEET = 16, 128, 45
_FLAGS = {
    "source_dir": Spec("", "The folder of pictures: JPEG, PNG or WebP, in any subfolders."),
    "labels": Spec(
        "",
        "A CSV file with a header and a row for each picture. Its column `file`, or else its "
        "first, names the picture, and the others are labels. By default the subfolders are.",
    ),
    "encoding": specs_of(Reading)["encoding"],
    **{name: specs_of(ImagesData)[name] for name in ("data_dir", "title", "backbone", "parts")},
    "weights": _encoding.WEIGHTS_FLAG,
}


def _readable(folder: Path, names: list[str]) -> dict[str, str]:
    """The digest of each picture that opens. The others are named."""

    def digest(name: str) -> str | None:
        try:
            return hashlib.sha256(_photos.load(folder / name, CANVAS).tobytes()).hexdigest()
        except Image.UnidentifiedImageError:
            cause = "it is not JPEG, PNG or WebP"
        except Exception as error:  # Each of Pillow's decoders has errors of its own.
            cause = reason(error).rstrip(".")
        progress.say(f"Left out {_photos.as_text(name)}: {cause}.")
        return None

    with Progress(len(names), 0, unit="files") as progress:
        found = zip(names, progress.over(map(digest, names), "checking"), strict=True)
        return {name: own for name, own in found if own}


def _thumbnail(pixels: np.ndarray) -> io.BytesIO:
    small = Image.fromarray(pixels).resize((THUMBNAIL, THUMBNAIL), Image.Resampling.LANCZOS)
    small.save(content := io.BytesIO(), "JPEG", quality=85)
    content.seek(0)
    return content


def _sheet(dataset: Any) -> Any:
    """Some pictures from all over the dataset, as they are stored, above their labels."""
    values = list(dataset.label_values().values())
    rows = range(0, dataset.images, -(-dataset.images // _ON_THE_SHEET))

    def caption(example: Example) -> str:
        return ", ".join(own[x] for own, x in zip(values, dataset.labels_of(example), strict=True))[
            :22
        ]

    return contact_sheet([(x["thumbnail"], caption(x)) for x in dataset.select("train", rows)], 9)


def build(
    source_dir: str = "", labels: str = "", encoding: str = "", weights: str = "", **settings: Any
) -> str:
    if not source_dir or not (folder := paths.checked(source_dir, "--source_dir")).is_dir():
        raise Error(f"--source_dir={source_dir} must be a folder of pictures.")
    title = re.sub(r"[^A-Za-z0-9_-]+", "_", folder.resolve().name).strip("_")[:64] or "images"
    settings = {"title": title, **settings, "weights_id": _encoding.weights_id(weights)}
    root = ImagesData(**settings).root.resolve()
    table = _photos.LabelTable(labels, encoding) if labels else None
    names = _photos.files_in(folder, paths.checked(labels, "--labels") if labels else None)
    names = [
        name
        for name in names
        if not Path(os.path.realpath(folder / name)).is_relative_to(root / "emjax_images")
    ]
    digests = _readable(folder, names) if names else {}
    if not digests:
        raise Error(f"--source_dir={source_dir} has no JPEG, PNG or WebP picture that can be read.")
    left_out, names = len(names) - len(digests), list(digests)
    columns = table.labels_of(names) if table else _photos.labels_from_folders(names)
    values = {name: np.unique(column, return_inverse=True) for name, column in columns.items()}

    dataset = ImagesData(**settings, images=len(names), label_columns=len(columns))
    _export.require_space(dataset, 2 * int(np.prod(dataset.feature_shape)) + 10_000)
    encode, origin = _encoding.encoder(dataset.backbone, weights)

    def examples(split: str, indices: range) -> Iterator[Example]:
        for start in range(0, len(indices), _BATCH):
            rows = indices[start : start + _BATCH]
            pixels = np.stack([_unchanged(folder, names[row], digests) for row in rows])
            features = encode(np.resize(pixels, (_BATCH, *pixels.shape[1:])))  # One shape compiles.
            if dataset.parts == "pooled":
                features = features.mean(axis=(1, 2), dtype=np.float32).astype(np.float16)
            for row, picture, own in zip(rows, pixels, features, strict=False):
                example = {
                    "features": own,
                    "thumbnail": _thumbnail(picture),
                    "file": _photos.as_text(names[row]),
                }
                codes = np.array([codes[row] for _, codes in values.values()], np.int32)
                yield example | ({"labels": codes} if columns else {})

    content = repr([digests, columns]).encode("utf-8", "backslashreplace")
    sources = origin | {
        "images_sha256": hashlib.sha256(content).hexdigest(),
        "labels": [[name, own.tolist()] for name, (own, _) in values.items()],
    }
    description = f"{dataset.backbone} features of a folder of pictures."
    recipe = _export.Recipe(description, sources, _SHARD_SIZE, examples, _sheet, "--title")
    done = _export.export(dataset, recipe)
    if left_out:
        say(f"Left out, and named above: {count(left_out, 'file')}.")
    return f"{done}\nTo play on it:\n\n  {_command(dataset)}"


def _unchanged(folder: Path, name: str, digests: dict[str, str]) -> np.ndarray:
    try:
        pixels = _photos.load(folder / name, CANVAS)
        if hashlib.sha256(pixels.tobytes()).hexdigest() == digests[name]:
            return pixels
    except Exception:  # It could be read a moment ago.
        pass
    raise Error(
        f"{_photos.as_text(name)} changed during the export. Put it back, and run this again."
    )


def _command(dataset: Dataset) -> str:
    return f"python -m experiments.referential --features={shlex.quote(str(dataset.path.parent))}"


if __name__ == "__main__":
    _export.run(__doc__, _FLAGS, {"small": {"backbone": "resnet18", "parts": "pooled"}}, build)
