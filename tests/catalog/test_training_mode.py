from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from scipy import spatial, stats

import emjax
from emjax.learners import training_mode
from tests.support import built_from

KEY = jax.random.key(0)


def by_scipy(meanings, messages):
    distances = (spatial.distance.pdist(x, "hamming") for x in (meanings, messages))
    return stats.spearmanr(*distances).statistic


@pytest.mark.parametrize("size", [40, 25])
def test_the_traced_topsim_is_scipys_on_the_rows_that_count(size):
    rng = np.random.default_rng(size)
    meanings = rng.integers(4, size=(40, 3))
    messages = np.hstack([meanings[:, :2] % 3, rng.integers(2, size=(40, 3))])
    found = jax.jit(training_mode.hamming_topsim)(meanings, messages, size)
    assert found == pytest.approx(by_scipy(meanings[:size], messages[:size]), abs=1e-5)
    assert training_mode.hamming_topsim(meanings, 0 * messages, size) == 0


@pytest.mark.slow
def test_topsim_in_training_mode_is_the_held_out_languages_but_for_the_dropout():
    settings = {"values": 9, "holdout_size": 30, "width": 16, "speaker_input": "embeddings"}
    learner, data = built_from(emjax.ILMSymbolic, **settings, link="rl")
    state = jax.jit(learner.init)(KEY, data)
    language = jax.device_get(jax.jit(learner.language)(state, data))
    expected = by_scipy(language.meanings[language.holdout], language.messages[language.holdout])

    def scored(dropout):
        score = partial(training_mode.topsim, replace(learner, dropout=dropout))
        return jax.jit(score)(KEY, state, data)

    assert scored(0) == pytest.approx(expected, abs=1e-5)
    assert scored(0.9) < expected / 2
