"""Saves a figure for a paper, with the numbers that it shows as a table."""

import io
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import LineCollection, PathCollection, PolyCollection, QuadMesh
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.patches import StepPatch
from matplotlib.ticker import FixedLocator

from emjax.reporting import style
from emjax.reporting.tables import Table, as_csv
from emjax.support import files
from emjax.support.errors import Error
from emjax.support.terminal import say

_HEADERS = ("panel", "x_axis", "y_axis", "series", "mark", "x", "y", "low", "high", "value")
# Without a date, the same results give the same file.
_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}

Mark = dict[str, Any]


def save_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    """Writes a matplotlib `figure` as PDF, SVG or PNG, and its numbers as a CSV beside that.

    The CSV has the figure's name, with a number added if a file of another kind has that name.
    """
    place = files.locate(path)
    if (suffix := place.suffix[1:].lower()) not in _METADATA:
        raise Error(f"{path} must end in .pdf, .svg or .png.")
    with style.for_saving():
        content = rendered(figure, suffix)
    with files.replacing(place) as file:
        file.buffer.write(content)
    usual = place.with_suffix(".csv")
    others = (place.with_name(f"{place.stem}_{number}.csv") for number in itertools.count(1))
    table = next(filter(_is_free_for_numbers, itertools.chain([usual], others)))
    with files.replacing(table) as file:
        file.write(numbers_of(figure))
    if table != usual:
        say(f"{usual} is another file, so the figure's numbers are in {table}.")


def _is_free_for_numbers(path: Path) -> bool:
    """Whether there is no such file, or it has the numbers of an earlier figure."""
    header = as_csv(Table("", "", _HEADERS, [])).encode()
    with files.reading(path):
        if not path.exists() or path.is_dir():
            return not path.exists()
        with path.open("rb") as file:
            return file.read(len(header)) == header


def fix_layout(figure: Any) -> None:
    """Lays a figure out for good. While it has a layout engine, each save draws it twice."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)


def rendered(figure: Any, suffix: str) -> bytes:
    figure.savefig(content := io.BytesIO(), format=suffix, metadata=_METADATA[suffix])
    return content.getvalue()


def numbers_of(figure: Any) -> str:
    """A CSV with a row for each point, band, bar and cell. Photographs have none."""
    rows = []
    for number, axes in enumerate(figure.axes, 1):
        titles = axes.get_title() or number, axes.get_xlabel(), axes.get_ylabel()
        names = {"x": _names(axes.xaxis), "y": _names(axes.yaxis)}
        for mark in () if axes.get_label() == "<colorbar>" else _marks(axes):
            mark |= {x: own[round(mark[x])] for x, own in names.items() if _is_named(mark, x, own)}
            cells = (*titles, *(mark.get(name, "") for name in _HEADERS[3:]))
            rows.append([" ".join(x.split()) if isinstance(x, str) else f"{x:.7g}" for x in cells])
    return as_csv(Table("", "", _HEADERS, rows))


def _names(axis: Any) -> dict[int, str]:
    """The names along an axis of categories. A panel may leave them to the first one."""
    if not isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator):
        return {}
    places = axis.get_majorticklocs()
    texts = axis.get_major_formatter().format_ticks(places)
    if not any(texts) and axis.axes is not (first := axis.axes.figure.axes[0]):
        return _names(getattr(first, f"{axis.axis_name}axis"))
    is_counted = np.array_equal(places, np.arange(len(places)))
    return dict(enumerate(texts)) if is_counted and all(texts) else {}


def _is_named(mark: Mark, axis: str, names: dict[int, str]) -> bool:
    return axis in mark and np.isfinite(mark[axis]) and round(mark[axis]) in names


def _series(artist: Any) -> str:
    """matplotlib's own labels start with an underscore. An id names what no legend is to have."""
    label = artist.get_label() or ""
    return (getattr(artist, "get_gid", str)() or "") if label.startswith("_") else label


def _marks(axes: Any) -> Iterator[Mark]:
    in_containers = {id(x) for container in axes.containers for x in container.get_children()}
    for container in axes.containers:
        for mark in _of_container(container):
            yield {"series": _series(container)} | mark
    for artist in (*axes.lines, *axes.collections, *axes.patches, *axes.images):
        if id(artist) not in in_containers:
            yield from ({"series": _series(artist)} | mark for mark in _of_artist(artist))


def _of_container(container: Any) -> Iterator[Mark]:
    if isinstance(container, BarContainer):
        for bar, value in zip(container, container.datavalues, strict=True):  # type: ignore[arg-type]
            x, y = bar.get_center()
            place = {"x": x} if container.orientation == "vertical" else {"y": y}
            yield {"mark": "bar", **place, "value": value}
    elif isinstance(container, ErrorbarContainer) and (line := container.lines[0]):
        bars = container.lines[2][-1].get_segments() if container.has_yerr else []
        ends = {x[0, 0]: {"low": x[0, 1], "high": x[1, 1]} for x in bars if len(x)}
        for x, y in np.asarray(line.get_xydata()):
            yield {"mark": "mean", "x": x, "y": y} | ends.get(x, {})


def _of_artist(artist: Any) -> Iterator[Mark]:
    if isinstance(artist, PathCollection):
        yield from ({"mark": "point", "x": x, "y": y} for x, y in np.asarray(artist.get_offsets()))
    elif isinstance(artist, PolyCollection):
        for corners in (np.asarray(path.vertices) for path in artist.get_paths()):
            for x in np.unique(corners[:, 0]):
                edges = corners[corners[:, 0] == x, 1]
                yield {"mark": "band", "x": x, "low": edges.min(), "high": edges.max()}
    elif isinstance(artist, LineCollection):
        yield from (
            {"mark": "line", "x": x, "y": y} for own in artist.get_segments() for x, y in own
        )
    elif isinstance(artist, StepPatch):  # The outline of a histogram.
        values, edges, _ = artist.get_data()
        along = "x" if artist.orientation == "vertical" else "y"
        for centre, value in zip((edges[:-1] + edges[1:]) / 2, values, strict=True):
            yield {"mark": "bar", along: centre, "value": value}
    elif hasattr(artist, "get_xydata"):
        yield from ({"mark": "line", "x": x, "y": y} for x, y in artist.get_xydata())
    elif isinstance(artist, QuadMesh) or hasattr(artist, "get_extent"):
        cells: np.ndarray = np.ma.filled(np.ma.asarray(artist.get_array(), float), np.nan)
        if cells.ndim == 2 and artist.get_cmap().name not in ("gray", "gray_r"):
            yield from (
                {"mark": "cell", "x": x, "y": y, "value": z} for (y, x), z in np.ndenumerate(cells)
            )
