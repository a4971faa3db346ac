"""Naming data: what each row's meaning says about the world, and how often it is needed."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from emjax.readers import cells, numbers, tables
from emjax.readers.cells import Words
from emjax.readers.columns import Columns, listed
from emjax.readers.languages import Corpus
from emjax.readers.meanings import Meanings, check_finite
from emjax.readers.reading import Reading, TableReading
from emjax.readers.roles import read_frequencies
from emjax.support.errors import Error
from emjax.support.user_file import File


class Domain(NamedTuple):
    """The meanings that a corpus may name.

    Attributes:
        values: [meanings, numbers], each one's belief or its coordinates.
        prior: [meanings], how often each is needed.
        of_rows: [rows], the meaning in each row of the corpus.
        description: says where these came from, in a line.
    """

    values: np.ndarray
    prior: np.ndarray
    of_rows: np.ndarray
    description: str


def read_domain(corpus: Corpus, reading: Reading, beliefs: Any, are_points: bool) -> Domain:
    """`beliefs` is a path or a table in memory, or None if the meanings are coordinates."""
    if (meanings := corpus.meanings) is None:
        flag = "--belief_deviation" if beliefs is None else "--beliefs"
        raise Error(f"{flag} needs meanings, and {corpus.columns.source} has none. See --meaning.")
    if beliefs is None:
        return _of_own_points(corpus, meanings, reading)

    table, picked = _opened(beliefs, reading, meanings)
    keys, of_rows = _joined(corpus.columns, meanings, table)
    is_in_table = bool(reading.prior and table.named(reading.prior))
    priors = table.chosen("prior", reading.prior) if is_in_table else []
    others = {*keys, *priors, *table.aside}
    names = [x for x in picked or table.cells if x not in others]
    if not names:
        raise Error(f"--beliefs: {table.source} has no numbers beside the meanings.")
    remedy = "To pick the columns, give --beliefs=FILE:NAMES."
    values = numbers.of_columns(table, names, reading.decimal, remedy)
    _check_values(table, values, are_points)
    if is_in_table:
        prior = _read_prior(table, reading, np.arange(len(table)), len(table))
    else:
        prior = _read_prior(corpus.columns, reading, of_rows, len(table))
    matching = f"by {listed(keys)}" if keys else "by its row"
    about = f"{listed(names)} of {table.source}, where each meaning is found {matching}"
    return Domain(values, prior, of_rows, about)


def _of_own_points(corpus: Corpus, meanings: Meanings, reading: Reading) -> Domain:
    if meanings.numbers is None:
        raise Error(
            f"--belief_deviation needs coordinates, and the meanings in {corpus.columns.source} "
            "have words. Give a table of their coordinates as --beliefs."
        )
    check_finite(corpus.columns, meanings.numbers)
    points, of_rows = np.unique(meanings.numbers, axis=0, return_inverse=True)
    prior = _read_prior(corpus.columns, reading, of_rows, len(points))
    return Domain(points, prior, of_rows, f"{listed(meanings.attributes)}, as coordinates")


def _opened(given: Any, reading: Reading, meanings: Meanings) -> tuple[Columns, list[str]]:
    """The table of beliefs, and any columns that follow a colon in its path."""
    if not isinstance(given, str | os.PathLike):
        return tables.in_memory("beliefs", given), []
    file = File(given, reading.encoding, "--beliefs")
    known = [file.picked, reading.prior, *meanings.columns]
    table = tables.read(file, TableReading(decimal=reading.decimal), names=known)
    return table, table.chosen("beliefs", file.picked)


def _joined(corpus: Columns, meanings: Meanings, table: Columns) -> tuple[list[str], np.ndarray]:
    """The columns of `table` that name its meanings, and its row for each row of the corpus."""
    if (meant := meanings.categories) is None:
        raise Error(
            f"The meanings in {corpus.source} are real vectors, which name no row of --beliefs. "
            "Give --belief_deviation alone, to take them as coordinates."
        )
    keys = _key_columns(meanings, set(meant), table)
    names = _words(table, keys) if keys else _row_numbers(set(meant), table)
    rows: dict[Words, int] = {}
    for row, name in enumerate(names):
        if (first := rows.setdefault(name, row)) != row:
            raise table.error(row, f"the meaning {listed(name)} is in {table.place(first)} too.")
    for row, name in enumerate(meant):
        if name not in rows:
            raise corpus.error(row, f"{table.source} has no row for the meaning {listed(name)}.")
    return keys, np.array([rows[name] for name in meant])


def _key_columns(meanings: Meanings, meant: set[Words], table: Columns) -> list[str]:
    """Those with the names of the meaning's own, or else one that has each meaning once."""
    alike = [table.named(name) for name in meanings.columns if not name.isdigit()]
    if table.has_names and alike and all(len(names) == 1 for names in alike):
        return [name for (name,) in alike]
    for name in (x for x in table.cells if np.size(table[x][0]) == 1):
        if len(words := set(_words(table, [name]))) == len(table) and words >= meant:
            return [name]
    return []


def _words(table: Columns, names: Sequence[str]) -> list[Words]:
    return list(zip(*(map(cells.word, table[name]) for name in names), strict=True))


def _row_numbers(meant: set[Words], table: Columns) -> list[Words]:
    """The rows' numbers as meanings. Only a meaning at one end shows where the count starts."""
    for first, telling in ((0, 0), (1, len(table))):
        if (str(telling),) in meant:
            return [(str(first + row),) for row in range(len(table))]
    raise Error(
        f"Nothing says which row of {table.source} has which meaning. Give it the meaning's own "
        "columns, or number the meanings by its rows, from 0."
    )


def _check_values(table: Columns, values: np.ndarray, are_points: bool) -> None:
    if len(broken := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise table.error(broken[0], "a number is NaN or infinite.")
    broken = np.flatnonzero((values < 0).any(axis=1) | ~values.any(axis=1))
    if len(broken) and not are_points:
        raise table.error(
            broken[0],
            "a belief has weights from 0, which are not all 0. If these are coordinates, give "
            "--belief_deviation.",
        )


def _read_prior(table: Columns, reading: Reading, of_rows: np.ndarray, count: int) -> np.ndarray:
    """The weight of each of `count` meanings, from a table whose rows may repeat them."""
    if not reading.prior:
        return np.ones(count)
    if len(names := table.chosen("prior", reading.prior)) > 1:
        raise Error(f"--prior takes one column, not {listed(names)}.")
    weights, prior = read_frequencies(table, names[0], "prior", reading.decimal), np.zeros(count)
    meanings, firsts = np.unique(of_rows, return_index=True)
    prior[meanings] = weights[firsts]
    if len(odd := np.flatnonzero(prior[of_rows] != weights)):
        raise table.error(
            odd[0],
            f"--prior is {weights[odd[0]]:g} here, and {prior[of_rows[odd[0]]]:g} in an earlier "
            "row with this meaning. For how often a word was said, give --frequency.",
        )
    return prior
