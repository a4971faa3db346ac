"""Turns a sheet of an Excel workbook into lines of text, which are then read as any table is."""

import csv
import io
import itertools
import re
import shlex
import warnings
import zipfile
from collections.abc import Collection, Iterator
from typing import IO, Any

from emjax.readers.columns import Columns, key, listed
from emjax.support.errors import Error
from emjax.support.user_file import File, check_size

# This stands for a formula that has no value, before its cell's address. XML cannot hold it.
_UNCOMPUTED = "\uffff"


def lines_of(file: File, stream: IO[bytes], wanted: Collection[str]) -> list[str]:
    """The sheet that is picked, or that has the `wanted` names, with a line for each row."""
    sheets: dict[str, list[list[str]]] = {}
    with warnings.catch_warnings(action="ignore"):  # of styles and the like, which openpyxl skips
        for title, own in _sheets(stream):
            rows, cells = list[list[str]](), 0
            for row in own:
                check_size(file.path, 8 * (cells := cells + len(row)), len(rows))
                rows.append(["" if x is None else str(x).replace("\n", " ") for x in row])
            sheets |= {title: rows} if any(map(any, rows)) else {}
    names = [n for n, x in sheets.items() if any(key(c) in wanted for row in x[:20] for c in row)]
    if file.picked in sheets:
        names, file.picked = [file.picked], ""
    if len(names := names or list(sheets)) > 1:
        example = shlex.quote(f"{file.path}:{names[0]}")
        raise Error(f"{file.path} has the sheets {listed(names)}. Pick one, as in {example}.")
    rows = sheets[names[0]] if names else [[]]
    width, text = max(map(len, rows)), io.StringIO()
    check_size(file.path, width * len(rows))
    padded = (row + [""] * (width - len(row)) if any(row) else [] for row in rows)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return text.getvalue().split("\n")


def _sheets(stream: IO[bytes]) -> Iterator[tuple[str, Iterator[Any]]]:
    """Each sheet's title, and the values in its rows.

    A program that writes a formula does not compute it. It stores no value, or it stores 0 and
    asks for all to be computed when the workbook is opened.
    """
    import openpyxl

    archive = zipfile.ZipFile(stream)
    parts = (archive.read(x) for x in archive.namelist() if x.startswith("xl/worksheets/"))
    has_formulas = any(re.search(rb"<(\w+:)?f[ >]", part) for part in parts)
    is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")

    def value(stored: Any, written: Any) -> Any:
        is_empty = stored.value is None and stored.data_type != "str"
        if written.data_type == "f" and (is_empty or (is_stale and stored.value == 0)):
            return _UNCOMPUTED + written.coordinate
        return stored.value

    books = [
        openpyxl.load_workbook(stream, read_only=True, data_only=only_values).worksheets
        for only_values in ([True, False] if has_formulas else [True])
    ]
    for sheet in itertools.chain(*books):
        sheet.reset_dimensions()
    for stored, *written in zip(*books, strict=True):
        if not written:
            yield stored.title, stored.iter_rows(values_only=True)
        else:
            pairs = zip(stored.iter_rows(), written[0].iter_rows(), strict=True)
            yield stored.title, (list(map(value, *pair)) for pair in pairs)


def uncomputed(file: File, columns: Columns) -> dict[str, str]:
    """For each column that has a formula without a value, why it cannot be used."""
    found = {}
    for name, column in columns.cells.items() if any(_UNCOMPUTED in x for x in file.lines) else ():
        if cell := next((x for x in (name, *column) if _UNCOMPUTED in str(x)), None):
            found[name] = (
                f"{file.path}: the formula in {str(cell).rpartition(_UNCOMPUTED)[2]} has no stored "
                "value. Open the workbook in a spreadsheet program and save it, which computes it."
            )
    return found
