"""Code may read what no digest of its text sees, such as a parsed flag. That is an edit too."""

import argparse
from dataclasses import dataclass

import numpy as np
import pytest

import emjax
from emjax import extend
from emjax.store import fingerprints
from tests.support import PLAIN

pytestmark = pytest.mark.slow

SETTINGS = PLAIN | {"seeds": 1, "steps": 4, "eval_every": 2}
FLAGS = argparse.Namespace(penalised=False, offset=0, fog=0.0)


@dataclass(frozen=True)
class Foggy(emjax.games.Attributes):
    def speaker_view(self, key, meanings):
        return super().speaker_view(key, meanings) + FLAGS.fog


@dataclass(frozen=True, kw_only=True)
class Outside(emjax.OneHot):
    weight: float = extend.setting(0.5, "")

    def game(self):
        return Foggy((4, 4))

    def terms(self):
        usual = super().terms()
        return usual | {"own": lambda x: self.weight * x.loss.mean() if FLAGS.penalised else 0.0}

    def metrics(self):
        def if_trained(language):
            """A random language has more messages than these agents, and so hides the offset."""
            return FLAGS.offset * (len(np.unique(language.messages, axis=0)) < 10)

        return {"shifted": lambda language: FLAGS.offset, "if_trained": if_trained}


@pytest.fixture
def train(tmp_path):
    def in_folder(name="run", **changes):
        return emjax.train(Outside, **SETTINGS | changes, workdir=tmp_path / name)

    in_folder(measure_every=2)
    return in_folder


def test_a_term_that_is_switched_on_is_refused(train, monkeypatch):
    monkeypatch.setattr(FLAGS, "penalised", True)
    with pytest.raises(emjax.Error, match=r"trained by other code.*--restart"):
        train(seeds=2)
    upgraded = fingerprints.library_versions() | {"jax": "9.0"}
    monkeypatch.setattr(fingerprints, "library_versions", lambda: upgraded)
    with pytest.raises(emjax.Error, match=r"trained by other code.*--restart"):
        train(seeds=2)


def test_a_metric_that_gives_other_numbers_is_measured_again(train, monkeypatch, tmp_path):
    monkeypatch.setattr(FLAGS, "offset", 100)
    train("other", first_seed=5)
    assert {x["sweep"] for x in emjax.Results.of(tmp_path / "run", tmp_path / "other").rows} == {
        "run",
        "other",
    }
    results = train(seeds=2, measure_every=2)
    assert [(row["shifted"], row["if_trained"]) for row in results.rows] == [(100, 100)] * 2
    assert {row.get("shifted") for row in results.curves} == {None, 100}
    assert train(seeds=2).curves == results.curves


def test_cross_play_is_refused_in_another_game(train, monkeypatch, tmp_path):
    monkeypatch.setattr(FLAGS, "penalised", True)  # How they learnt has no part in it.
    assert emjax.cross_play(tmp_path / "run").shape == (1, 1)
    monkeypatch.setattr(FLAGS, "fog", 1.0)
    with pytest.raises(emjax.Error, match="played a game with other code"):
        emjax.cross_play(tmp_path / "run")


def test_cross_play_is_refused_on_other_data(tmp_path):
    seen, heard, other = np.random.default_rng(0).normal(size=(3, 24, 3))
    settings = {"arch": "gru", "width": 8, "candidates": 2, "features": seen}
    settings |= {"listener_features": heard}
    emjax.train(emjax.ReferentialGame, **settings, seeds=1, steps=2, workdir=tmp_path)

    def cross_play(**changes):
        _, data = emjax.build(emjax.ReferentialGame, **settings | changes)
        return emjax.cross_play(tmp_path, data=data)

    assert cross_play().shape == (1, 1)
    for changes in ({"features": other}, {"listener_features": other}, {"features": seen[::-1]}):
        with pytest.raises(emjax.Error, match="`data` is not what this sweep was trained on"):
            cross_play(**changes)
