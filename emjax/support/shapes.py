"""How an object of any shape falls into the parts that an agent can attend over."""

import math
from collections.abc import Sequence

_MOST_COLOURS = 4  # Red, green, blue and opacity.


def is_picture(shape: Sequence[int]) -> bool:
    """Whether one object of this shape is [height, width, colours]."""
    return len(shape) == 3 and shape[-1] <= _MOST_COLOURS


def parts_and_features(shape: Sequence[int]) -> tuple[int, int]:
    """An object's last axis has its features, and each place along the others is a part.

    A picture is one part, since a pixel says little without its place.
    """
    return (1, math.prod(shape)) if is_picture(shape) else (math.prod(shape[:-1]), shape[-1])
