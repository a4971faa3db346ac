import jax
import numpy as np
import pytest
from scipy import special

import emjax
from emjax.agents import DetectorListener, DetectorSpeaker
from tests.support import built_from

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
OBJECTS = RNG.normal(size=(6, 4, 5))


def encoded(params, objects):
    layer = params["params"]["encoder"]["project"]
    x = objects @ np.asarray(layer["kernel"]) + np.asarray(layer["bias"])
    return x * special.ndtr(x)


def attended(matches):
    """For one symbol's matches with the parts of one object."""
    return np.log(np.exp(matches).mean())


def test_a_speaker_names_its_best_matches_in_order_and_repeats_none():
    game = emjax.games.Discrimination(emjax.games.Attributes((4, 4)))
    speaker = DetectorSpeaker(7, 3, 8)
    params = speaker.init(KEY, OBJECTS)
    cast = emjax.Learner(game, speaker, DetectorListener(8)).cast
    turn = emjax.learners.Agents(cast, {"speaker": params}).speak(OBJECTS)
    output = params["params"]["output"]
    for row, parts in enumerate(encoded(params, OBJECTS)):
        matches = parts @ np.asarray(output["kernel"]) + np.asarray(output["bias"])
        logits = np.array([attended(own) for own in matches.T])
        np.testing.assert_allclose(turn.logits[row, 0], logits, atol=1e-5)
        assert turn.message[row].argmax(axis=-1).tolist() == np.argsort(-logits)[:3].tolist()
        weights = special.softmax(matches, axis=0) @ special.softmax(logits)
        np.testing.assert_allclose(turn.attention[row, 0], weights, atol=1e-5)


def test_a_listener_scores_the_mean_match_of_the_symbols_in_either_of_its_ways():
    listener, symbols = DetectorListener(8, scaled=False), RNG.integers(7, size=(3, 2))
    message, places = jax.nn.one_hot(symbols, 7), RNG.integers(6, size=(3, 4))
    params = listener.init(KEY, message, OBJECTS[places])
    vectors, parts = np.asarray(params["params"]["embed"]["embedding"]), encoded(params, OBJECTS)
    expected = [
        [np.mean([attended(parts[place] @ vectors[x]) for x in said]) for place in own]
        for said, own in zip(symbols, places, strict=True)
    ]
    shared = listener.apply(params, message, OBJECTS, places, method="score_table")
    np.testing.assert_allclose(shared, expected, atol=1e-5)
    np.testing.assert_allclose(listener.apply(params, message, OBJECTS[places]), shared, atol=1e-5)


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_detectors_generalise_on_the_exact_link():
    learning = {"link": "exact", "speaker_reward": "log_likelihood", "kl_weight": 0}
    learning |= {"learning_rate": 0.01, "entropy_weight": 0.3, "entropy_cooling_steps": 500}
    learner, data = built_from(emjax.OneHot, arch="detector", width=16, vocab_size=24, **learning)
    curves = emjax.run(learner, data, steps=600, seeds=2, eval_every=600).curves
    assert np.mean([row["gen_acc"] for row in curves]) > 0.7
