"""surface.json is what programs may rely on. An addition goes into it, and nothing leaves."""

import importlib.util
import inspect
import json
import re
import runpy
from pathlib import Path

import flax.linen as nn
import pytest

import emjax
from emjax import command, extend
from emjax.__main__ import _COMMANDS

PINNED = Path(__file__).with_name("surface.json")
EXPERIMENTS = (
    emjax.OneHot,
    emjax.Fashion,
    emjax.ILMSymbolic,
    emjax.ILMShapes,
    emjax.ReferentialGame,
    emjax.ReconstructionGame,
)
METHODS = {
    extend.Game: ("speaker_view", "listener_view"),
    extend.Referential: (
        *("meanings", "game", "speaker", "listener", "channel", "play", "terms", "curves"),
        *("metrics", "transformation", "split", "arrays", "transition", "scores", "figures"),
    ),
    extend.Speaker: ("encode", "start", "step"),
    emjax.Learner: ("init", "step", "evaluate", "language", "interact", "step_on", "test"),
    emjax.Results: ("of", "where", "to_dataframe", "language"),
    emjax.Phase: ("begin",),
    emjax.Data: ("of",),
    emjax.channels.Channel: ("send", "test", "log_prob"),
    emjax.terms.Term: ("init", "update"),
    emjax.learners.Agents: ("speak", "send", "listen", "mark", "apply", "replay"),
    emjax.learners.Population: ("member", "imitate"),
}
MADE_BY_EMJAX = (emjax.Error, emjax.learners.Agents, emjax.Results)
LIBRARY = (emjax.losses, emjax.channels, emjax.terms, emjax.agents, emjax.games, emjax.learners)


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def names():
    found = {}
    for module in (emjax, emjax.metrics, emjax.analysis, extend, *LIBRARY):
        for name in module.__all__:
            value = getattr(module, name)
            kind = signature(value) if inspect.isfunction(value) else "name"
            found[f"{module.__name__}.{name}"] = kind
    for owner, methods in METHODS.items():
        found |= {f"{owner.__name__}.{m}": signature(getattr(owner, m)) for m in methods}
    return found


def fields():
    """What each of the library's classes is made from, in order, with its plain defaults."""

    def shown(parameter):
        plain = isinstance(parameter.default, int | float | str | None)
        return str(
            parameter.replace(
                annotation=parameter.empty, default=parameter.default if plain else parameter.empty
            )
        )

    classes = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (emjax, *LIBRARY)
        for name in module.__all__
    }
    # These are Flax's own, and emjax's shortcuts.
    private = {"parent", "name", "one_hot", "discrete", "attention_gate"}
    return {
        name: " ".join(
            shown(x)
            for x in inspect.signature(kind).parameters.values()
            if x.name not in private or not issubclass(kind, nn.Module)
        )
        for name, kind in classes.items()
        if isinstance(kind, type) and kind not in (*EXPERIMENTS, *MADE_BY_EMJAX)
    }


def is_documented(name, page):
    """Whether the page has the whole name as code, or has it at the head of a table's row."""
    *_, owner, last = name.split(".")
    qualified = rf"`(?:[^`\n]*[^`\w])?{owner}\.{last}\b[^`\n]*`"
    return bool(re.search(rf"{qualified}|^\| `{last}[(`]", page, re.MULTILINE))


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
    assert fields() == pinned["fields"]


def test_every_public_name_is_documented(pinned):
    page = (PINNED.parents[2] / "docs/api.md").read_text("utf-8")
    assert [name for name in pinned["names"] if not is_documented(name, page)] == []
    # A part of a documented name, or a word in a sentence, does not count.
    assert not any(is_documented(f"emjax.{x}", page) for x in ("tra", "train_a", "sweep", "Learn"))


def test_flags_with_their_defaults_and_choices(pinned, monkeypatch):
    assert flags(monkeypatch) == pinned["flags"]


def test_result_columns(pinned):
    assert {e.name: " ".join(e.results) for e in EXPERIMENTS} == pinned["columns"]
