"""Contact sheets: a dataset at a glance."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_TILE, _CAPTION, _GAP = 128, 18, 4


def contact_sheet(tiles: Sequence[tuple[np.ndarray, str]], columns: int) -> Image.Image:
    """A grid of images, each above its caption."""
    width, height = _TILE + _GAP, _TILE + _CAPTION + _GAP
    size = columns * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for index, (pixels, caption) in enumerate(tiles):
        row, column = divmod(index, columns)
        x, y = _GAP + column * width, _GAP + row * height
        # A small image shows its pixels, as the agents see them.
        method = Image.Resampling.NEAREST if len(pixels) < _TILE else Image.Resampling.LANCZOS
        sheet.paste(Image.fromarray(pixels).resize((_TILE, _TILE), method), (x, y))
        pen.text((x, y + _TILE + 2), caption, "black", font)
    return sheet
