"""An NNX module works wherever a Linen module does."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import emjax
from emjax import agents, games
from emjax.agents.modes import run
from emjax.learners import Agents
from tests.own_networks.networks import InNNX, Listener, Speaker
from tests.support import built_from, outputs, read_language

KEY = jax.random.key(0)
OBJECTS = np.array(list(np.ndindex(4, 4)))
OFFSETS = np.array([0, 4])
GAME = games.Discrimination(games.Attributes((4, 4)), candidates=4)


def first_params(learner, data, seeds):
    keys = jax.random.split(KEY, seeds)
    return jax.jit(jax.vmap(lambda key: learner.init(key, data).params))(keys)


@pytest.mark.parametrize("form", ["bare", "bridge"])
def test_each_seed_draws_its_own_weights_from_the_modules_initialisers(form):
    params = first_params(*built_from(InNNX, form=form), seeds=2)
    speaker, listener = params["speaker"]["params"], params["listener"]["params"]
    first, second = listener["layers"]["0"]["kernel"]
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.2
    assert first.std() == pytest.approx(16**-0.5, rel=0.15)  # LeCun's, where PyTorch's has 0.14.
    assert not listener["project"]["kernel"].any()
    recurrent = speaker["cell"]["dense_h"]["kernel"][0]
    np.testing.assert_allclose(recurrent @ recurrent.T, np.eye(32), atol=1e-4)  # It is orthogonal.


def test_dropout_and_batch_norm_are_on_in_training_alone():
    learner, data = built_from(InNNX)
    variables = jax.tree.map(lambda x: x[0], first_params(learner, data, 1)["speaker"])
    module, shown = learner.cast.module("speaker"), np.eye(8, dtype=np.float32)[OBJECTS + OFFSETS]
    layers = variables["params"]
    projected = shown.sum(axis=1) @ layers["project"]["kernel"]

    tested, unchanged = run(module, variables, None, True, "encode", shown)
    np.testing.assert_allclose(tested[:, 0], projected / np.sqrt(1 + 1e-5), atol=1e-5)
    chex.assert_trees_all_equal(unchanged, variables)

    (trained, changed), (again, _) = (
        run(module, variables, key, True, "encode", shown) for key in jax.random.split(KEY)
    )
    standard = (projected - projected.mean(axis=0)) / np.sqrt(projected.var(axis=0) + 1e-5)
    kept = np.array(trained[:, 0] != 0)
    assert kept.mean() == pytest.approx(0.9, abs=0.05)
    assert (kept != (again[:, 0] != 0)).any()
    np.testing.assert_allclose(trained[:, 0][kept], standard[kept] / 0.9, atol=1e-3)
    running = changed["batch_stats"]["norm"]["mean"]
    np.testing.assert_allclose(running, 0.01 * projected.mean(axis=0), atol=1e-6)
    with pytest.raises(emjax.Error, match="with dropout needs `key=`"):
        run(module, variables, KEY, False, "encode", shown)


def test_a_bridged_layer_inside_a_linen_module_has_both_modes():
    class Outer(nn.Module):
        @nn.compact
        def __call__(self, message, candidates):
            inner = nnx.bridge.to_linen(Listener, 8, 8, 2, 16, name="inner")
            return nn.Dense(4)(inner(message, candidates) + message.sum(axis=1)[:, :4])

    learner = emjax.Learner(GAME, agents.GRUSpeaker(8, 2, 8), Outer(), batch_size=8)
    state = jax.jit(learner.init)(KEY, data := emjax.Data.of(OBJECTS))
    assert not state.params["listener"]["params"]["inner"]["project"]["kernel"].any()
    after = jax.jit(learner.step)(KEY, state, data)[0].params["listener"]
    assert after["batch_stats"]["inner"]["norm"]["mean"].any()
    message, candidates = jnp.eye(8)[OBJECTS], jnp.eye(8)[OBJECTS][:, None].repeat(4, axis=1)
    tester = Agents(learner.cast, state.params | {"listener": after})
    among_all, alone = (tester.apply("listener", message[:n], candidates[:n]) for n in (16, 1))
    np.testing.assert_allclose(alone, among_all[:1], atol=1e-6)


def test_a_module_in_a_field_of_a_linen_module_has_weights_of_its_own():
    class Summary(nnx.Module):
        def __init__(self, rngs):
            self.layer = nnx.Linear(32, 8, rngs=rngs)

        def summarize(self, message):
            return self.layer(message.sum(axis=1))

    class Own(emjax.ReconstructionGame):
        def listener(self):
            return agents.Reconstructor(Summary(nnx.Rngs(0)), (8, 8))

    params = first_params(*built_from(Own, width=4, arch="linear"), seeds=2)
    first, second = params["listener"]["params"]["listener"]["layer"]["kernel"]
    assert not np.allclose(first, second)


def test_weights_that_were_made_beforehand_are_refused_unless_they_are_meant():
    speaker, data = Speaker(8, 8, 2, 8, rngs=nnx.Rngs(0)), emjax.Data.of(OBJECTS)
    listener = agents.GRUListener(8)
    with pytest.raises(emjax.Error, match=r"Every seed would start .* agents.Pretrained"):
        jax.eval_shape(emjax.Learner(GAME, speaker, listener).init, KEY, data)
    params = first_params(emjax.Learner(GAME, agents.Pretrained(speaker), listener), data, 2)
    for kernel in params["speaker"]["params"]["output"]["kernel"]:
        np.testing.assert_array_equal(kernel, speaker.output.kernel[...])


def test_batch_norm_that_insists_on_training_is_refused_in_testing():
    class Insisting(Listener):
        def __call__(self, message, candidates):
            self.norm(self.project(candidates[:, 0, 0]), use_running_average=False)
            return super().__call__(message, candidates)

    listener = nnx.bridge.to_linen(Insisting, 8, 8, 2, 8)
    learner = emjax.Learner(GAME, agents.GRUSpeaker(8, 2, 8), listener)
    with pytest.raises(emjax.Error, match="changes its running statistics in testing"):
        jax.eval_shape(learner.init, KEY, emjax.Data.of(OBJECTS))


def test_an_actor_with_dropout_takes_a_step_in_episodes():
    class Actor(nnx.Module):
        def __init__(self, rngs):
            self.dropout = nnx.Dropout(0.1, rngs=rngs)
            self.first = nnx.Linear(1, 2 + 4, rngs=rngs)

        def __call__(self, memory, seen, heard, role):
            known = seen.sum(axis=1, keepdims=True) + role[:, None]
            output = self.dropout(self.first(known)) + heard.sum(axis=(1, 2, 3))[:, None]
            return memory, output[:, :2], output[:, None, 2:]

    class Own(emjax.Episodes):
        def agents(self):
            usual = super().agents()
            return {x: usual[x] if x == "critic" else Actor(nnx.Rngs(0)) for x in usual}

    small = {"environment": "matrix_game", "vocab_size": 4, "message_length": 1, "batch_size": 8}
    learner, data = built_from(Own, **small, width=4, epochs=1, minibatches=1)
    before = jax.jit(learner.init)(KEY, data)
    after, _ = jax.jit(learner.step)(KEY, before, data)
    name = learner.cast.first
    kernels = (x.params[name]["params"]["first"]["kernel"] for x in (before, after))
    assert not np.array_equal(*kernels)


@pytest.mark.slow
def test_a_pair_learns_resumes_exactly_and_loads(tmp_path):
    settings = {"seeds": 2, "eval_every": 200}
    rows = emjax.train(InNNX, **settings, steps=400, workdir=tmp_path / "whole").rows
    assert all(row["train_acc"] > 0.75 for row in rows)  # Chance is 0.25.
    for steps in (200, 400):
        emjax.train(InNNX, **settings, steps=steps, workdir=tmp_path / "resumed")
    assert outputs(tmp_path / "resumed") == outputs(tmp_path / "whole")

    speaker, listener = emjax.load(tmp_path / "resumed", seed=1)
    meanings, messages, held = read_language(tmp_path / "whole", rows[1])
    assert speaker(meanings).tolist() == messages
    chosen = listener(speaker(meanings[~held]), meanings[~held])
    assert np.mean(chosen == np.arange(12)) > 0.5
    trained, views = listener.module.to_nnx(listener.params), np.eye(8)[meanings + OFFSETS]
    assert isinstance(trained, Listener)
    scores = trained(np.eye(8)[messages], np.broadcast_to(views, (16, *views.shape)))
    np.testing.assert_allclose(
        scores, listener.apply(listener.params, messages, meanings), atol=1e-4
    )


@pytest.mark.slow
def test_bridged_agents_learn_in_a_population(tmp_path):
    sizes = {"speakers": 2, "listeners": 2, "steps": 500, "seeds": 1}
    (row,) = emjax.train(InNNX, form="bridge", **sizes, workdir=tmp_path).rows
    assert row["train_acc"] > 0.7  # Chance is 0.25.
    first, second = (emjax.load(tmp_path, speaker=x).speaker.params["params"] for x in (0, 1))
    assert np.abs(first["output"]["kernel"] - second["output"]["kernel"]).mean() > 0.05


@pytest.mark.slow
def test_a_student_in_a_chain_learns_its_teachers_language(tmp_path):
    chain = {"generations": 2, "supervised_steps": 200, "lesson_fraction": 1, "steps": 300}
    results = emjax.train(InNNX, **chain, seeds=1, workdir=tmp_path)
    assert all(row["train_acc"] > 0.7 for row in results.rows)  # Chance is 0.25.
    teacher, student = (results.language(row) for row in results.rows)
    assert np.mean((teacher.messages == student.messages)[~teacher.holdout]) > 0.6  # Chance is 1/8.
