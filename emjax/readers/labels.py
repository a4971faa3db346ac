"""Reads the labels of a user's features: a table with a row for each object."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emjax.readers.arrays import Stream
from emjax.readers.columns import Columns, key
from emjax.readers.objects import coded
from emjax.readers.reading import Reading
from emjax.readers.roles import VALIDATION, Roles, Wanted
from emjax.support.digests import digest
from emjax.support.errors import Error
from emjax.support.legend import Legend


class Labels(str):
    """Labels as the value of a setting. As text they are a digest of their content.

    Attributes:
        legend: it has no attributes if all the columns have other roles.
        codes: [objects, attributes]. Like `roles`, a work directory does not keep them.
        validating: the names of the roles that mark rows to validate on.
    """

    legend: Legend
    codes: np.ndarray | None = None
    roles: Roles
    validating: list[str]

    @classmethod
    def stored(
        cls,
        name: str,
        attributes: list[str],
        values: list[list[str]],
        validating: Sequence[str] = (),
    ) -> "Labels":
        self = cls(name)
        self.legend, self.roles, self.validating = Legend(attributes, values), {}, list(validating)
        return self

    def as_json(self) -> dict[str, Any]:
        """The arguments of `stored`."""
        more = {"validating": self.validating} if self.validating else {}
        return {"name": str(self)} | self.legend._asdict() | more


def read_labels(columns: Columns, objects: int, reading: Reading, wanted: Wanted) -> Labels:
    if not reading.meaning and len(columns.cells) > 1:  # One file may have the features too.
        features = [name for name, x in columns.cells.items() if _are_features(name, x)]
        columns.aside = [*columns.aside, *features]
    if len(columns) != objects:
        hint = ""
        if columns.separator is not None and len(columns) + 1 == objects and columns.has_names:
            hint = " If its first line is no header, give --header=no."
        elif (
            columns.separator is not None and len(columns) - 1 == objects and not columns.has_names
        ):
            hint = " If its first line is a header, give --header=yes."
        raise Error(
            f"--labels: {columns.source} has {len(columns):,} rows, and --features has "
            f"{objects:,} objects. Each object needs one row, in the same order.{hint}"
        )
    legend, codes, roles = coded(columns, reading, wanted)
    validating = [name for name in roles if name.startswith(f"{VALIDATION}=")]
    labels = Labels.stored(f"labels_{digest([legend, codes, roles])}", *legend, validating)
    labels.codes, labels.roles = codes, roles
    return labels


def _are_features(name: str, column: Any) -> bool:
    if not isinstance(column, Stream) or len(column.shape) < 2 or "label" in key(name):
        return key(name) == "features"
    first = next(iter(column.chunks())) if column.dtype.kind == "f" else np.zeros(1)
    return key(name) == "features" or bool(np.any(first % 1))
