"""A mistake in a user's class is named, and an exception in their code keeps its traceback."""

import types

import flax.linen as nn
import numpy as np
import optax
import pytest

import emjax
from emjax import channels, extend
from emjax.authoring.assembly import assemble
from emjax.sweep import compiler
from examples.continuous_channel import Continuous, Gaussian
from examples.dialogue import Dialogue
from tests.catalog.support import GRID, GRU, Lookup, Normalised, subclass


class Flat(nn.Module):
    def __call__(self, message, candidates):
        return candidates.sum(axis=-1)


class Deaf(nn.Module):
    def __call__(self, message):
        return message


class Terse(Normalised):
    def step(self, carry, symbol):
        return super().step(carry, symbol)[:2]


class Summing(channels.Channel):
    def send(self, key, logits, step):
        return logits.sum(axis=-1)


class Undeclared(Gaussian):
    continuous = False


def giving(name, value):
    return {name: lambda self, *arguments: value}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (giving("listener", Flat), r"Mine.listener\(\) must give a Flax module. It gave the class"),
        (giving("listener", Flat()), r"listener\(\) must give scores \[rounds, candidates\], here"),
        (giving("listener", Deaf()), r"needs __call__\(self, message, candidates\)"),
        (
            giving("speaker", extend.Speaker(8, 2, 4)),
            r"speaker\(\) must give .* encode, start and step",
        ),
        (
            giving("speaker", Terse(8, 2, 4)),
            r"Terse.step must give \(carry, logits \[rounds, vocab\]",
        ),
        (giving("channel", "gumbel"), r"channel\(\) must give a channels.Channel"),
        (
            giving("channel", Summing()),
            r"Summing must give symbols from send\(\) .* \[rounds, vocab\]",
        ),
        (giving("channel", Undeclared(0.1)), "give that class `continuous = True`"),
        (
            giving("play", lambda agents: None),
            r"play\(\) must give a function of \(key, agents, batch\)",
        ),
        (giving("play", lambda key, agents, batch: None), r"play\(\) must give the Interaction"),
        (giving("terms", [len]), r"terms\(\) must give a dict .* It gave a list of 1"),
        (giving("terms", {"mine": 0.5}), r"terms\(\) must give a dict .* for 'mine'"),
        (
            giving("terms", {"mine": lambda x: x.loss}),
            r"terms\(\) must give a scalar.*'mine'.*\[48\]",
        ),
        (
            giving("curves", {"gen_acc": lambda x: 1}),
            r"In curves\(\), 'gen_acc' needs another name",
        ),
        (
            giving("metrics", {"mine": lambda x: x.messages}),
            r"metrics\(\) must give one number.*'mine'",
        ),
        (giving("metrics", {"width": lambda x: 1}), r"In metrics\(\), 'width' needs another name"),
        (
            giving("transformation", optax.adam),
            r"transformation\(\) must give an optax transformation",
        ),
        ({"transformation": lambda self: optax.sgd(1)}, r"must be a method of \(self, agent\)"),
        (giving("split", np.ones(3, bool)), r"split\(\) must give a bool for each object, \[16\]"),
        (giving("split", np.arange(16) % 2), r"split\(\) must give a bool for each object"),
        (giving("split", np.arange(3)), r"split\(\) leaves a run with 3 held-out objects"),
        (giving("split", np.array([1, 2, 3, 4, 16])), "their rows are from 0 to 15"),
        (giving("arrays", {"names": ["a"]}), r"arrays\(\) must give a dict of NumPy arrays"),
        (giving("game", Lookup()), r"Lookup.speaker_view must take .* missing a required argument"),
        (giving("meanings", GRID + 1), r"meanings\(\) have the largest values \[4, 4\]"),
    ],
    ids=lambda x: next(iter(x)) if isinstance(x, dict) else "",
)
def test_a_mistake_is_named_before_anything_is_compiled_or_written(
    attributes, message, tmp_path, monkeypatch
):
    monkeypatch.setattr(compiler, "compiled", None)
    with pytest.raises(emjax.Error, match=message):
        emjax.train(subclass(**attributes), **GRU, seeds=2, workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("experiment", "settings", "message"),
    [
        (Continuous, {"generations": 2}, r"channel\(\) is continuous. Use --generations=1"),
        (Continuous, {"teaching_steps": 5}, "no --teaching_steps"),
        (Continuous, {"noise": 0.1}, r"--noise need discrete symbols, and Continuous.channel\(\)"),
        (Dialogue, {"generations": 2}, r"play\(\) has a dialogue"),
    ],
)
def test_a_combination_that_cannot_work_is_refused_by_name(experiment, settings, message, tmp_path):
    with pytest.raises(emjax.Error, match=message):
        emjax.train(experiment, **settings, width=8, workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_scenes_refuse_the_parts_that_their_dataset_decides():
    with pytest.raises(emjax.Error, match=r"Mine.split\(\) cannot work here: the dataset decides"):
        assemble(subclass(emjax.ILMShapes, **giving("split", np.arange(3)))())


def test_an_exception_in_a_users_code_keeps_its_traceback(tmp_path):
    def broken(interaction):
        return types.SimpleNamespace().missing

    with pytest.raises(AttributeError, match="missing") as caught:
        emjax.train(subclass(**giving("terms", {"mine": broken})), **GRU, workdir=tmp_path)
    assert caught.traceback[-1].name == "broken"
    assert not isinstance(caught.value.__context__, AttributeError)
