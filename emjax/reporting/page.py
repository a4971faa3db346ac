"""The parts of a report, and their files. A user's text stays text in every format."""

import base64
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from emjax import files
from emjax.terminal import render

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
    """Writes the page, and each table and figure into the folder of the same name."""
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    blocks = list(_saved(sections, path.with_suffix("")))
    with files.replacing(path) as file:
        file.write(environment.from_string(template).render(title=title, blocks=blocks))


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
