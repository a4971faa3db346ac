"""Every game can train on all its objects."""

import jax
import numpy as np
import pytest

import emjax
from emjax.authoring.assembly import assemble
from emjax.datasets.shapes import ShapesData
from emjax.readers.features import of_array
from emjax.sweep.run_state import shape_of_run
from tests.support import PLAIN, slow, thorough

KEY = jax.random.key(0)
FEATURES = of_array(np.random.default_rng(0).normal(size=(20, 3)), "features")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (emjax.OneHot, PLAIN | {"holdout": "none", "candidates": 16}),
        (emjax.ReferentialGame, {"features": FEATURES, "arch": "detector", "holdout_fraction": 0}),
        (emjax.Fashion, {"arch": "detector", "holdout_fraction": 0}),
        (emjax.ILMSymbolic, {"arch": "linear", "holdout_size": 0, "generations": 1}),
        (emjax.ILMShapes, {"size": 16, "perception_layers": 1, "holdout_examples": 0}),
    ],
)
def test_a_game_has_every_object_in_training_and_no_held_out_score(kind, settings):
    job = assemble(kind(**settings))
    state = shape_of_run(job.phases, data := job.inputs.shapes()).learner
    assert len(state.split.train.rows) == len(data.meanings)
    scores = jax.eval_shape(job.learner.evaluate, KEY, state, data)
    assert "train_acc" in scores
    assert not [name for name in scores if name.startswith(("gen_", "holdout_"))]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        slow(emjax.OneHot, PLAIN | {"arch": "routing", "holdout_fraction": 0, "seeds": 11}),
        thorough(emjax.ILMSymbolic, {"arch": "linear", "values": 4, "holdout": "none"}),
    ],
)
def test_a_chain_is_measured_and_reported_on_its_training_objects(kind, settings, tmp_path):
    budget = {"seeds": 2, "steps": 2, "supervised_steps": 2, "generations": 2}
    results = emjax.train(kind, **budget | settings, workdir=tmp_path)
    language = results.language(row := results.rows[-1])
    assert row["status"] == "ok"
    assert not language.holdout.any()
    distance = "edit" if kind is emjax.OneHot else "hamming"
    expected = emjax.metrics.topsim(language.meanings, language.messages, "hamming", distance)
    assert row["topsim"] == pytest.approx(expected, abs=1e-6, nan_ok=True)
    page = emjax.report(tmp_path).read_text("utf-8")
    assert "Training accuracy is" in page
    assert "held-out round" not in page
    assert "selected on the test set" not in page + str(results)


def test_scenes_then_have_every_shape_in_every_colour():
    dataset = ShapesData(holdout_examples=0)
    assert dataset.splits == {"train": 4096}
    assert not dataset.colorings()[1].any()


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (emjax.OneHot, {"holdout_fraction": 0, "values": 3}, "more than the 9 training objects"),
        (emjax.ILMSymbolic, {"holdout_size": 0, "also_evaluate": "training"}, "to be held out"),
    ],
)
def test_what_needs_more_objects_is_refused(kind, settings, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.build(kind, **settings)
