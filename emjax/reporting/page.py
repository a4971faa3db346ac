"""The parts of a report, and their files. A user's text stays text on the page."""

import base64
import itertools
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from emjax.reporting import figures
from emjax.reporting.tables import Table, as_csv, as_latex, as_markdown
from emjax.support import files
from emjax.support.escaping import printable
from emjax.support.forking import on_cores
from emjax.support.terminal import say
from emjax.sweep.startup import cpu_cores

_MOST_CORES, _FIGURES_A_CORE = 8, 6
_MOST_ROWS = 16  # A longer table is folded.


class Finding(str):
    """A paragraph that stands out."""


class Picture(NamedTuple):
    name: str
    caption: str
    figure: Any  # matplotlib's


class Section(NamedTuple):
    title: str
    blocks: Iterable["Table | Picture | Section | str"]
    folded: bool = False


def write(path: Path, title: str, sections: Iterable[Section]) -> None:
    """Writes the page, and each table and figure into the folder of the same name.

    That folder then holds nothing else. Only the last page and its own files are replaced or
    deleted: any other file may be a user's, and moves to earlier/.
    """
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    folder, aside = path.with_suffix(""), path.parent / files.EARLIER
    with files.reading(path):
        last = path.read_bytes().decode(errors="replace") if path.exists() else None
    is_a_report = last is not None and f"<title>{title}</title>" in last
    own = _files_of(last) if last and is_a_report else set()
    with files.writing(folder):
        if last is not None and not is_a_report:
            _set_aside(path, aside)
        for entry in files.entries(folder):
            if entry.name not in own:
                _set_aside(entry, aside / folder.name)
    pictures = _Pictures(folder)
    blocks = list(_saved(sections, folder, pictures))
    pictures.save()
    page = environment.from_string(template).render(
        title=title, blocks=blocks, most_rows=_MOST_ROWS
    )
    with files.replacing(path) as file:
        file.write(printable(page))
    with files.writing(folder):
        for name in own - _files_of(page):
            (folder / name).unlink(missing_ok=True)


def _files_of(page: str) -> set[str]:
    """The names of the files that go with the figures and tables of a page."""
    return {
        f"{name}.{suffix}"
        for name, first in re.findall(r'<figure id="([\w-]+)">\s*<(\w+)', page)
        for suffix in (("md", "tex", "csv") if first == "figcaption" else ("pdf", "png", "csv"))
    }


def _set_aside(entry: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    names = (f"{number}_{entry.name}" if number else entry.name for number in itertools.count())
    files.move(entry, next(folder / name for name in names if not (folder / name).exists()))
    say(f"{entry} is no part of this report, and is now in {folder}.")


def _contents(picture: Picture) -> dict[str, bytes]:
    """A figure's files, by their suffixes."""
    figures.fix_layout(picture.figure)
    drawn = {suffix: figures.rendered(picture.figure, suffix) for suffix in ("pdf", "png")}
    return drawn | {"csv": figures.numbers_of(picture.figure).encode()}


class _Pictures:
    """Draws figures on all the cores, and holds only a few for each in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._cores = folder, min(cpu_cores(), _MOST_CORES)
        self._waiting: list[tuple[Picture, dict[str, Any]]] = []

    def add(self, picture: Picture) -> dict[str, Any]:
        """What the page shows of it, which is complete after `save`."""
        width = picture.figure.get_figwidth()
        shown = {"name": picture.name, "caption": picture.caption, "inches": width}
        self._waiting.append((picture, shown))
        if len(self._waiting) == _FIGURES_A_CORE * self._cores:
            self.save()
        return shown

    def save(self) -> None:
        waiting, self._waiting = self._waiting, []
        drawn = on_cores(_contents, [picture for picture, _ in waiting], self._cores)
        for (picture, shown), contents in zip(waiting, drawn, strict=True):
            shown["png"] = base64.b64encode(contents["png"]).decode()
            for suffix, content in contents.items():
                with files.replacing(self._folder / f"{picture.name}.{suffix}") as file:
                    file.buffer.write(content)


def _saved(blocks: Iterable[Any], folder: Path, pictures: _Pictures) -> Iterator[dict[str, Any]]:
    """What the page shows of each block, whose files are saved or left to `pictures`."""
    for block in blocks:
        if isinstance(block, str):
            yield {"text": block, "stands_out": isinstance(block, Finding)}
        elif isinstance(block, Section):
            if inside := list(_saved(block.blocks, folder, pictures)):
                yield {"section": block, "blocks": inside}
        elif isinstance(block, Table):
            for suffix, convert in {"md": as_markdown, "tex": as_latex, "csv": as_csv}.items():
                with files.replacing(folder / f"{block.name}.{suffix}") as file:
                    file.write(convert(block))
            yield {"table": block}
        else:
            yield pictures.add(block)
