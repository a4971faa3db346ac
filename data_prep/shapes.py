"""Render scenes of coloured shapes with OpenGL, as a TFDS dataset for ilm_shapes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from data_prep import _export, _scenes
from data_prep._render import Renderer
from data_prep._sheet import contact_sheet
from emjax.datasets.dataset import Dataset, Example
from emjax.datasets.shapes import COARSE, COLORS, ROLES, SHAPES, SMALL, ShapesData
from emjax.support.settings import specs_of

_SHARD_SIZE = 256


def _sheet(dataset: Dataset) -> Any:
    """A row an example: three from each split."""
    tiles = []
    for split, size in dataset.splits.items():
        for example in dataset.select(split, range(min(3, size))):
            titles = [f"{split}: speaker", *(role.replace("_", " ") for role in ROLES[1:])]
            tiles += [(example[role], title) for role, title in zip(ROLES, titles, strict=True)]
    return contact_sheet(tiles, columns=len(ROLES))


def build(**settings: Any) -> str:
    dataset = ShapesData(**settings)
    # The PNG of such a plain scene grows with its side, not with its area.
    _export.require_space(dataset, len(ROLES) * 150 * dataset.size)
    renderer = Renderer(dataset.size)

    def examples(split: str, indices: range) -> Iterator[Example]:
        for index in indices:
            scenes = _scenes.example(dataset, split, index)
            images = dict(zip(ROLES, map(renderer.render, scenes), strict=True))
            yield images | {"colors": np.array([scene.colors for scene in scenes], np.int32)}

    held = zip(SHAPES, dataset.held_out_colors, strict=False)
    sources = {
        "shapes": list(SHAPES[: dataset.shapes]),
        "colors": list(COLORS),
        "held_out": {shape: COLORS[color] for shape, color in held},
    }
    description = "Referential rounds over rendered scenes of coloured shapes (Perkins, 2021)."
    return _export.export(
        dataset, _export.Recipe(description, sources, _SHARD_SIZE, examples, _sheet)
    )


if __name__ == "__main__":
    presets = {"small": SMALL, "coarse": COARSE, "compositional": SMALL}
    _export.run(__doc__, specs_of(ShapesData), presets, build)
