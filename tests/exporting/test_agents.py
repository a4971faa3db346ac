"""Exported agents give the loaded agents' answers, in every kind of game and with JAX alone."""

from dataclasses import replace

import chex
import jax
import numpy as np
import pytest

import emjax
from emjax import agents, games
from emjax.api.exporting.calls import calls_in
from emjax.api.exporting.functions import functions_of
from emjax.api.interpreting import interpret
from emjax.api.team import Team
from emjax.api.trained import agents_of
from emjax.authoring.sources import exported
from examples.codebook import Codebook
from examples.comparing_listener import Comparing
from examples.concepts import Concepts
from examples.dialogue import Dialogue
from examples.eavesdropper import Eavesdropper
from examples.symmetric import Symmetric
from tests.exporting.alone import called_alone
from tests.own_networks.networks import InNNX
from tests.own_networks.test_pictures import Seeing

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
FEATURES = np.float32(3 + 5 * RNG.normal(size=(40, 2, 3)))
SMALL = {"values": 4, "candidates": 4, "vocab_size": 5}
PAIR = {"speaker", "listener", "listener.shared"}
SCENES = {"size": 16, "shapes": 1, "train_examples": 4, "holdout_examples": 2, "channels": 1}


class Relay(emjax.ReconstructionGame):
    def agents(self):
        middle = agents.LinearSpeaker(self.vocab_size, self.message_length, self.width, "average")
        return {"alice": self.speaker(), "bob": middle, "carol": self.listener()}

    def roles(self):
        return {"listener": "carol"}

    def play(self):
        def relay(key, cast, batch):
            second = cast.speak(cast.speak(batch.shown).heard, agent="bob")
            return cast.mark(batch, [second], cast.listen(second.heard, batch))

        return relay


class HardPictures(Seeing):
    def rules(self):
        return replace(super().rules(), distractors=games.Shared(hard=True))


GAMES = {
    "onehot": (emjax.OneHot, SMALL | {"lengths": "variable"}, PAIR),
    "ilm": (emjax.ILMSymbolic, {"values": 4, "holdout_size": 2}, {"speaker", "listener"}),
    "features": (emjax.ReferentialGame, {"features": FEATURES, "arch": "lstm"}, PAIR),
    "vectors": (emjax.ReconstructionGame, {"features": FEATURES}, {"speaker", "listener"}),
    "fashion": (emjax.Fashion, {"images_per_type": 2, "backbone": "resnet18_layer3"}, PAIR),
    "scenes": (emjax.ILMShapes, SCENES, PAIR | {"perception"}),
    "nnx": (InNNX, {}, PAIR),
    "pictures": (HardPictures, {}, PAIR | {"eyes"}),
    "comparing": (Comparing, SMALL, PAIR),
    "concepts": (Concepts, {}, PAIR),
    "codebook": (Codebook, {"values": 4, "candidates": 4}, PAIR),
    "symmetric": (Symmetric, SMALL, PAIR),
    "dialogue": (Dialogue, {}, {"speaker", "listener", "listener.ask"}),
    "eavesdropper": (Eavesdropper, {}, {"alice", "bob", "eve"}),
    "relay": (Relay, {"values": 4, "vocab_size": 4}, {"alice", "bob", "carol"}),
    "episodes": (emjax.Episodes, {"pooling": "attention"}, {"shared", "shared.start", "critic"}),
}


def random_like(shape, sizes):
    dimensions = [sizes.get(str(x), x) for x in shape.shape]
    if shape.dtype.kind == "f":
        return np.float32(RNG.normal(size=dimensions))
    return RNG.integers(256 if shape.dtype == np.uint8 else 4, size=dimensions, dtype=shape.dtype)


def random_weights(path, shape):
    """Without biases, the answers vary with the inputs. Variances must be positive."""
    weights = random_like(shape, {}) * (path[-1].key not in ("bias", "shift"))
    return 1 + np.abs(weights) if "batch_stats" in str(path) else weights


def exported_and_loaded(experiment, settings, data_dir):
    """Each function's file, some inputs, and what the loaded agent gives for those."""
    if hasattr(experiment, "data_dir"):  # Only the shapes of a dataset are needed.
        settings = settings | {"data_dir": str(data_dir)}
    (job,) = interpret(experiment, None, {"width": 8} | settings).jobs
    data, cast = job.inputs.shapes(), job.learner.cast
    data = jax.tree.map(
        lambda x: x if isinstance(x, np.ndarray) else np.zeros(x.shape, x.dtype), data
    )
    state = jax.eval_shape(job.learner.init, jax.random.key(0), data)
    split = jax.jit(job.learner.split)(jax.random.key(0), data)
    params = jax.tree.map_with_path(random_weights, state.params)
    state = state._replace(params=jax.device_put(params), split=split)
    pair = None if cast.game.has_episodes else agents_of(job, state)
    named = (pair or Team(job, cast, state.params, split)).named
    for function in functions_of(cast, state.params, calls_in(job, state), pair):
        arrays = [random_like(x, {"n": 29, "k": 3}) for x in function.exported.in_avals]
        inputs, _ = jax.tree.unflatten(function.exported.in_tree, arrays)
        name, _, method = function.name.partition(".")
        if list(function.inputs) == ["objects"]:
            expected = pair.speaker(*inputs)
        elif function.inputs[0] == "messages":
            expected = pair.listener(*inputs)
        elif list(function.inputs) == ["shown"]:
            expected = named[name].speak(*inputs)
        else:
            expected = named[name](*inputs, method=method or "__call__")
        yield function.name, (function.serialized(), arrays), jax.tree.leaves(expected)


@pytest.mark.parametrize("half", [0, pytest.param(1, marks=pytest.mark.wheel)])
def test_exported_agents_give_the_loaded_agents_answers(half, tmp_path, monkeypatch):
    monkeypatch.setattr(exported, "check_built", lambda datasets: None)
    found = {}
    for game, (experiment, settings, names) in list(GAMES.items())[half::2]:
        own = {x: rest for x, *rest in exported_and_loaded(experiment, settings, tmp_path)}
        assert set(own) == names, game
        found |= {f"{game}: {name}": x for name, x in own.items()}
    varies = [len(np.unique(expected[-1], axis=0)) > 1 for _, expected in found.values()]
    assert np.mean(varies) > 0.75  # Most answers depend on their inputs, and so show something.
    answers = called_alone([call for call, _ in found.values()], tmp_path)
    for (name, ((content, _), expected)), answer in zip(found.items(), answers, strict=True):
        assert b"emjax" not in content, name  # It has no path of a source file.
        chex.assert_trees_all_close(answer, expected, rtol=1e-3, atol=1e-3, custom_message=name)
