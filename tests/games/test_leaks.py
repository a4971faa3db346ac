"""Nothing that is held out shapes training: other held-out objects give the same weights."""

from dataclasses import dataclass

import chex
import jax
import numpy as np
import pytest

import emjax
from emjax import extend
from emjax.authoring.assembly import assemble
from emjax.catalog.ilm_shapes import ILMShapes
from tests.support import built_from, slow

ROWS = 48
HELD = np.arange(ROWS) % 4 == 1
SMALL = {"arch": "gru", "width": 8, "batch_size": 8, "message_length": 2, "vocab_size": 4}
CHAIN = {"generations": 2, "supervised_steps": 2}


def trained(phases, data):
    state = None
    for index, phase in enumerate(phases):
        key, step = jax.random.fold_in(jax.random.key(0), index), jax.jit(phase.learner.step)
        state = jax.jit(phase.begin)(key, state, data)
        for number in range(3):
            state, _ = step(jax.random.fold_in(key, number), state, data)
    return state


def either(own, other, which):
    """The rows of `own`, but in the second version the held-out rows of `other`."""
    return np.where((HELD & bool(which)).reshape(-1, *[1] * (own.ndim - 1)), other, own)


def features(which, width=3):
    own, other = np.random.default_rng(width).normal(size=(2, ROWS, 2, width))
    return either(own, 1000 + 50 * other, which)


def table(path, **columns):
    rows = zip(*columns.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in (columns, *rows)))
    return path


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        (emjax.ReferentialGame, {"candidates": 4}),
        (emjax.ReconstructionGame, {"speakers": 2, "reset_every": 2}),
        (emjax.ReferentialGame, {"candidates": 12, "distractors": "hard"} | CHAIN),
        (emjax.ReferentialGame, {"distractors": "batch", "target": "labels"}),
        (emjax.ReconstructionGame, CHAIN),
    ],
)
@pytest.mark.slow
def test_on_features(tmp_path, experiment, settings):
    def weights(which):
        kinds, counts = np.arange(ROWS) % 3, 1 + np.arange(ROWS) % 7
        labels = table(
            tmp_path / f"{which}.csv",
            kind=[f"kind{x}" for x in either(kinds, kinds + 3, which)],
            count=either(counts, counts * 1001, which),
            side=np.where(HELD, "test", "train"),
        )
        files = {"features": features(which), "listener_features": features(which, 5)}
        roles = {"labels": labels, "holdout": "side", "frequencies": "count"}
        return trained(*emjax.build_phases(experiment, **SMALL | settings | files | roles)).params

    chex.assert_trees_all_equal(weights(0), weights(1))


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        (emjax.OneHot, {"candidates": 4}),
        slow(emjax.ILMSymbolic, CHAIN),
        slow(emjax.ReconstructionGame, {}),
    ],
)
def test_on_a_table_of_objects(tmp_path, experiment, settings):
    def weights(which):
        grid = np.random.default_rng(0).permutation(list(np.ndindex(5, 5, 4)))
        objects = either(grid[:ROWS], grid[-ROWS:], which)
        columns = {name: [f"v{x}" for x in objects[:, i]] for i, name in enumerate("abc")}
        path = table(tmp_path / f"{which}.csv", **columns, side=np.where(HELD, "test", "train"))
        flags = SMALL | settings | {"objects": path, "holdout": "side"}
        return trained(*emjax.build_phases(experiment, **flags)).params

    chex.assert_trees_all_equal(weights(0), weights(1))


@dataclass(frozen=True)
class Centred(extend.Game):
    """What it shows of an object depends on the others that it is shown with."""

    def speaker_view(self, key, meanings, objects, arrays):
        return arrays["vectors"][objects] - arrays["vectors"][objects].mean(axis=0)


@pytest.mark.slow
def test_in_a_users_own_game():
    def weights(which):
        class Own(extend.Referential):
            def meanings(self):
                return np.arange(ROWS)[:, None]

            def arrays(self):
                return {"vectors": np.float32(features(which))}

            def game(self):
                return Centred()

            def split(self, key):
                return HELD

        return trained(*emjax.build_phases(Own, **SMALL, candidates=8)).params

    chex.assert_trees_all_equal(weights(0), weights(1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("point", "array"),
    [
        (emjax.Fashion(**SMALL, backbone="resnet18", images_per_type=2, candidates=4), "features"),
        (ILMShapes(**SMALL | CHAIN, size=16, train_examples=8, holdout_examples=4), "images"),
    ],
)
def test_on_images(point, array):
    rng, shapes = np.random.default_rng(0), assemble(point).inputs.shapes()
    data = jax.tree.map(lambda x: rng.integers(2, size=x.shape).astype(x.dtype), shapes)
    first = trained(assemble(point).phases, jax.device_put(data))
    held = np.asarray(first.split.holdout.rows)
    data.arrays[array][(held,) if array == "images" else (slice(None), held)] += 7
    chex.assert_trees_all_equal(
        first.params, trained(assemble(point).phases, jax.device_put(data)).params
    )


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e6, 1), (0, 1e30), (0, 1e-30)])
def test_a_run_scales_its_training_features_to_a_mean_of_0_and_a_variance_of_1(offset, unit):
    given = np.float32(offset + unit * features(0))
    learner, data = built_from(emjax.ReconstructionGame, **SMALL, features=given)
    train = jax.jit(learner.init)(jax.random.key(0), data).split.train
    own, scaling = np.float64(given[np.asarray(train.rows)]), train.scalings["features"]
    mean = own.mean(axis=(0, 1))
    np.testing.assert_allclose(scaling["mean"], mean, rtol=1e-6, atol=1e-5 * unit)
    np.testing.assert_allclose(scaling["deviation"], np.sqrt(np.square(own - mean).mean()), 1e-4)
