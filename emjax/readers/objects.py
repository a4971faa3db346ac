"""Reads a user's table of objects, for a game to be played on."""

import dataclasses
import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from emjax.readers import tables, unnamed
from emjax.readers.columns import Columns
from emjax.readers.description import describe
from emjax.readers.meanings import read_meanings
from emjax.readers.reading import Reading
from emjax.readers.roles import RANKS, Roles, Wanted, read_roles
from emjax.support.digests import digest
from emjax.support.errors import Error
from emjax.support.legend import Legend
from emjax.support.terminal import say
from emjax.support.user_file import File


class Objects(str):
    """A table of objects as the value of a setting.

    As text it is a digest of the content. So results name the table without a path, and a sweep
    resumes on the same objects, however the file was moved or saved, and on no others.
    """

    legend: Legend
    rows: np.ndarray  # [objects, attributes], distinct and sorted
    roles: Roles

    @classmethod
    def of(
        cls, attributes: list[str], values: list[list[str]], rows: Any, roles: Any = None
    ) -> "Objects":
        rows, roles = np.asarray(rows, "<i4"), {k: np.asarray(x) for k, x in (roles or {}).items()}
        content = json.dumps([attributes, values]).encode() + rows.tobytes()
        content += digest(roles).encode() if roles else b""
        self = cls(f"table_{hashlib.sha256(content).hexdigest()[:8]}")
        self.legend, self.rows, self.roles = Legend(attributes, values), rows, roles
        return self

    def as_json(self) -> dict[str, Any]:
        """The arguments of `of`."""
        roles = {"roles": {k: x.tolist() for k, x in self.roles.items()}} if self.roles else {}
        return self.legend._asdict() | {"rows": self.rows.tolist()} | roles


def read_objects(
    path: str | Path, reading: Reading | None = None, wanted: Wanted | None = None
) -> Objects:
    reading, wanted = reading or Reading(), wanted or Wanted()
    file = File(path, reading.encoding, "--objects")
    columns = tables.read(file, reading, names=[file.picked, *wanted.names])
    reading = dataclasses.replace(reading, meaning=file.picked or reading.meaning)
    legend, codes, roles = coded(columns, reading, wanted)
    if not legend.attributes:
        raise Error(f"No column of {path} is left as an attribute. See --ignore.")
    rows, first, kinds = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    if repeats := len(codes) - len(rows):
        say(f"{path}: {repeats:,} of {len(codes):,} rows repeat an object, which counts once.")
    # An object has the sum of its rows' frequencies, and is held out if any of them is.
    roles = {k: np.bincount(kinds.ravel(), x).astype(x.dtype) for k, x in roles.items()}
    if wanted.ranks:
        roles[RANKS] = first.argsort().argsort() + 1.0
    return Objects.of(*legend, rows, roles)


def coded(columns: Columns, reading: Reading, wanted: Wanted) -> tuple[Legend, np.ndarray, Roles]:
    """Each row's values as numbers [rows, attributes], and its columns that have other roles."""
    chooses = reading.meaning or reading.ignore or wanted.holdout or wanted.frequencies
    if list(columns.cells) == ["attribute"] and chooses:
        columns = unnamed.numbered(columns)
    roles, uses = read_roles(columns, wanted, reading.decimal)
    taken = [name for names in uses.values() for name in names]
    found = read_meanings(columns, reading, taken, take_as="categories")
    say(describe(columns, found, other_uses=uses))
    if found is None or found.categories is None:
        return Legend([], []), np.zeros((len(columns), 0), np.int32), roles
    values, codes = [], []
    for column in zip(*found.categories, strict=True):
        values.append(sorted(set(column), key=_natural))
        codes.append(list(map({value: i for i, value in enumerate(values[-1])}.get, column)))
    is_numbered = columns.separator is not None and not columns.has_names
    attributes = [f"attribute {name}" if is_numbered else name for name in found.attributes]
    return Legend(attributes, values), np.array(codes, np.int32).T, roles


def _natural(value: str) -> tuple[int, float, str]:
    is_number = re.fullmatch(r"-?\d+([.,]\d+)?", value)
    return (0, float(value.replace(",", ".")), value) if is_number else (1, 0, value)
