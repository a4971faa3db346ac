"""Agents by any names and in any roles, terms that train some of them, and keys that are passed."""

from dataclasses import dataclass, replace

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import emjax
from emjax import Learner, agents, channels, games, learners, terms
from examples.symmetric import Both

KEY = jax.random.key(0)
DATA = emjax.Data.of(list(np.ndindex(4, 4)))
GAME = games.Discrimination(games.Attributes((4, 4)), candidates=4, holdout=4)
SPEAKER, LISTENER = agents.GRUSpeaker(6, 2, 8), agents.GRUListener(8)
SOFT = {"channel": channels.Softmax(), "batch_size": 8}


def gradients(learner, state=None):
    state = jax.jit(learner.init)(KEY, DATA) if state is None else state
    return state, jax.jit(lambda state: learner.gradients(KEY, state, DATA)[0])(state)


def assert_close(a, b):
    chex.assert_trees_all_close(a, b, rtol=1e-4, atol=1e-6)


def test_the_gradient_of_an_agent_in_two_roles_is_the_sum_of_theirs():
    both, roles = Both(6, 2, 8), {"speaker": "both", "listener": "both"}
    state, shared = gradients(Learner(GAME, agents={"both": both}, roles=roles, **SOFT))
    twins = dict.fromkeys(roles, state.params["both"])
    _, apart = gradients(Learner(GAME, both, both, **SOFT), state._replace(params=twins))
    assert list(state.params) == list(state.opt_state) == ["both"]
    assert min(map(optax.tree.norm, apart.values())) > 1e-4
    assert_close(shared["both"], optax.tree.add(*apart.values()))


def overheard(key, cast, batch):
    turn = cast.speak(batch.shown, agent="alice")
    eve = emjax.losses.choice_loss(cast.listen(turn.heard, batch, agent="eve"), batch.target)
    return cast.mark(batch, [turn], cast.listen(turn.heard, batch), aux={"eve": eve})


@pytest.mark.slow
def test_each_agent_gets_the_gradient_of_the_terms_that_train_it():
    three = {"alice": SPEAKER, "bob": LISTENER, "eve": LISTENER}
    learner = Learner(GAME, agents=three, play=overheard, **SOFT)

    def eve(played):
        return played.aux["eve"].mean()

    state, of_bob = gradients(learner)
    _, of_eve = gradients(replace(learner, terms={"eve": eve}), state)
    hiding = terms.Only(lambda played: -0.5 * eve(played), ["speaker"])
    rivals = {"all": terms.Sum({"bob": terms.listener_loss, "hiding": hiding})}
    _, found = gradients(replace(learner, terms=rivals | {"eve": terms.Only(eve, "eve")}), state)
    assert optax.tree.norm(of_eve["alice"]) > 1e-5
    assert_close(found["alice"], optax.tree.add_scale(of_bob["alice"], -0.5, of_eve["alice"]))
    assert_close((found["bob"], found["eve"]), (of_bob["bob"], of_eve["eve"]))

    with pytest.raises(emjax.Error, match="no agent or role 'mallory'"):
        gradients(replace(learner, terms={"x": terms.Only(eve, "mallory")}), state)


def test_an_agent_starts_the_same_whoever_else_is_there_and_a_reward_may_call_it():
    def judged(played):
        guess = played.agents.listen(played.turns[0].heard, played.batch, agent="judge")
        return -emjax.losses.choice_loss(guess, played.batch.target)

    own = {"policy": terms.Reinforce(reward=judged)}
    learner = Learner(GAME, SPEAKER, LISTENER, agents={"judge": LISTENER}, terms=own, batch_size=8)
    state, found = gradients(learner)
    pair = jax.jit(Learner(GAME, SPEAKER, LISTENER).init)(KEY, DATA).params
    chex.assert_trees_all_equal({name: state.params[name] for name in pair}, pair)
    assert optax.tree.norm(optax.tree.sub(state.params["judge"], pair["listener"])) > 1
    assert optax.tree.norm(found["judge"]) == 0 < optax.tree.norm(found["speaker"])
    assert jax.eval_shape(learner.step, KEY, state, DATA)[0].terms["policy"].shape == ()


def scanning(keyed):
    def play(key, cast, batch):
        def turn(_, own):
            return None, cast.send(jnp.zeros((8, 4, 6)), key=own if keyed else None).message

        _, sent = jax.lax.scan(turn, None, jax.random.split(key))
        return learners.one_turn(key, cast, batch).replace(aux=sent)

    learner = Learner(GAME, SPEAKER, LISTENER, play=play, batch_size=8)
    return jax.jit(lambda: learner.interact(KEY, learner.init(KEY, DATA), DATA).aux)()


def test_turns_inside_a_scan_have_noise_of_their_own_or_are_refused():
    first, second = scanning(keyed=True).argmax(axis=-1)
    assert np.mean(first == second) < 0.5  # By chance a sixth of the symbols are equal.
    with pytest.raises(emjax.Error, match=r"send\(\) needs `key=` inside lax.scan"):
        scanning(keyed=False)


@pytest.mark.slow
def test_an_agent_that_speaks_only_inside_a_scan_starts_as_it_would_outside():
    def play(key, cast, batch):
        _, turns = jax.lax.scan(
            lambda _, own: (None, cast.speak(batch.shown, own)), None, key[None]
        )
        turn = jax.tree.map(lambda x: x[0], turns)
        return cast.mark(batch, [turn], cast.listen(turn.heard, batch))

    state, found = gradients(Learner(GAME, SPEAKER, LISTENER, play=play, **SOFT))
    plain, expected = gradients(Learner(GAME, SPEAKER, LISTENER, **SOFT))
    assert_close((state.params, found), (plain.params, expected))


@pytest.mark.slow
def test_a_part_that_changes_nothing_gives_the_numbers_of_the_built_in_one():
    class MyListener(agents.GRUListener):
        pass

    class MySpeaker(agents.GRUSpeaker):
        pass

    def passing_on(key, cast, batch):
        return learners.one_turn(key, cast, batch)

    def numbers(learner):
        state, recorded = learner.step(KEY, learner.init(KEY, DATA), DATA)
        return recorded, learner.evaluate(KEY, state, DATA), learner.language(state, DATA)

    mine = Learner(GAME, MySpeaker(6, 2, 8), MyListener(8), play=passing_on)
    found, expected = (jax.jit(numbers)(x) for x in (mine, Learner(GAME, SPEAKER, LISTENER)))
    assert "probe_answers" in expected[2].trials  # The dictionary comes from these.
    chex.assert_trees_all_equal(found, expected)


@pytest.mark.slow
def test_a_listener_that_overrides_only_the_plain_method_is_scored_by_that_method():
    class Contrary(agents.GRUListener):
        def __call__(self, message, candidates):
            return -super().__call__(message, candidates)

    pair = replace(GAME, candidates=2, eval_rounds=8000)
    usual = Learner(pair, SPEAKER, LISTENER, transformation=optax.adam(0.03), **SOFT)
    state = jax.tree.map(lambda x: x[0], emjax.run(usual, DATA, 200).states)
    right, wrong = (
        jax.jit(x.evaluate)(KEY, state, DATA)["train_acc"]
        for x in (usual, replace(usual, listener=Contrary(8)))
    )
    assert right > 0.7
    assert float(wrong) == pytest.approx(1 - float(right), abs=0.03)


@dataclass(frozen=True)
class Scaled(channels.Channel):
    def init(self, key, vocab_size):
        return {"scale": jnp.ones(vocab_size)}

    def send(self, key, logits, step):
        return nn.softmax(self.params["scale"] * logits)


def test_the_gradient_of_a_channels_parameters_is_the_slope_of_the_loss():
    learner = Learner(GAME, SPEAKER, LISTENER, channel=Scaled(), terms={"x": terms.listener_loss})
    state, found = gradients(learner)

    @jax.jit
    def loss(scale):
        params = state.params | {"channel": {"params": {"scale": scale}}}
        return learner.step(KEY, state._replace(params=params), DATA)[1]["x"]

    slopes = [(loss(1 + 0.1 * x) - loss(1 - 0.1 * x)) / 0.2 for x in jnp.eye(6)]
    np.testing.assert_allclose(found["channel"]["scale"], slopes, rtol=0.05, atol=1e-5)


def test_in_one_stack_only_the_members_that_are_matched_learn():
    roles = {"speaker": "both", "listener": "both"}
    learner = Learner(GAME, agents={"both": Both(6, 2, 8)}, roles=roles, **SOFT)

    def first_to_last(key, sizes):
        return {"speaker": jnp.array([0]), "listener": jnp.array([sizes["listener"] - 1])}

    population = learners.Population(learner, sizes={"both": 3}, match=first_to_last)
    before = jax.jit(population.init)(KEY, DATA)
    after, _ = jax.jit(population.step)(KEY, before, DATA)
    old, new = (x.params["both"]["params"] for x in (before, after))

    def moved(layer):
        return (old[layer]["kernel"] != new[layer]["kernel"]).any(axis=(1, 2)).tolist()

    assert moved("see") == [True, False, True]
    assert moved("output") == [True, False, False]  # A listener has no use for that layer.


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"agents": {"alice": SPEAKER}}, "No agent is the listener"),
        ({"agents": {"a": SPEAKER, "b": LISTENER}, "roles": {"speaker": "c"}}, "and has 'c'"),
        ({"agents": {"a b": SPEAKER, "c": LISTENER}}, "cannot name an agent"),
        ({"agents": {"a": SPEAKER, "channel": LISTENER}}, "cannot name an agent"),
    ],
)
def test_a_cast_that_cannot_play_is_refused(given, message):
    with pytest.raises(emjax.Error, match=message):
        Learner(GAME, **given)
