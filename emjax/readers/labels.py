"""Reads the labels of a user's features: a table with a row for each object."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from emjax.digests import digest
from emjax.errors import Error
from emjax.readers import unnamed
from emjax.readers.columns import Columns
from emjax.readers.file import File
from emjax.readers.object_files import read_columns
from emjax.readers.objects import Legend, coded
from emjax.readers.reading import Reading
from emjax.readers.roles import Roles, Wanted


class Labels(str):
    """Labels as the value of a setting. As text they are a digest of their content.

    Attributes:
        legend: it has no attributes if all the columns have other roles.
        codes: [objects, attributes]. Like `roles`, a work directory does not keep them.
    """

    legend: Legend
    codes: np.ndarray | None = None
    roles: Roles

    @classmethod
    def stored(cls, name: str, attributes: list[str], values: list[list[str]]) -> "Labels":
        self = cls(name)
        self.legend, self.roles = Legend(attributes, values), {}
        return self

    def as_json(self) -> dict[str, Any]:
        """The arguments of `stored`."""
        return {"name": str(self)} | self.legend._asdict()


def read_labels(given: Any, objects: int, reading: Reading, wanted: Wanted) -> Labels:
    """`given` is a path, an array, or columns by name such as a DataFrame."""
    if isinstance(given, str | os.PathLike):
        columns = read_columns(File(os.fspath(given), reading.encoding))
    else:
        columns = _in_memory(File("labels", content=b""), given)
    if len(columns) != objects:
        hint = " Its first line is taken as the header." * (
            columns.is_table and len(columns) + 1 == objects
        )
        raise Error(
            f"--labels: {columns.file.path} has {len(columns):,} rows, and --features has "
            f"{objects:,} objects. Each object needs one row, in the same order.{hint}"
        )
    legend, codes, roles = coded(columns, reading, wanted)
    labels = Labels.stored(f"labels_{digest([legend, codes, roles])}", *legend)
    labels.codes, labels.roles = codes, roles
    return labels


def _in_memory(file: File, given: Any) -> Columns:
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        cells = {str(name): _rows(given[name]) for name in given}
        if len(set(map(len, cells.values()))) > 1:
            raise Error("The columns of labels differ in length.")
        return Columns(file, "columns", cells, is_table=True)
    return unnamed.read(file, "an array", _rows(given), None, message=None)


def _rows(values: Any) -> list[Any]:
    rows = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(rows, list | tuple | range):
        raise Error("labels must be a path, an array with a row for each object, or named columns.")
    return [None if isinstance(x, float) and np.isnan(x) else x for x in rows]
