"""Finds the pictures in a user's folder, opens them as they are meant to look, and labels them."""

import collections
import os
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps

from emjax.readers import tables
from emjax.readers.columns import listed
from emjax.readers.reading import TableReading
from emjax.support.errors import Error
from emjax.support.terminal import count, say
from emjax.support.user_file import File

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_MOST_PIXELS = 2**28
_FILE_COLUMNS = ("file", "filename", "file_name", "path", "filepath", "image", "name")


def files_in(folder: Path, but: Path | None) -> list[str]:
    """Every file that is not hidden, by its path within `folder`, in order."""

    def refuse(error: OSError) -> None:
        raise Error(f"--source_dir: {error.filename} cannot be read: {error.strerror}.")

    found, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # A link may lead back.
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(x for x in folders if not x.startswith((".", "__MACOSX")))
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [
            x.relative_to(folder).as_posix()
            for x in paths
            if not but or os.path.realpath(x) != os.path.realpath(but)
        ]
    return sorted(found)


def as_text(name: str) -> str:
    """A file's name may have bytes that are no letters."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def load(path: Path, side: int) -> np.ndarray:
    """uint8 [side, side, 3]: upright, white where it is transparent, and stretched to fit."""
    if not path.is_file():
        raise ValueError("it is not a plain file")
    Image.MAX_IMAGE_PIXELS = _MOST_PIXELS // 2  # Pillow refuses at twice this, and warns before.
    with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as stored:
        stored.draft(None, (2 * side, 2 * side))  # A large JPEG decodes far faster at a small size.
        image = ImageOps.exif_transpose(stored)
        if image.mode[0] in "IF":  # Pillow would clip these to the range of 8 bits.
            is_16_bits = image.mode.startswith("I;16") or stored.format == "PNG"
            image = Image.fromarray(_as_8_bits(np.asarray(image), is_16_bits))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC))


def _as_8_bits(pixels: np.ndarray, is_16_bits: bool) -> np.ndarray:
    """Floats and 32-bit integers do not say what white is, so it is the least that fits them."""
    if is_16_bits:
        return (pixels >> 8).astype(np.uint8)
    whites = [1] * (pixels.dtype.kind == "f") + [255, 65535, 2**31 - 1]
    # Resizing leaves some values a little outside the range.
    white = next((x for x in whites if pixels.max() <= 1.25 * x), None)
    if white is None or not pixels.min() >= -0.25 * white:
        raise ValueError(
            f"its pixels run from {pixels.min():g} to {pixels.max():g}, and not from 0"
        )
    return np.rint(np.clip(pixels / white, 0, 1) * 255).astype(np.uint8)


def labels_from_folders(names: Sequence[str]) -> dict[str, list[str]]:
    """A column for each level of subfolders that all the pictures have."""
    folders = [PurePosixPath(as_text(name)).parent.parts for name in names]
    levels = min(map(len, folders))
    if not levels and any(folders):
        raise Error(
            f"{as_text(names[folders.index(())])} is in no subfolder, though other pictures are, "
            "so it has no label. Move it, or give --labels."
        )
    titles = ["class"] if levels == 1 else [f"folder_{i + 1}" for i in range(levels)]
    return {title: [own[i] for own in folders] for i, title in enumerate(titles)}


class LabelTable:
    """A table with a column of file names. Each is a path in the folder, or the end of one."""

    def __init__(self, path: str, encoding: str) -> None:
        file = File(path, encoding, "--labels")
        self._columns = tables.read(file, TableReading(header="yes"), names=_FILE_COLUMNS)
        known = (found for name in _FILE_COLUMNS for found in self._columns.named(name))
        self._files = next(known, next(iter(self._columns.cells)))

    def labels_of(self, names: Sequence[str]) -> dict[str, list[str]]:
        columns, by_ending = self._columns, collections.defaultdict(list)
        for at, name in enumerate(names):
            path = PurePosixPath(_composed(name))
            endings = {path.parts[i:] for i in range(len(path.parts))} | {(path.stem,)}
            for ending in endings:
                by_ending[ending].append(at)
        whole = {PurePosixPath(_composed(name)).parts: [at] for at, name in enumerate(names)}
        rows: dict[int, int] = {}
        for row, cell in enumerate(map(str, columns[self._files])):
            parts = PurePosixPath(cell.replace("\\", "/")).parts
            longer = (whole[parts[i:]] for i in range(1, len(parts)) if parts[i:] in whole)
            found = whole.get(parts) or by_ending.get(parts) or next(longer, [])
            if len(found) > 1:
                raise columns.error(row, f"{cell!r} may be {listed(names[at] for at in found)}.")
            if found and rows.setdefault(found[0], row) != row:
                raise columns.error(row, f"{cell!r} is also in {columns.place(rows[found[0]])}.")
        if missing := [as_text(name) for at, name in enumerate(names) if at not in rows]:
            raise Error(
                f"--labels={columns.source} has no row for {count(len(missing), 'picture')}, by "
                f"its column {self._files!r}: {listed(missing)}."
            )
        if spare := len(columns) - len(rows):
            say(f"{columns.source}: {count(spare, 'row')} with no readable picture left out.")
        kept = (name for name in columns.cells if name not in (self._files, *columns.aside))
        others = {name: ["" if x is None else str(x) for x in columns[name]] for name in kept}
        return {name: [own[rows[at]] for at in range(len(names))] for name, own in others.items()}


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and a table's text is read with them joined."""
    return unicodedata.normalize("NFC", as_text(name))
