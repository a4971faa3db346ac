"""What the tests of several archives share."""

import importlib.util
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import emjax


def cases(names, marks, otherwise):
    """A case for each of `names`, with its `marks` if it has any, and else the mark `otherwise`."""
    return [pytest.param(name, marks=marks.get(name, otherwise)) for name in names]


def experiment_of(name, monkeypatch):
    """The class of this name. An example's comes from programs/ in the working directory."""
    program, _, kind = name.rpartition(".")
    if not program:
        return getattr(emjax, kind)
    spec = importlib.util.spec_from_file_location(program, f"programs/{program}.py")
    monkeypatch.setitem(sys.modules, program, module := importlib.util.module_from_spec(spec))
    exec(compile(Path(spec.origin).read_text(), spec.origin, "exec"), vars(module))
    return getattr(module, kind)


def assert_same_rows(rows, stored):
    """`stored` are the rows of a results.csv."""
    found = {(row["run"], str(row["generation"])): row for row in rows}
    assert len(found) == len(stored)
    for row in stored:
        now = found[row["run"], row["generation"]]
        assert {name: "" if now[name] is None else str(now[name]) for name in row} == row


def sizes(workdir):
    """The sum of the absolute parameters of each stored agent."""
    named = emjax.load(workdir).named
    leaves = {name: jax.tree.leaves(agent.params) for name, agent in named.items()}
    return {name: float(sum(np.abs(x).sum() for x in found)) for name, found in leaves.items()}
