"""The parts of a report, and their files. A user's text stays text in every format."""

import base64
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from emjax import files
from emjax.terminal import render, say

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the \\ that ends a row, this and * would be its arguments
    "*": "{*}",
    "±": r"$\pm$",
    "\n": " ",
}


class Table(NamedTuple):
    name: str  # of its files
    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    marked: frozenset[tuple[int, int]] = frozenset()  # (row, column) of held-out cells

    def cells(self) -> list[list[str]]:
        """The headers and the rows, as text."""
        rows = [
            [
                ("-" if cell is None else str(cell)) + " *" * ((r, c) in self.marked)
                for c, cell in enumerate(row)
            ]
            for r, row in enumerate(self.rows)
        ]
        return [list(self.headers), *rows]


class Picture(NamedTuple):
    name: str
    caption: str
    figure: Any  # matplotlib's


class Section(NamedTuple):
    title: str
    blocks: Iterable["Table | Picture | Section | str"]
    folded: bool = False


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text).replace("\n", " ")

    headers, *rows = ([escape(cell) for cell in row] for row in table.cells())
    return f"{escape(table.caption)}\n\n{render(headers, rows)}\n"


def as_latex(table: Table) -> str:
    escape = str.maketrans(_LATEX)
    header, *rows = (" & ".join(x.translate(escape) for x in row) + r" \\" for row in table.cells())
    lines = [
        f"% {' '.join(table.caption.split())}",
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{tabular}}{{{'l' * len(table.headers)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(table: Table) -> str:
    def inert(text: str) -> str:
        """A spreadsheet would run what starts like a formula."""
        formula = text.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+][\d.]*", text)
        return "'" + text if formula else text

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in table.cells())
    return text.getvalue()


def write(path: Path, title: str, sections: Iterable[Section]) -> None:
    """Writes the page, and each table and figure into the folder of the same name.

    That folder then holds nothing else.
    """
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    folder, earlier = path.with_suffix(""), _files_of(path)
    blocks = list(_saved(sections, folder))
    with files.replacing(path) as file:
        file.write(environment.from_string(template).render(title=title, blocks=blocks))
    present = _files_of(path)
    with files.writing(folder):
        for entry in list(folder.iterdir()) if folder.is_dir() else ():
            if entry.name not in present and entry.name in earlier:
                entry.unlink()
            elif entry.name not in present:  # It may be a user's own.
                _set_aside(entry, path.parent / files.EARLIER / folder.name)


def _files_of(page: Path) -> set[str]:
    """The names of the files that go with the figures and tables of a page, if there is one."""
    with files.reading(page):
        text = page.read_bytes().decode(errors="replace") if page.exists() else ""
    return {
        f"{name}.{suffix}"
        for name, first in re.findall(r'<figure id="([^"]+)">\s*<(\w+)', text)
        for suffix in (("md", "tex", "csv") if first == "figcaption" else ("pdf", "png"))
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
            # Without a date, the same results give the same file.
            for suffix, metadata in {"pdf": {"CreationDate": None}, "png": {}}.items():
                block.figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
                block.figure.set_layout_engine("none")  # it is laid out now
                with files.replacing(folder / f"{block.name}.{suffix}") as file:
                    file.buffer.write(content.getvalue())
            yield {
                "name": block.name,
                "caption": block.caption,
                "inches": block.figure.get_figwidth(),
                "png": base64.b64encode(content.getvalue()).decode(),
            }
