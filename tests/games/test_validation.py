"""The validation side, and the listener's loss in two parts."""

from collections import Counter
from dataclasses import dataclass

import jax
import numpy as np
import pytest
from scipy import special, stats

import emjax
from emjax.api.trained import agents_of
from emjax.authoring.assembly import assemble
from tests.support import built_from

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
SMALL = {"arch": "linear", "attention": "none", "width": 8, "vocab_size": 3, "message_length": 2}
LABELS = {"shape": np.arange(240) % 12, "color": np.arange(240) // 12 % 4}
FEATURES = {"features": RNG.normal(size=(240, 5)), "labels": LABELS}


def sides(experiment, **settings):
    learner, data = built_from(experiment, **settings)
    split = jax.jit(learner.split)(KEY, data)
    pools = split.train, split.validation, split.holdout
    return [set(np.array(x.rows)[: x.size].tolist()) if x else None for x in pools], split, data


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        (emjax.OneHot, {"candidates": 4}),
        (emjax.ILMSymbolic, {"values": 12, "holdout_size": 8}),
        (emjax.ReconstructionGame, FEATURES),
    ],
)
def test_it_comes_from_the_training_objects_alone(experiment, settings):
    (whole, none, held), *_ = sides(experiment, **settings)
    (train, validation, same), split, _ = sides(experiment, **settings, validation_fraction=0.25)
    assert none is None
    assert same == held
    assert train | validation == whole
    assert not train & validation
    assert len(validation) == round(len(whole) / 4)
    if split.train.scalings:
        mean = FEATURES["features"][sorted(train)].mean(axis=0)
        np.testing.assert_allclose(
            split.train.scalings["features"]["mean"].ravel(), mean, atol=1e-5
        )


@pytest.mark.slow
def test_it_is_as_novel_as_the_held_out_side():
    settings = FEATURES | {"validation_fraction": 0.3, "candidates": 4}
    found, split, data = sides(
        emjax.ReferentialGame, **settings, holdout="classes", target="labels"
    )
    classes = [{int(data.meanings[row, 0]) for row in rows} for rows in found]
    assert sum(map(len, classes)) == 12
    assert all(classes)
    _, split, _ = sides(emjax.ReferentialGame, **settings, target="labels")
    rows = split.train.rows[: split.train.size]
    assert set(split.train.peers.draw(KEY, rows).tolist()) <= set(rows.tolist())

    settings = {"values": 6, "holdout": "combinations", "validation_fraction": 0.9}
    (train, *_), _, data = sides(emjax.ReconstructionGame, **settings)
    assert all(
        set(values) == set(range(6)) for values in np.array(data.meanings)[[*train]].T.tolist()
    )


@pytest.mark.parametrize("most_shared", [1, 2])
@pytest.mark.slow
def test_it_is_as_far_from_training_as_the_held_out_meanings_are(most_shared):
    settings = {"attributes": 5, "values": 10, "holdout_size": 8, "most_shared": most_shared}
    (whole, _, held), *_ = sides(emjax.ILMSymbolic, **settings)
    (train, validation, same), _, data = sides(
        emjax.ILMSymbolic, **settings, validation_fraction=0.25
    )
    assert (same, train | validation <= whole) == (held, True)
    assert 0.65 < len(train) / len(whole) <= 0.75
    trained, *tested = (np.array(data.meanings)[list(x)] for x in (train, validation, held))
    for side in tested:
        assert max((trained == meaning).sum(axis=1).max() for meaning in side) == most_shared


def test_on_scenes_it_has_colours_that_training_never_gives_a_shape():
    point = emjax.ILMShapes(
        train_examples=400, holdout_examples=8, shapes=2, validation_fraction=0.2
    )
    colours = RNG.integers(7, size=(408, 2))
    split = jax.jit(assemble(point).learner.split)(KEY, emjax.Data(colours))
    train, validation = (colours[x.rows[: x.size]] for x in (split.train, split.validation))
    assert (len(train) + len(validation), 80 <= len(validation) < 160) == (400, True)
    is_new = [~np.isin(validation[:, shape], train[:, shape]) for shape in range(2)]
    assert np.any(is_new, axis=0).all()


@pytest.mark.slow
def test_a_split_or_a_column_can_name_it(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Named(emjax.OneHot):
        def split(self, key):
            return {"holdout": range(16), "validation": range(16, 32)}

    assert sides(Named)[0] == [set(range(32, 64)), set(range(16, 32)), set(range(16))]
    with pytest.raises(emjax.Error, match="--validation_fraction cannot apply"):
        emjax.build(Named, validation_fraction=0.2)

    column = np.array(["train", "train", "val", "test"] * 60)
    settings = FEATURES | SMALL | {"labels": LABELS | {"side": column}, "holdout": "side"}
    found, *_ = sides(emjax.ReconstructionGame, **settings)
    assert found == [set(np.flatnonzero(column == x)) for x in ("train", "val", "test")]
    (row,) = emjax.train(
        emjax.ReconstructionGame, **settings, steps=2, seeds=1, workdir=tmp_path
    ).rows
    speaker, listener = emjax.load(tmp_path)
    wanted = FEATURES["features"][column == "val"]
    error = np.mean((listener(speaker(wanted)) - wanted) ** 2)
    assert row["val_acc"] == pytest.approx(1 - error / wanted.var(axis=0).mean(), abs=1e-4)


def test_too_small_a_side_is_refused():
    with pytest.raises(emjax.Error, match=r"5 validation objects.*--validation_fraction"):
        emjax.build(emjax.OneHot, validation_fraction=0.1)


@pytest.mark.parametrize("experiment", [emjax.OneHot, emjax.ReconstructionGame])
@pytest.mark.slow
def test_val_acc_and_the_two_losses_equal_brute_force(experiment):
    chooses = experiment is emjax.OneHot
    settings = (
        SMALL | {"validation_fraction": 0.25, "link": "rl"} | ({"candidates": 2} if chooses else {})
    )
    learner, data = built_from(experiment, **settings)
    state = jax.jit(learner.init)(KEY, data)
    state = state._replace(params=jax.tree.map(lambda x: 4 * x, state.params))
    found = jax.jit(learner.evaluate)(KEY, state, data)
    speaker, listener = agents_of(assemble(experiment(**settings)), state)

    def played(pool):
        objects = np.array(data.meanings)[pool.rows[: pool.size]]
        messages = speaker(objects)
        guess = listener.apply(listener.params, messages, objects if chooses else None)
        return objects, messages, special.log_softmax(np.float64(guess), axis=-1)

    objects, _, guess = played(state.split.validation)
    own = np.diag(guess)[:, None] if chooses else None
    right = (
        (own > guess)[~np.eye(len(guess), dtype=bool)] if chooses else guess.argmax(-1) == objects
    )
    assert found["val_acc"] == pytest.approx(right.mean(), abs=1e-5)

    objects, messages, guess = played(state.split.train)
    counts = list(Counter(map(tuple, messages)).values())
    information = np.log(len(objects)) - stats.entropy(counts)
    picked = np.diag(guess) if chooses else np.take_along_axis(guess, objects[..., None], -1).sum(1)
    assert len(counts) > 1
    assert found["information_loss"] == pytest.approx(information, abs=1e-4)
    assert found["adaptation_loss"] == pytest.approx(-picked.mean() - information, abs=1e-3)
