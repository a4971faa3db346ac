"""A table as Markdown, LaTeX and CSV. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from emjax.support.escaping import as_cell, as_shown, in_full, printable
from emjax.support.terminal import render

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

    def cells(self, rounded: bool = True) -> list[list[str]]:
        """The headers and the rows, as text."""
        text = as_shown if rounded else in_full
        rows = [
            [text(cell) + " *" * ((r, c) in self.marked) for c, cell in enumerate(row)]
            for r, row in enumerate(self.rows)
        ]
        return [list(map(printable, self.headers)), *rows]


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text).replace("\n", " ")

    headers, *rows = ([escape(cell) for cell in row] for row in table.cells())
    return f"{escape(printable(table.caption))}\n\n{render(headers, rows)}\n"


def as_latex(table: Table) -> str:
    escape = str.maketrans(_LATEX)
    header, *rows = (" & ".join(x.translate(escape) for x in row) + r" \\" for row in table.cells())
    lines = [
        f"% {printable(' '.join(table.caption.split()))}",
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{tabular}}{{{'l' * len(table.headers)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(table: Table) -> str:
    text = io.StringIO()
    rows = (map(as_cell, row) for row in table.cells(rounded=False))
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
