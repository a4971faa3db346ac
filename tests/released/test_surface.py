"""surface.json is what programs may rely on. An addition goes into it, and nothing leaves."""

import importlib.util
import inspect
import json
import runpy
from pathlib import Path

import pytest

import emjax
from emjax import command, extend
from emjax.__main__ import _COMMANDS

PINNED = Path(__file__).with_name("surface.json")
EXPERIMENTS = (emjax.OneHot, emjax.Fashion, emjax.ILMSymbolic, emjax.ILMShapes)
METHODS = {
    extend.Game: ("speaker_view", "listener_view"),
    extend.Referential: ("meanings", "game", "speaker"),
    extend.Speaker: ("encode", "start", "step"),
}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def names():
    found = {}
    for module in (emjax, emjax.metrics, emjax.analysis, extend):
        for name in module.__all__:
            value = getattr(module, name)
            kind = signature(value) if inspect.isfunction(value) else "name"
            found[f"{module.__name__}.{name}"] = kind
    for owner, methods in METHODS.items():
        found |= {f"{owner.__name__}.{m}": signature(getattr(owner, m)) for m in methods}
    return found


def flags(monkeypatch):
    """Each command's, as its default and then any choices."""
    found = {}
    for name, module in _COMMANDS.items():

        def note(about, specs, *_, name=name):
            found[name] = {f: " ".join([repr(s.default), *s.choices]) for f, s in specs.items()}

        monkeypatch.setattr(command, "run", note)
        runpy.run_path(importlib.util.find_spec(module).origin, run_name="__main__")
    return found


@pytest.fixture(scope="module")
def pinned():
    return json.loads(PINNED.read_text())


def test_public_names_and_their_arguments(pinned):
    assert names() == pinned["names"]
    page = (PINNED.parents[2] / "docs/api.md").read_text("utf-8")
    assert [name for name in pinned["names"] if name.split(".")[-1] not in page] == []


def test_flags_with_their_defaults_and_choices(pinned, monkeypatch):
    assert flags(monkeypatch) == pinned["flags"]


def test_result_columns(pinned):
    assert {e.name: " ".join(e.results) for e in EXPERIMENTS} == pinned["columns"]
