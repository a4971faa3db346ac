"""What each scene shows, and where. Nothing here needs OpenGL."""

import functools
from typing import NamedTuple

import numpy as np

from emjax.datasets.shapes import ROLES, ShapesData

# The camera looks at the origin from above and in front. The ground is the plane z = 0.
EYE = np.array([0.0, -8.0, 8.0])
FOCAL_LENGTH = 3.7  # in half-widths of the image
RADIUS = 1.0  # of a ball around a shape's centre that holds all of it
HEIGHTS = (0.57, 0.85, 0.72)  # of each shape's centre above the ground

_FORWARD = -EYE / np.linalg.norm(EYE)
_RIGHT = np.array([1.0, 0.0, 0.0])
AXES = np.stack([_RIGHT, np.cross(_RIGHT, _FORWARD), _FORWARD])
"""The camera's right, up and forward directions."""


class Scene(NamedTuple):
    colors: np.ndarray  # [shapes], indices into COLORS
    centers: np.ndarray  # [shapes, 3]
    turns: np.ndarray  # [shapes], radians about the vertical
    ground: np.ndarray  # [2, 3], the RGB of the two kinds of square


_colorings = functools.cache(ShapesData.colorings)


def example(dataset: ShapesData, split: str, index: int) -> list[Scene]:
    """A scene for each role. It depends on no other example, so shards can be made in any order."""
    training = split == "train"
    rng = np.random.default_rng([dataset.seed, int(training), index])
    meanings, held = _colorings(dataset)
    meaning = rng.choice(meanings[held if held.any() and not training else ~held])
    near = (meanings != meaning).sum(axis=1) == 1
    if training and dataset.distractors == "seen":
        near &= ~held
    distractors = rng.choice(meanings[near], len(ROLES) - 2, replace=False)
    return [_arrange(colors, rng) for colors in (meaning, meaning, *distractors)]


def _arrange(colors: np.ndarray, rng: np.random.Generator) -> Scene:
    shapes = len(colors)
    while True:
        tries = rng.uniform((-3, -4.5, 0), (3, 4, 0), (64, shapes, 3))
        tries[..., 2] = HEIGHTS[:shapes]
        if (good := _all_visible(tries)).any():
            turns, ground = rng.uniform(0, 2 * np.pi, shapes), rng.uniform(0.15, 0.45, (2, 3))
            return Scene(colors, tries[good.argmax()], turns, ground)


def _all_visible(centers: np.ndarray) -> np.ndarray:
    """For arrangements [n, shapes, 3]: every shape's ball is in the frame, and hides no other."""
    seen = (centers - EYE) @ AXES.T
    to_edge = (seen[..., 2:] - FOCAL_LENGTH * np.abs(seen[..., :2])) / np.hypot(1, FOCAL_LENGTH)
    distance = np.linalg.norm(seen, axis=-1)
    direction, angle = seen / distance[..., None], np.arcsin(RADIUS / distance)
    a, b = np.triu_indices(centers.shape[1], 1)
    apart = np.sum(direction[:, a] * direction[:, b], axis=-1) < np.cos(angle[:, a] + angle[:, b])
    return (to_edge > RADIUS).all(axis=(1, 2)) & apart.all(axis=1)
