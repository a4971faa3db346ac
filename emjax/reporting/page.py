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
from emjax.support.terminal import say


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
    page = environment.from_string(template).render(
        title=title, blocks=list(_saved(sections, folder))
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


def _saved(blocks: Iterable[Any], folder: Path) -> Iterator[dict[str, Any]]:
    """Saves each block as it comes, so that one figure is in memory at a time."""
    for block in blocks:
        if isinstance(block, str):
            yield {"text": block}
        elif isinstance(block, Section):
            if inside := list(_saved(block.blocks, folder)):
                yield {"section": block, "blocks": inside}
        elif isinstance(block, Table):
            for suffix, convert in {"md": as_markdown, "tex": as_latex, "csv": as_csv}.items():
                with files.replacing(folder / f"{block.name}.{suffix}") as file:
                    file.write(convert(block))
            yield {"table": block}
        else:
            figures.fix_layout(block.figure)
            for suffix in ("pdf", "png"):
                content = figures.rendered(block.figure, suffix)
                with files.replacing(folder / f"{block.name}.{suffix}") as file:
                    file.buffer.write(content)
            with files.replacing(folder / f"{block.name}.csv") as file:
                file.write(figures.numbers_of(block.figure))
            yield {
                "name": block.name,
                "caption": block.caption,
                "inches": block.figure.get_figwidth(),
                "png": base64.b64encode(content).decode(),
            }
