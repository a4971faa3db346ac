"""A speaker's probabilities: in a language, and as the source of a lesson's messages."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import special, stats

import emjax
from emjax import learners, metrics
from examples.dialogue import Dialogue
from tests.support import PLAIN, built_from

KEY = jax.random.key(0)
SMALL = PLAIN | {"vocab_size": 3}


class Complex(emjax.OneHot):
    def metrics(self):
        return {"complexity": lambda language: metrics.complexity(language.probabilities)}


@pytest.mark.slow
def test_a_metric_gets_the_loaded_speakers_probabilities_and_they_are_stored(tmp_path):
    settings = SMALL | {"lengths": "variable", "seeds": 1, "steps": 5, "learning_rate": 0.1}
    results = emjax.train(Complex, **settings, keep_probabilities=True, workdir=tmp_path)
    language, (speaker, _) = results.language(row := results.rows[0]), emjax.load(tmp_path)
    assert language.probabilities.shape == (16, 1 + 2 + 4)
    expected = speaker.probabilities(language.meanings)
    np.testing.assert_allclose(language.probabilities, expected, atol=1e-6)
    mean, each = (stats.entropy(x, base=2, axis=-1) for x in (expected.mean(axis=0), expected))
    assert row["complexity"] == pytest.approx(mean - each.mean(), abs=1e-5)
    assert row["complexity"] > 0.01


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (Complex, SMALL | {"keep_probabilities": False}, "'complexity' .* --keep_probabilities"),
        (Complex, SMALL | {"message_length": 12}, "allows 262,144 messages. Lower --vocab_size"),
        (Dialogue, {}, "--keep_probabilities needs a play in which the speaker sends one message"),
    ],
)
def test_probabilities_that_cannot_be_had_are_refused(tmp_path, kind, settings, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.train(kind, **{"keep_probabilities": True} | settings, steps=1, workdir=tmp_path)


def test_a_sampled_lesson_follows_the_teachers_policy():
    sampled = {"lesson_messages": "sampled", "lesson_fraction": 1, "message_length": 1}
    phases, data = emjax.build_phases(emjax.OneHot, **SMALL, **sampled, generations=2)
    learner = dataclasses.replace(phases[0].learner, keep_probabilities=True)

    @jax.jit
    def lessons():
        teacher = learner.init(KEY, data)
        teacher = teacher._replace(params=jax.tree.map(lambda x: 4 * x, teacher.params))
        keys = jax.random.split(KEY, 2000)
        places, messages = jax.vmap(lambda x: phases[1].begin(x, teacher, data).lesson.rows)(keys)
        policy = learner.language(teacher, data).probabilities
        return teacher.split.train.rows[places], messages[..., 0], policy

    objects, messages, policy = jax.device_get(lessons())
    counts = np.zeros(policy.shape)
    np.add.at(counts, (objects, messages), 1)
    taught = np.unique(objects)
    assert 0.4 < policy.max(axis=1).mean() < 0.9  # Neither chance nor certainty would pass.
    np.testing.assert_allclose(counts[taught] / 2000, policy[taught], atol=0.05)


def test_a_chain_of_speakers_alone_has_probabilities_too():
    learner, data = built_from(emjax.OneHot, **SMALL, keep_probabilities=True)
    (phase,) = learners.naive(learner, 1, 1)
    state = jax.jit(phase.begin)(KEY, None, data)
    views = learner.game.views.speaker_view(KEY, data.meanings)
    logits = learners.Agents(learner.cast, state.params).speak(views).logits
    first, second = np.moveaxis(special.softmax(logits, axis=-1), 1, 0)
    expected = np.einsum("na,nb->nab", first, second).reshape(16, 9)
    found = jax.jit(phase.learner.language)(state, data).probabilities
    np.testing.assert_allclose(found, expected, atol=1e-6)
