"""The values of --graph and of the chances of an update, as text that a work directory keeps."""

import os
from typing import Any

import numpy as np

from emjax.learners import graphs
from emjax.readers.matrices import read_square
from emjax.readers.reading import TableReading
from emjax.support.errors import Error

_NAMED = ("complete", "ring", "communities")
_MATRIX = "matrix:"
_MOST_MEMBERS = 128


def as_setting(flag: str, given: Any) -> str:
    """The name of a graph, or the numbers of a user's matrix in place of its file."""
    if isinstance(given, str) and (given in _NAMED or given.startswith(_MATRIX)):
        return given
    if isinstance(given, str | os.PathLike) and not os.path.exists(given):
        raise Error(f"--{flag}={given} is not one of {', '.join(_NAMED)}, nor a file.")
    matrix, *_ = read_square(given, flag, TableReading(), "A pair that never plays has 0.")
    if len(matrix) > _MOST_MEMBERS:
        raise Error(f"--{flag} has {len(matrix):,} rows, and the most is {_MOST_MEMBERS}.")
    return _MATRIX + "/".join("_".join(f"{x:g}" for x in row) for row in matrix)


def weights(graph: str, members: int, communities: int) -> np.ndarray | None:
    """The weight of each pair of agents, or None for the complete graph."""
    if graph == "complete":
        return None
    if graph in _NAMED:
        return graphs.ring(members) if graph == "ring" else graphs.communities(members, communities)
    try:
        return np.array([row.split("_") for row in graph[len(_MATRIX) :].split("/")], np.float32)
    except ValueError:
        raise Error(f"--graph={graph:.60} is no matrix. Give a file that has one.") from None


def as_chances(flag: str, given: Any) -> str:
    """One chance, or several joined by +."""
    try:
        found = np.array(given.split("+") if isinstance(given, str) else given, float).ravel()
    except (TypeError, ValueError):
        found = np.array([np.nan])
    if not (found.size and np.all((found >= 0) & (found <= 1))):
        raise Error(f"--{flag}={given} needs chances from 0 to 1, as in 0.5 or 1+0.5+0.1.")
    return "+".join(f"{x:g}" for x in found)


def chances(text: str) -> np.ndarray:
    return np.array(text.split("+"), np.float32)
