import jax
import numpy as np
import pytest
from scipy import special

import emjax
from emjax import agents
from emjax.api.interpreting import interpret
from emjax.authoring.assembly import assemble
from emjax.readers.features import of_array
from emjax.sweep.run_state import shape_of_run
from tests.support import built_from

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
OBJECTS, SYMBOLS = RNG.normal(size=(6, 4, 5)), RNG.integers(7, size=(3, 2))
MESSAGE = jax.nn.one_hot(SYMBOLS, 7)


def random_params(module, *inputs):
    """Routes start even, which would hide their axes."""
    shapes = jax.eval_shape(module.init, KEY, *inputs)
    return jax.tree.map(lambda x: RNG.normal(size=x.shape).astype(np.float32), shapes)


def encoded(params):
    layer = params["encoder"]["project"]
    x = OBJECTS @ layer["kernel"] + layer["bias"]
    return x * special.ndtr(x)


def routes_of(params):
    return special.softmax(params["routes"]["logits"], axis=1)


def test_a_place_draws_a_part_by_its_routes_and_then_a_symbol_from_that_part():
    speaker = agents.RoutingSpeaker(7, 2, 8)
    variables = random_params(speaker, OBJECTS)
    game = emjax.games.Discrimination(emjax.games.Attributes((4, 4)))
    cast = emjax.Learner(game, speaker, agents.RoutingListener(8)).cast
    turn = emjax.learners.Agents(cast, {"speaker": variables}).speak(OBJECTS)
    params = variables["params"]
    logits = encoded(params) @ params["output"]["kernel"] + params["output"]["bias"]
    for row, place in np.ndindex(6, 2):
        by_part = special.softmax(logits[row, :, 7 * place : 7 * place + 7], axis=1)
        chances, routes = special.softmax(turn.logits[row, place]), routes_of(params)[place]
        np.testing.assert_allclose(chances, routes @ by_part, atol=1e-5)
        np.testing.assert_allclose(turn.attention[row, place], routes, atol=1e-6)


def test_a_candidates_score_is_the_log_probability_of_the_message_in_either_of_its_ways():
    listener, places = agents.RoutingListener(8), RNG.integers(6, size=(3, 4))
    variables = random_params(listener, MESSAGE, OBJECTS[places])
    params = variables["params"]

    def chance(parts, place, symbol):
        by_part = special.softmax(parts @ params["embedding"][place].T, axis=1)
        return routes_of(params)[place] @ by_part[:, symbol]

    expected = [
        [np.log([chance(encoded(params)[row], *x) for x in enumerate(said)]).sum() for row in own]
        for said, own in zip(SYMBOLS, places, strict=True)
    ]
    shared = listener.apply(variables, MESSAGE, OBJECTS, places, method="score_table")
    np.testing.assert_allclose(shared, expected, atol=1e-3)
    np.testing.assert_allclose(listener.apply(variables, MESSAGE, OBJECTS[places]), shared, 1e-4)


@pytest.mark.parametrize("names_values", [True, False])
def test_an_answer_reads_each_place_by_its_route(names_values):
    inner = agents.RoutingListener(8)
    listener = (
        agents.Reconstructor(inner, (5, 5, 5)) if names_values else agents.Regressor(inner, (3, 5))
    )
    variables = random_params(listener, MESSAGE)
    own, layer = variables["params"]["listener"], variables["params"]["output"]
    expected = np.zeros((3, 3, 5))
    for (row, place), symbol in np.ndenumerate(SYMBOLS):
        output = (own["embedding"][place, symbol] @ layer["kernel"] + layer["bias"]).reshape(3, 5)
        route = routes_of(own)[place, :, None]
        likelihood = route * special.softmax(output, axis=1) + (1 - route) / 5
        expected[row] += np.log(likelihood) if names_values else route * output
    np.testing.assert_allclose(listener.apply(variables, MESSAGE), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (emjax.OneHot, {"link": "exact"}),
        (emjax.ILMSymbolic, {}),
        (emjax.ReconstructionGame, {"features": of_array(RNG.normal(size=(16, 2, 3)), "features")}),
        (emjax.ReferentialGame, {"features": of_array(RNG.normal(size=(64, 3)), "features")}),
        (emjax.Fashion, {}),
        (emjax.ILMShapes, {"size": 16, "perception_layers": 1}),
    ],
)
def test_both_agents_have_routes_in_a_chain_of_every_game(kind, settings):
    job = assemble(kind(**settings, arch="routing", generations=2))
    state = shape_of_run(job.phases, data := job.inputs.shapes()).learner
    state, _ = jax.eval_shape(job.phases[-1].learner.step, KEY, state, data)
    for role in ("speaker", "listener"):
        paths = [jax.tree_util.keystr(x) for x, _ in jax.tree.leaves_with_path(state.params[role])]
        assert sum("routes" in path for path in paths) == 1


def test_attention_does_not_multiply_the_runs_of_agents_that_route():
    grid = {"arch": "lstm,routing", "attention": "none,both"}
    jobs = interpret(emjax.OneHot, None, grid).jobs
    assert [job.settings["arch"] for job in jobs] == ["lstm", "lstm", "routing"]


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_places_share_out_the_attributes_and_the_agents_generalise():
    learning = {"samples": 4, "speaker_reward": "log_likelihood", "kl_weight": 0}
    learning |= {"learning_rate": 0.02, "entropy_weight": 0.5, "entropy_cooling_steps": 800}
    learner, data = built_from(emjax.OneHot, arch="routing", width=16, message_length=3, **learning)
    states, curves = emjax.run(learner, data, steps=800, seeds=2, eval_every=800)
    assert min(row["gen_acc"] for row in curves) > 0.8  # Chance is 1/16.
    for logits in states.params["speaker"]["params"]["routes"]["logits"]:
        assert special.softmax(logits, axis=1).max(axis=0).min() > 0.9
