"""Iterated learning on really rendered scenes."""

import json
from types import SimpleNamespace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import emjax
from data_prep import shapes
from emjax import ILMShapes
from emjax.authoring.assembly import assemble
from emjax.datasets.shapes import ShapesData
from emjax.games.splits import Pool
from tests.support import read_csv, states

KEY = jax.random.key(0)
SCENES = {"shapes": 1, "size": 16, "train_examples": 256, "holdout_examples": 32}
AGENT = {"channels": 4, "batch_size": 16, "message_length": 2, "width": 32, "vocab_size": 16}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, opengl):
    settings = SCENES | {"data_dir": tmp_path_factory.mktemp("data")}
    shapes.build(**settings)
    return ShapesData(**settings)


@pytest.mark.slow
def test_perception_learns_with_the_speaker_alone_and_never_from_held_out_images(dataset):
    point, data = ILMShapes(**SCENES, **AGENT, generations=2), dataset.read()
    # A loss that touched one of these would not be finite.
    images = np.float32(data.images)
    images[256:] = np.nan
    first, speaking, listening, playing = states(
        point, emjax.Data(data.meanings, {"images": images}), steps=2
    )
    chex.assert_tree_all_finite(playing[1].params)

    def changed(phase):
        before, after = (
            s.params["perception"]
            | {"speaker": s.params["speaker"], "listener": s.params["listener"]}
            for s in phase
        )
        differs = jax.tree.map(lambda a, b: bool((a != b).any()), before, after)
        return {name for name, tree in differs.items() if any(jax.tree.leaves(tree))}

    assert changed(speaking) == {"params", "batch_stats", "speaker"}
    assert changed(listening) == {"listener"}
    assert changed(playing) == {"params", "batch_stats", "speaker", "listener"}
    chex.assert_trees_all_equal(listening[1].params, playing[0].params)
    fresh, taught = (s.params["perception"]["batch_stats"] for s in (speaking[0], first[1]))
    assert not fresh["block0"]["moments"][0].any()
    assert taught["block0"]["moments"][0].any()


@pytest.mark.parametrize("lesson_images", ["speaker", "all"])
def test_a_lesson_may_show_any_image_of_a_training_example(lesson_images):
    point = ILMShapes(size=16, train_examples=12, holdout_examples=4, lesson_images=lesson_images)
    # Each image is filled with its own number.
    numbers = np.arange(16 * 6, dtype=np.uint8).reshape(16, 6)
    images = jnp.broadcast_to(numbers[..., None, None, None], (16, 6, 16, 16, 3))
    data, rows = emjax.Data(jnp.zeros((16, 2), int), {"images": images}), jnp.arange(16)

    def roles(game):
        named = game.evaluation.usual_view(data, rows)
        dealt = game.deal(KEY, data, Pool.whole(rows), rows).shown
        np.testing.assert_array_equal(named, dealt[:, :1])  # The teacher names what is shown.
        return np.rint(255 * dealt[..., 0, 0, 0]) - numbers[:, :1]

    play, speaking, listening, again = (x.learner for x in assemble(point).phases[:4])
    usual = np.tile(np.arange(6), (16, 1))
    np.testing.assert_array_equal([roles(play.game), roles(again.game)], [usual, usual])
    for taught in (roles(speaking.learner.game), roles(listening.learner.game)):
        np.testing.assert_array_equal(taught[12:], usual[12:])
        shown = [*range(6)] * 2 if lesson_images == "all" else [0] * 12
        assert taught[:12, 0].tolist() == shown
        # The first two roles have the same colours, and only the target has those that are shown.
        colours = np.maximum(taught, 1)
        assert (colours[:, 1] == colours[:, 0]).all()
        assert all(len(set(row)) == 5 for row in colours[:, 1:])


def marked(guess, vectors, key=None):
    """Rounds in which perception gives `vectors` [rounds, 6, width] for the images."""
    game = assemble(ILMShapes()).learner.game
    batch = game.perceive(
        emjax.Batch(None, None, vectors), SimpleNamespace(apply=lambda name, images: images)
    )
    marks = game.mark(key, batch, guess)
    return game, emjax.Interaction(batch, (), guess, marks.right, marks.loss, choice=marks.choice)


def test_the_listeners_mean_reinforce_gradient_is_the_exact_one():
    guess, truth = (np.random.default_rng(n).normal(size=(1, n, 3)) for n in (1, 6))
    term, rounds = ILMShapes(listener_entropy_weight=0.3).terms()["listener_loss"], 200_000

    def exact(guess):
        p = jax.nn.softmax(truth[0, 1:] @ guess[0, 0])
        return -p[0] + 0.3 * jnp.sum(p * jnp.log(p))

    def sampled(guess):
        return term(marked(*(jnp.tile(x, (rounds, 1, 1)) for x in (guess, truth)), KEY)[1], 0.4)

    expected = jax.grad(exact)(guess)
    assert np.linalg.norm(expected) > 0.1
    np.testing.assert_allclose(jax.jit(jax.grad(sampled))(guess), expected, atol=0.005)


def test_a_lesson_is_the_speakers_image_and_a_tie_does_not_favour_the_target():
    truth = jnp.arange(12.0).reshape(1, 6, 2)
    game, lesson = marked(jnp.array([[[3.0, 2]]]), truth)
    assert game.lesson_loss(lesson) == (9 + 1) / 2
    assert marked(jnp.zeros((1, 1, 2)), truth)[1].right == pytest.approx(0.2)
    assert marked(-jnp.ones((1, 1, 2)), truth)[1].right == 1  # The speaker's image is no candidate.


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.figures
def test_agents_learn_and_load_back(dataset, tmp_path):
    training = {"steps": 500, "dropout": 0, "link": "softmax", "generations": 1}
    rows = emjax.train(
        ILMShapes, **AGENT, **training, seeds=1, data_dir=dataset.root, workdir=tmp_path
    ).rows
    assert [row["train_acc"] > 0.6 for row in rows] == [True]  # Chance is 0.2.
    assert set(ILMShapes.columns.results) < set(read_csv(tmp_path / "results.csv")[0])

    last, held = rows[-1], dataset.read().images[256:]
    name = f"{last['run']}_generation{last['generation']}.jsonl"
    lines = map(json.loads, (tmp_path / "languages" / name).read_text().splitlines())
    messages = [line["message"] for line in lines if line["holdout"]]
    speaker, listener = emjax.load(tmp_path)
    np.testing.assert_array_equal(speaker(held[:, 0]), messages)
    chosen = listener(messages, held[:, 1:])
    assert np.mean(chosen == 0) == pytest.approx(last["holdout_acc_discrete"])
    assert listener(messages[:1], held[0, 1:]) == chosen[0]
    trials = np.load(tmp_path / "trials" / name.replace("jsonl", "npz"))
    np.testing.assert_array_equal(trials["images"], held[:6])
    np.testing.assert_array_equal(trials["answer"][:, 0], chosen[:6])
    emjax.report(tmp_path)
    assert (tmp_path / "report/setting0_seed0_rounds.png").exists()
    with pytest.raises(emjax.Error, match="whole numbers from 0 to 255"):
        speaker(held[:, 0] / 255)


@pytest.mark.slow
def test_a_frozen_speaker_freezes_perception_and_hooks_do_not_read_the_dataset_again(
    dataset, tmp_path, monkeypatch
):
    class Frozen(ILMShapes):
        def transformation(self, agent):
            return optax.set_to_zero() if agent == "speaker" else super().transformation(agent)

        def metrics(self):
            return {"colours": lambda language: len(np.unique(language.meanings))}

    reads, read = [], ShapesData.read
    monkeypatch.setattr(ShapesData, "read", lambda self: reads.append(self) or read(self))
    settings = AGENT | {"generations": 1, "seeds": 1, "data_dir": dataset.root, "workdir": tmp_path}
    (row,) = emjax.train(Frozen, **settings, steps=2).rows
    assert (row["colours"], len(reads)) == (8, 1)
    statistics = emjax.load(tmp_path).speaker.params["perception"]["batch_stats"]
    assert all((x[0] == 0).all() and (x[1] == 1).all() for x in jax.tree.leaves(statistics))


def test_each_missing_dataset_of_a_sweep_gets_its_command(dataset, tmp_path):
    with pytest.raises(emjax.Error) as caught:
        emjax.train(ILMShapes, shapes=[1, 2, 3], data_dir=dataset.root, workdir=tmp_path)
    commands = [line for line in str(caught.value).splitlines() if "data_prep.shapes" in line]
    assert ["--shapes=2" in commands[0], "--shapes=3" in commands[1], len(commands)] == [1, 1, 2]
    assert all("--size=16 --train_examples=256" in command for command in commands)
