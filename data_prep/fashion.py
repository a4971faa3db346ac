"""Encode pairs of Fashion-MNIST items with a pretrained backbone, as a TFDS dataset for fashion."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from data_prep import _encoding, _export, _idx, _patches
from data_prep._sheet import contact_sheet
from emjax.datasets import fashion
from emjax.datasets.dataset import Dataset, Example
from emjax.datasets.fashion import CANVAS, CLASSES, ITEM, PAIRS, FashionData
from emjax.support.settings import Spec, specs_of

_BATCH = 15  # divides the 45 types, so that every batch is whole
_SHARD_SIZE = 10 * len(PAIRS)
_TWINS = 30  # images of each class, on which a whitening is fitted
_FLAGS = {name: spec for name, spec in specs_of(FashionData).items() if name != "weights_id"} | {
    "source_dir": Spec(
        "",
        "A folder with Fashion-MNIST's IDX files. By default they come from Debian's "
        "dataset-fashion-mnist if it is installed, and are downloaded if not.",
    ),
    "weights": _encoding.WEIGHTS_FLAG,
}

Encode = Callable[[np.ndarray], np.ndarray]


def compose(items: _idx.Items, seed: int, index: int) -> Example:
    """Example `index`, but for its features. It depends on no other example."""
    return _placed(items, np.random.default_rng([seed, index]), PAIRS[index % len(PAIRS)])


def _placed(items: _idx.Items, rng: np.random.Generator, classes: tuple[int, int]) -> Example:
    corners = np.zeros((2, 2), np.int32)
    while np.abs(corners[0] - corners[1]).max() < ITEM:
        corners = rng.integers(0, CANVAS - ITEM, (2, 2), np.int32, endpoint=True)
    return {
        "classes": np.array(classes, np.int32),
        "boxes": np.hstack([corners, corners + ITEM]),
        "items": np.stack([rng.choice(items.by_class[label]) for label in classes]),
    }


def _images(examples: list[Example]) -> np.ndarray:
    return np.stack([fashion.draw(e["items"], e["boxes"]) for e in examples])


def _smoothed(encode: Encode, weight: float) -> Encode:
    return lambda images: _patches.smoothed(encode(images), weight)


def _whitened(encode: Encode, items: _idx.Items, dataset: FashionData) -> Encode:
    """It is fitted on images with two items of one class, so it knows no pair that is held out."""
    rng = np.random.default_rng([dataset.seed, 0, 1])  # No example has this stream.
    twins = [_placed(items, rng, (x, x)) for x in range(len(CLASSES)) for _ in range(_TWINS)]
    sample = [encode(_images(twins[i : i + _BATCH])) for i in range(0, len(twins), _BATCH)]
    whiten = _patches.whitening(np.concatenate(sample), dataset.whitened_channels)
    return lambda images: whiten(encode(images))


def _sheet(dataset: Dataset) -> Any:
    """One image of each type, redrawn from what is stored."""
    tiles = [
        (fashion.draw(e["items"], e["boxes"]), " + ".join(CLASSES[c] for c in e["classes"]))
        for e in dataset.select("train", range(len(PAIRS)))
    ]
    return contact_sheet(tiles, columns=9)


def build(source_dir: str = "", weights: str = "", **settings: Any) -> str:
    dataset = FashionData(**settings, weights_id=_encoding.weights_id(weights))
    feature_bytes = 2 * math.prod(dataset.feature_shape)
    _export.require_space(dataset, feature_bytes + 2 * fashion.ORIGINAL**2 + 500)
    items = _idx.load(source_dir, dataset.root / "downloads" / "fashion-mnist")
    encode, origin = _encoding.encoder(dataset.backbone, weights)
    if dataset.smoothing:
        encode = _smoothed(encode, dataset.smoothing)
    if dataset.whitened_channels:
        encode = _whitened(encode, items, dataset)

    def examples(split: str, indices: range) -> Iterator[Example]:
        for start in indices[::_BATCH]:
            batch = [compose(items, dataset.seed, start + i) for i in range(_BATCH)]
            features = encode(_images(batch))
            yield from (e | {"features": f} for e, f in zip(batch, features, strict=True))

    sources = {
        "classes": list(CLASSES),
        "items_sha256": items.checksums,
        **origin,
    }
    description = (
        f"{dataset.backbone} features of pairs of items (Ri et al., 2023) from Zalando's "
        "Fashion-MNIST (Xiao et al., 2017)."
    )
    return _export.export(
        dataset, _export.Recipe(description, sources, _SHARD_SIZE, examples, _sheet)
    )


if __name__ == "__main__":
    presets = {"small": fashion.SMALL, "compositional": fashion.COMPOSITIONAL}
    _export.run(__doc__, _FLAGS, presets, build)
